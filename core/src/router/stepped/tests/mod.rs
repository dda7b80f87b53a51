//! Which path the router takes, and in how many steps. Callers get the same results either way,
//! so the tests of the public API cannot see this.

mod budgets;
mod direct;
mod logs;
mod paused;
mod rig;
