//! What a token may read and publish.

use std::sync::Arc;
use std::time::SystemTime;

use tagbus_salt::Event;
use tagbus_salt::internal::Acl;
use tagbus_tokio::{Filter, Pattern};

#[derive(Clone)]
pub(crate) struct Grant {
    pub(crate) read: Globs,
    pub(crate) publish: Globs,
    /// Passes what it may read.
    pub(crate) filter: Filter<Event>,
    /// If it limits what the token may read.
    pub(crate) acl: Option<Arc<Acl>>,
    /// History from before this is not the token's to read.
    pub(crate) events_since: Option<SystemTime>,
    /// The same, for the history of jobs.
    pub(crate) jobs_since: Option<SystemTime>,
}

#[derive(Clone)]
pub(crate) struct Globs(pub(crate) Arc<[String]>);

impl Grant {
    pub(crate) fn new(read: &[String], publish: &[String]) -> Self {
        let read = Globs(read.into());
        let globs = read.clone();
        let filter = if read.cover("") {
            // The same for all such tokens, so that their streams share a log.
            Filter::from_fn(|_| true)
        } else {
            Filter::new(move |event: &Event| globs.allow(event.tag()))
        };
        Self {
            read,
            publish: Globs(publish.into()),
            filter,
            acl: None,
            events_since: None,
            jobs_since: None,
        }
    }

    /// As with salt-api: hooks, and every event from the login on. Of what came before, the user gets
    /// only what the master would give them too.
    pub(crate) fn of_salt_user(acl: Acl, login_at: SystemTime, follows_acl: bool) -> Self {
        let mut grant =
            Self::new(&["*".into()], &["salt/netapi/hook".into(), "salt/netapi/hook/*".into()]);
        grant.jobs_since = (!acl.reads_all_jobs()).then_some(login_at);
        if !acl.runs_all_runners() {
            grant.events_since = Some(login_at);
            if follows_acl {
                let acl = Arc::new(acl);
                grant.acl = Some(acl.clone());
                grant.filter = Filter::new(move |event: &Event| acl.allows(event));
            }
        }
        grant
    }

    /// What its `filter` says of an event.
    pub(crate) fn allows(&self, event: &Event) -> bool {
        self.read.allow(event.tag()) && self.acl.as_ref().is_none_or(|acl| acl.allows(event))
    }

    /// Whether it may read every live event.
    pub(crate) fn reads_all(&self) -> bool {
        self.read.cover("") && self.acl.is_none()
    }
}

impl Globs {
    pub(crate) fn allow(&self, tag: &str) -> bool {
        self.0.iter().any(|glob| Pattern::glob(glob).matches(tag))
    }

    /// It goes by the literal text that each starts with.
    pub(crate) fn may_share_tags_with(&self, glob: &str) -> bool {
        let start = |glob| str::bytes(glob).take_while(|byte| !b"*?[".contains(byte));
        self.0.iter().any(|own| start(own).zip(start(glob)).all(|(a, b)| a == b))
    }

    /// Whether they allow every tag that starts with `prefix`.
    pub(crate) fn cover(&self, prefix: &str) -> bool {
        self.0.iter().any(|glob| glob.ends_with('*') && Pattern::glob(glob).matches(prefix))
    }
}
