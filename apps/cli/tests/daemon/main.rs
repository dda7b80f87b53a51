//! The real binary as a daemon, and the commands that talk to a bus.

mod client;
mod commands;
mod frames;
mod holds;
mod jobs;
mod lifecycle;
mod links;
mod memory;
mod native;
mod readers;
#[path = "../rig/mod.rs"]
mod rig;
mod setup;
mod stock;

const MIB: usize = 1 << 20;
