//! Where an event comes from, in a fleet of several sites.

use std::sync::Arc;

/// What is known of an event beyond its tag and data. Salt's frames do not carry it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The site at which it was published, if that is not this one.
    pub site: Option<Arc<str>>,
    /// The reactions that led to it, as the reactor spells them.
    pub cause: Option<Box<str>>,
}

impl Origin {
    /// That of an event from `site` that is no reaction.
    pub fn at(site: &str) -> Arc<Self> {
        Arc::new(Self { site: Some(site.into()), cause: None })
    }

    /// One with no cause is shared by all of a site's events.
    pub(crate) fn unshared_bytes(&self) -> usize {
        self.cause
            .as_ref()
            .map_or(0, |cause| 2 * size_of::<usize>() + size_of::<Self>() + cause.len())
    }
}
