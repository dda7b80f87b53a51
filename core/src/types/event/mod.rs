//! What the router asks of an event, and two ready-made kinds.

mod inline;
#[cfg(feature = "alloc")]
mod shared;
pub(super) mod tagged;
#[cfg(feature = "postcard")]
mod typed;
#[cfg(feature = "alloc")]
mod weigh;
#[cfg(feature = "std")]
mod weigh_std;

pub use self::inline::InlineEvent;
#[cfg(feature = "alloc")]
pub use self::shared::Event;
pub use self::tagged::{Delivery, Tagged};
#[cfg(feature = "postcard")]
pub use self::typed::PayloadError;
#[cfg(feature = "link")]
pub(crate) use self::typed::decode;
#[cfg(feature = "alloc")]
pub use self::weigh::Weigh;
