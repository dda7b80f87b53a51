//! What the gateway counts.

use std::time::Instant;

use axum::http::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tagbus_service::process::Memory;
use tracing::debug;

pub(crate) struct Counters {
    pub(crate) started: Instant,
    pub(crate) memory: Memory,
    pub(crate) requests: Family<[(&'static str, String); 2], Counter>,
    pub(crate) lost_events: Counter,
    pub(crate) turned_away: Counter,
}

impl Default for Counters {
    fn default() -> Self {
        let (memory, requests, lost_events, turned_away) = Default::default();
        Self { started: Instant::now(), memory, requests, lost_events, turned_away }
    }
}

/// Counts a request when it is dropped, so that one whose client has left is counted too.
pub(crate) struct Tally<'a> {
    counters: &'a Counters,
    route: String,
    pub(crate) status: Option<StatusCode>,
}

impl<'a> Tally<'a> {
    pub(crate) fn new(counters: &'a Counters, route: &str) -> Self {
        let route = route.trim_end_matches("{*rest}");
        let route = route.strip_suffix('/').filter(|it| !it.is_empty()).unwrap_or(route);
        Self { counters, route: route.into(), status: None }
    }
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        let (route, status) = (std::mem::take(&mut self.route), self.status);
        let status = status.as_ref().map_or("abandoned", StatusCode::as_str);
        debug!(route, status, "request");
        self.counters.requests.get_or_create(&[("route", route), ("status", status.into())]).inc();
    }
}
