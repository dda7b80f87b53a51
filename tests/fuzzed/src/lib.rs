//! What each fuzz target checks. Every function takes any bytes, and panics on a fault.

mod commands;
mod jobs;
mod link;
mod nats;
mod patterns;
mod phrases;
mod rules;
mod salt;
mod settings;
mod sockets;
mod wheel;

pub use commands::commands;
pub use jobs::jobs;
pub use link::link;
pub use nats::nats;
pub use patterns::patterns;
pub use phrases::phrases;
pub use rules::rules;
pub use salt::{json, salt};
pub use settings::settings;
pub use sockets::sockets;
pub use tagbus_model::check as router;
pub use wheel::wheel;
