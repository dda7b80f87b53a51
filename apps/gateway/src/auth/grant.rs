//! The tags that a token may read and publish.

use std::sync::Arc;

use tagbus_salt::Event;
use tagbus_tokio::{Filter, Pattern};

use crate::upstream::GAP_TAG;

#[derive(Clone)]
pub(crate) struct Grant {
    pub(crate) read: Globs,
    pub(crate) publish: Globs,
    /// Passes what it may read, and the marks of gaps.
    pub(crate) for_streams: Filter<Event>,
    /// Passes only what it may read.
    pub(crate) for_waits: Filter<Event>,
}

#[derive(Clone)]
pub(crate) struct Globs(pub(crate) Arc<[String]>);

impl Grant {
    pub(super) fn new(read: &[String], publish: &[String]) -> Self {
        let read = Globs(read.into());
        let filter = |passes_gaps: bool| {
            let (read, reads_all) = (read.clone(), read.cover(""));
            Filter::new(move |event: &Event| match event.tag() {
                GAP_TAG => passes_gaps,
                tag => reads_all || read.allow(tag),
            })
        };
        Self {
            for_streams: filter(true),
            for_waits: filter(false),
            read,
            publish: Globs(publish.into()),
        }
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
