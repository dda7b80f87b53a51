//! What the bridge's streams are called, and its subjects other than those of events.

use crate::wire::{ROOT, is_site};

const CONTROL: &str = "_TAGBUS.v1";
const EVENTS: &str = "tagbus_v1_";

pub(super) fn event_stream(site: &str) -> String {
    format!("{EVENTS}{site}")
}

pub(super) fn site_of_stream(stream: &str) -> Option<&str> {
    stream.strip_prefix(EVENTS).filter(|site| is_site(site))
}

pub(super) fn all_events(site: &str) -> String {
    format!("{ROOT}.{site}.>")
}

pub(super) fn status(site: &str) -> String {
    format!("{CONTROL}.status.{site}")
}

pub(super) fn claim(site: &str) -> String {
    format!("{CONTROL}.claim.{site}")
}

pub(super) fn site_of_status(subject: &str) -> Option<&str> {
    subject.rsplit('.').next().filter(|site| is_site(site))
}

pub(super) fn place_stream(site: &str) -> String {
    format!("tagbus_places_v1_{site}")
}

/// How far `site` has read the stream of `origin`. Under its own name is when it first started.
pub(super) fn place(site: &str, origin: &str) -> String {
    format!("{CONTROL}.place.{site}.{origin}")
}
