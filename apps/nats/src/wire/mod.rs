//! Version 1 of the subjects and headers. A message's body is its event's msgpack.

mod filter;
mod head;
mod subject;

pub use self::filter::filters;
pub use self::head::{Head, Mark, Part};
pub use self::subject::{SUBJECT_LEN_MAX, subject_of, tag_of};

/// What the subject of every event starts with, before its site.
pub const ROOT: &str = "tagbus.v1";

/// The longest name of a site.
pub const SITE_LEN_MAX: usize = 64;

/// Whether a site can have this name, which goes into subjects and the names of streams and files.
pub fn is_site(name: &str) -> bool {
    (1..=SITE_LEN_MAX).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}
