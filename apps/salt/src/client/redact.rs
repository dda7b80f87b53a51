//! Keeps the credentials that a master publishes from those who may not see them.

use crate::data::{Data, Entries, Event, Value};

/// An event's data without the credentials in it, if it has any.
pub fn without_credentials(event: &Event) -> Option<Data> {
    let (kind, rest) = event.tag().strip_prefix("salt/")?.split_once('/')?;
    let data = || event.payload().value().ok();
    match (kind, rest.split_once('/')?.1) {
        // A job that is turned down is published whole, with its key, token or password.
        ("job", "error") => without(data()?, &["key", "kwargs"]),
        // `key.gen` and `key.gen_accept` return a minion's private key.
        ("wheel", "ret") => {
            let returned = without(data()?.get("return")?, &["priv"])?;
            let returned = returned.value().ok()?;
            let entries = data()?.entries().map(|(key, value)| {
                (key, if key.as_str() == Some("return") { returned } else { value })
            });
            Some(Data::from_serde(&Entries(entries)))
        }
        _ => None,
    }
}

fn without(map: Value<'_>, secrets: &[&str]) -> Option<Data> {
    let is_secret = |key: Value<'_>| key.as_str().is_some_and(|key| secrets.contains(&key));
    let kept = Entries(map.entries().filter(|&(key, _)| !is_secret(key)));
    map.entries().any(|(key, _)| is_secret(key)).then(|| Data::from_serde(&kept))
}
