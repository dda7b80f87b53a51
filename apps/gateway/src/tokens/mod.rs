//! The tokens that are known, what each may do, and the logins that have failed.

pub(crate) mod attempts;
pub(crate) mod grant;
pub(crate) mod sessions;
