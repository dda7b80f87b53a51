//! Joins two buses over any byte stream, such as a UART or a TCP connection.
//!
//! Each end declares the patterns that it wants, and only those events cross. An event never
//! goes back over the link that it came by, so links may form a tree, though not a ring. Typed
//! calls cross too: see [`Builder`].
//!
//! After noise, a cut or a restart of either end, the link finds its feet by itself. Nothing
//! is sent twice: what did not arrive is reported as a [`Notice::Gap`].
//!
//! A [`Link`] does no I/O. [`Link::run`] drives one over `embedded-io-async`, and the tokio
//! adapter has `link::run` for `AsyncRead + AsyncWrite`.

mod builder;
mod calls;
mod echo;
mod ending;
mod endpoint;
mod frame;
mod inbox;
mod io;
mod portable;
mod receiving;
mod sending;
mod session;
#[cfg(test)]
mod tests;
mod types;

pub use self::builder::Builder;
pub use self::endpoint::Link;
pub use self::io::Stopped;
pub use self::portable::{Portable, Typed};
pub use self::types::{Notice, Options, Stats};
