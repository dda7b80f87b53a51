//! One entry of a master's `reactor`, and what the renderer is asked for it.

use std::sync::Arc;

use serde::Serialize;
use tagbus_salt::{Data, Event, TagPattern};

use super::handover::Handover;
use crate::trigger;

/// The name of the renderer's pool.
pub(crate) const POOL: &str = "salt-reactor";

#[derive(Debug, PartialEq)]
pub(crate) struct Entry {
    /// All the entries, each with its files.
    pub(crate) map: Arc<[(TagPattern, Vec<String>)]>,
    pub(crate) place: usize,
    pub(crate) handover: Arc<Handover>,
}

#[derive(Serialize)]
struct Request<'a> {
    files: Vec<&'a String>,
    /// Msgpack in hex, so that a template sees the types that it would in Salt.
    event: String,
}

impl Entry {
    /// Salt renders the files of all matching entries together, where one's ids replace another's.
    /// So only the first of them answers.
    pub(crate) fn answers(&self, tag: &str) -> bool {
        !self.map[..self.place].iter().any(|(pattern, _)| trigger::asks_for(pattern, tag))
    }

    pub(crate) fn request(&self, event: &Event) -> Event {
        let matching =
            self.map.iter().filter(|(pattern, _)| trigger::asks_for(pattern, event.tag()));
        let files = matching.flat_map(|(_, files)| files).collect();
        Event::new(
            event.tag(),
            Data::from_serde(&Request { files, event: hex::encode(event.payload().as_msgpack()) }),
        )
    }
}
