//! What a listener says about the events that it wants.

mod error;
mod filter;
mod glob;
mod kind;
mod one;
#[cfg(feature = "regex")]
mod outline;
#[cfg(feature = "alloc")]
mod owned;
#[cfg(feature = "regex")]
mod regex;
mod search;
mod set;
mod topic;

pub use self::error::PatternError;
pub use self::filter::Filter;
pub(crate) use self::filter::Predicate;
pub(crate) use self::glob::Literal;
pub(crate) use self::kind::Kind;
pub use self::one::Pattern;
#[cfg(feature = "alloc")]
pub use self::owned::PatternBuf;
#[cfg(feature = "regex")]
pub use self::regex::{Regex, RegexError};
pub(crate) use self::search::Searches;
#[cfg(feature = "link")]
pub(crate) use self::set::sealed;
pub use self::set::{AsPattern, Patterns};
