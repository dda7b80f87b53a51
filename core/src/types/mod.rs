//! The values that calls take and return. They know nothing of the rest of the crate.

mod cause;
mod counters;
mod error;
mod event;
mod label;
mod limits;
mod pool;
mod position;
mod queue;
mod quota;
pub(crate) mod sizes;
mod text;
mod time;
mod words;

pub use self::cause::{Cause, Caused};
#[cfg(feature = "alloc")]
pub use self::counters::Counters;
pub(crate) use self::counters::Total;
pub use self::error::{Ended, Error, Quantity, RecvError, Refused};
#[cfg(feature = "postcard")]
pub use self::event::PayloadError;
#[cfg(feature = "link")]
pub(crate) use self::event::decode;
pub use self::event::{Delivery, InlineEvent, Tagged};
#[cfg(feature = "alloc")]
pub use self::event::{Event, Weigh};
pub use self::label::Label;
pub use self::limits::{Limits, LimitsError};
pub use self::pool::Pool;
pub use self::position::{Gap, ParsePositionError, Position};
pub(crate) use self::queue::Start;
pub use self::queue::{Overflow, Priority, Queue, QueueStats};
pub use self::quota::Quota;
pub(crate) use self::text::head_of;
pub use self::time::{Deadline, Instant};
pub(crate) use self::time::{Ticks, duration_of};
pub(crate) use self::words::Words;
