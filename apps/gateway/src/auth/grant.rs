//! The tags that a token may read and publish.

use std::sync::Arc;

use tagbus_salt::Event;
use tagbus_tokio::{Filter, Pattern};

#[derive(Clone)]
pub(crate) struct Grant {
    pub(crate) read: Globs,
    pub(crate) publish: Globs,
    /// Passes what it may read.
    pub(crate) filter: Filter<Event>,
}

#[derive(Clone)]
pub(crate) struct Globs(pub(crate) Arc<[String]>);

impl Grant {
    pub(super) fn new(read: &[String], publish: &[String]) -> Self {
        let read = Globs(read.into());
        let globs = read.clone();
        let filter = if read.cover("") {
            // The same for all such tokens, so that their streams share a log.
            Filter::from_fn(|_| true)
        } else {
            Filter::new(move |event: &Event| globs.allow(event.tag()))
        };
        Self { read, publish: Globs(publish.into()), filter }
    }

    /// As with salt-api: every event, and hooks.
    pub(super) fn of_salt_users() -> Self {
        Self::new(&["*".into()], &["salt/netapi/hook".into(), "salt/netapi/hook/*".into()])
    }
}

impl Globs {
    pub(crate) fn allow(&self, tag: &str) -> bool {
        self.0.iter().any(|glob| Pattern::glob(glob).matches(tag))
    }

    /// It goes by the literal text that each starts with.
    pub(super) fn may_share_tags_with(&self, glob: &str) -> bool {
        let start = |glob| str::bytes(glob).take_while(|byte| !b"*?[".contains(byte));
        self.0.iter().any(|own| start(own).zip(start(glob)).all(|(a, b)| a == b))
    }

    /// Whether they allow every tag that starts with `prefix`.
    pub(crate) fn cover(&self, prefix: &str) -> bool {
        self.0.iter().any(|glob| glob.ends_with('*') && Pattern::glob(glob).matches(prefix))
    }
}
