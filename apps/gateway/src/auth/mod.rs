//! Who is asking, and what they may do.

mod attempts;
mod caller;
mod grant;
mod login;
mod presented;
mod sessions;

use ring::rand::{SecureRandom, SystemRandom};

pub(crate) use self::attempts::Attempts;
pub(crate) use self::caller::{Caller, CallerByQuery, recheck_tokens};
pub(crate) use self::grant::Grant;
pub(crate) use self::login::{log_in, log_out, please_log_in};
pub(crate) use self::presented::{QUERY_KEYS, carries_credentials, presented};
pub(crate) use self::sessions::{Origin, SESSIONS_MAX, Sessions};

/// Its prefix keeps it from looking like one of the master's, so the master is never asked about it.
pub(crate) fn new_secret() -> String {
    let mut bytes = [0; 24];
    SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    format!("tb{}", hex::encode(bytes))
}
