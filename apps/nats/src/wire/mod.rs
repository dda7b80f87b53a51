//! Version 1 of the subjects and headers. A message's body is its event's msgpack.

mod filter;
mod head;
mod subject;

pub use self::filter::filters;
pub use self::head::{Head, Mark, Part};
pub use self::subject::{ROOT, SITE_LEN_MAX, SUBJECT_LEN_MAX, is_site, subject_of, tag_of};
