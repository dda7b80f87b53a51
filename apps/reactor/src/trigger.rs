//! An event on the reactor's bus, and the events that the reactor makes.

use std::borrow::Borrow;
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use tagbus_core::Tagged;
use tagbus_salt::internal::{Entries, check_publishable};
use tagbus_salt::{Data, Event, TagPattern};

use crate::chain::Chain;
use crate::text::excerpt;

/// What a trigger takes beyond its event: itself, its chain, and a place in a queue.
pub(crate) const OVERHEAD: usize = 512;

pub(crate) const LOOP_TAG: &str = "tagbus/loop";
pub(crate) const STORM_TAG: &str = "tagbus/storm";
pub(crate) const LIMIT_TAG: &str = "tagbus/limit";

/// One from outside gets its chain from the first rule that wants it, and all rules share that.
#[derive(Clone)]
pub(crate) struct Trigger(Arc<(Event, OnceLock<Chain>)>);

impl Trigger {
    pub(crate) fn new(event: Event, chain: Option<Chain>) -> Self {
        Self(Arc::new((event, chain.map_or_else(OnceLock::new, OnceLock::from))))
    }

    pub(crate) fn weight_of(event: &Event) -> usize {
        event.weight() + OVERHEAD
    }

    pub(crate) fn event(&self) -> &Event {
        &self.0.0
    }

    pub(crate) fn chain_or(&self, find: impl FnOnce() -> Chain) -> &Chain {
        self.0.1.get_or_init(find)
    }
}

impl Tagged for Trigger {
    fn tag(&self) -> &str {
        self.event().tag()
    }

    fn weight(&self) -> usize {
        Self::weight_of(self.event())
    }
}

impl Borrow<Event> for Trigger {
    fn borrow(&self) -> &Event {
        self.event()
    }
}

/// Whether the reactor says this of itself. A rule on `*` would never be done with those.
pub(crate) fn is_report(tag: &str) -> bool {
    ["tagbus/reaction/", "tagbus/schedule/", "tagbus/process/"]
        .iter()
        .any(|prefix| tag.starts_with(prefix))
        || [LOOP_TAG, STORM_TAG, LIMIT_TAG].contains(&tag)
}

/// A report is only for a pattern that asks for it by name.
pub(crate) fn asks_for(pattern: &TagPattern, tag: &str) -> bool {
    pattern.as_pattern().matches(tag) && (!is_report(tag) || pattern.text().contains("tagbus"))
}

pub(crate) fn report(tag: impl Into<String>, data: &impl Serialize) -> Event {
    Event::new(tag, Data::from_serde(data).stamped())
}

pub(crate) fn check_fired_tag(tag: &str) -> Result<(), String> {
    check_publishable(tag).map_err(|problem| format!("cannot fire {:?}: {problem}", excerpt(tag)))
}

/// The data of an event from a rule or a worker, without any stamp that it has copied.
pub(crate) fn fired_data(data: Data) -> Result<Data, String> {
    let map =
        data.value().ok().filter(|data| data.is_map()).ok_or("an event's data must be a map")?;
    Ok(if map.get("_stamp").is_some() { without(map, "_stamp") } else { data })
}

pub(crate) fn without(map: tagbus_salt::Value<'_>, key: &str) -> Data {
    Data::from_serde(&Entries(map.entries().filter(|entry| entry.0.as_str() != Some(key))))
}
