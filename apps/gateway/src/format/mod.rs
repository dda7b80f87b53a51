//! The formats of requests and replies.

mod event;
mod payload;
mod query;
mod renderer;
mod reply;

pub(crate) use self::event::{Shown, write_ascii_json};
pub(crate) use self::payload::{Payload, SMALL_BODY_LEN};
pub(crate) use self::query::{Query, path_after};
pub(crate) use self::renderer::Renderer;
pub(crate) use self::reply::{Format, LINES, Wanted};
