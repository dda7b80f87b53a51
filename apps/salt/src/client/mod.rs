//! Attaches any bus to a Salt master, whether its publisher is Salt's own or the daemon.
//!
//! A [`Master`] knows where things are. Its [`Feed`] brings the events onto a bus of yours,
//! where waits, subscriptions and gathers work as on any other. The calls need a tokio runtime.
//!
//! ```no_run
#![doc = include_str!("../../examples/ping.rs")]
//! ```

pub(crate) mod batch;
pub(crate) mod call;
pub(crate) mod connect;
pub(crate) mod coverage;
mod error;
mod feed;
mod fire;
pub(crate) mod login;
pub(crate) mod lowstate;
mod master;
pub(crate) mod order;
pub(crate) mod outbox;
pub(crate) mod redact;
pub(crate) mod request;
mod run;
pub(crate) mod subset;

pub use self::error::Error;
pub use self::feed::{Feed, Notice};
pub use self::master::Master;
pub use self::order::{Order, Target, TargetType};
pub use self::run::Run;
pub use crate::native::Start;
