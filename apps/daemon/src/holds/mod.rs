//! Writers that wait, for how long, and for whom.
//!
//! The bus decides who loses events, who holds writers back and which writer goes next. The `clock`
//! times the waiting, and the `referee` names the holder and keeps slow readers to their `allowance`.

pub(crate) mod allowance;
pub(crate) mod clock;
pub(crate) mod referee;
