//! Typed calls over a link.
//!
//! Each endpoint that the link carries is a *route*, which knows its types and keeps its calls. A call
//! has one of a few numbered *channels* while it is under way, and frames name only that.

mod channels;
mod exposed;
mod forwarded;
mod route;

pub(super) use self::channels::{CHANNELS_MAX, Channels, Outgoing};
pub(super) use self::exposed::Exposed;
pub(super) use self::forwarded::Forwarded;
pub(super) use self::route::{Routed, Routes};
