//! What each fuzz target checks. Every function takes any bytes, and panics on a fault.

mod link;
mod patterns;
mod salt;
mod wheel;

pub use link::link;
pub use patterns::patterns;
pub use salt::{json, salt};
pub use tagbus_model::check as router;
pub use wheel::wheel;
