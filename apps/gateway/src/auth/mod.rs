//! Who is asking, and what they may do.

mod caller;
mod login;
mod presented;

pub(crate) use self::caller::{Caller, CallerByQuery, recheck_tokens};
pub(crate) use self::login::{log_in, log_out, please_log_in, tokens};
pub(crate) use self::presented::{HEADER, QUERY_KEYS, carries_credentials, presented};
