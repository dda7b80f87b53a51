//! The event that every probe routes.

use tagbus_core::InlineEvent;

pub type Event = InlineEvent<24, 36>;

const _: () = assert!(size_of::<Event>() == 64);
