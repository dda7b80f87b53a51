//! The one record that stands for missing events, wherever it shows.

use serde::Serialize;
use tagbus_core::Gap;

use crate::data::{Data, Event};

/// Its tag, which [nobody may publish](crate::internal::check_publishable).
pub const TAG: &str = "tagbus/lost";

/// Its data, but for the stamp.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Loss<'a> {
    /// How many events are missing. It is exact, or `None`.
    pub count: Option<u64>,
    /// Why, in one word.
    pub reason: &'a str,
    /// The site that they did not arrive from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<&'a str>,
}

impl Loss<'_> {
    /// The event that stands for it.
    pub fn to_event(self) -> Event {
        Event::new(TAG, Data::from_serde(&self).stamped())
    }
}

impl From<Gap> for Loss<'_> {
    fn from(gap: Gap) -> Self {
        let reason = match gap {
            Gap::Lost(_) => "lost",
            Gap::Restarted => "restarted",
            Gap::Evicted => "evicted",
            _ => "upstream",
        };
        Self { count: gap.count(), reason, site: None }
    }
}

/// Whether an event stands for those that did not arrive from another site.
pub fn is_of_site(event: &Event) -> bool {
    event.tag() == TAG && event.payload().site().is_some()
}

/// The count in such an event.
pub fn count_in(event: &Event) -> Option<u64> {
    event.payload().value().ok()?.get("count")?.as_u64()
}
