//! The jobs on the bus, judged once for every page and for the metrics.

pub(crate) mod counts;
pub(crate) mod log;
pub(crate) mod record;
mod returns;
