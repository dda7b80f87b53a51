//! Keeps the credentials that a master publishes from those who may not see them.

use crate::data::{Data, Entries, Event, Value};

/// When the master turns a job down, it publishes the whole request as `salt/job/<jid>/error`,
/// with the key, token or password in it. This gives the data without those.
pub fn without_credentials(event: &Event) -> Option<Data> {
    let rest = event.tag().strip_prefix("salt/job/")?.strip_suffix("/error")?;
    let data = (!rest.contains('/')).then(|| event.payload().value().ok())??;
    let is_secret = |key: Value<'_>| matches!(key.as_str(), Some("key" | "kwargs"));
    let kept = Entries(data.entries().filter(|&(key, _)| !is_secret(key)));
    data.entries().any(|(key, _)| is_secret(key)).then(|| Data::from_serde(&kept))
}
