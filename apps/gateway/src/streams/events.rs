//! A client's subscription to the events that it has asked for and may read.

use axum::http::HeaderMap;
use bytes::Bytes;
use serde_json::json;
use tagbus_salt::internal::loss::{self, Loss};
use tagbus_tokio::{Gap, Pattern, Position, Queue, RecvError};

use super::heartbeat::Heartbeat;
use crate::app::App;
use crate::auth::Caller;
use crate::bus::{Delivery, Scope, Subscription};
use crate::format::Query;
use crate::refusal::Refusal;

pub(super) struct Events {
    pub(super) app: App,
    pub(super) heartbeat: Option<Heartbeat>,
    subscription: Subscription,
    /// A gap that comes before all else.
    first: Option<Item>,
    scope: Scope,
    _caller: Caller,
}

pub(super) enum Item {
    Event(Delivery),
    /// One that is in history has a position, so that a client is told of it only once.
    Gap(Gap, Option<Position>),
}

impl Events {
    pub(super) fn open(
        app: App,
        caller: Caller,
        what: &str,
        query: &Query,
        after: Option<Position>,
    ) -> Result<Self, Refusal> {
        let patterns = patterns_or_all(query, &caller)?;
        let floor = app.history_floor(caller.grant.events_since)?;
        let (mut queue, mut first, now) = (app.client_queue(), None, app.bus.position());
        if let Some(after) = after {
            let is_foreign = after.epoch != now.epoch || after.sequence > now.sequence;
            // It may have had what the daemon retained from before this gateway started.
            let wanted =
                if is_foreign { app.upstream.state().history_end.unwrap_or(now) } else { after };
            let floor = floor.filter(|floor| floor.sequence > wanted.sequence);
            let gap = is_foreign.then_some(Gap::Restarted).or(floor.map(|_| Gap::Evicted));
            first = gap.map(|gap| Item::Gap(gap, None));
            queue = queue.after(floor.unwrap_or(wanted));
        }
        let scope = caller.open(what)?;
        let subscription = scope.subscribe_where(patterns, &caller.grant.filter, queue)?;
        let heartbeat = Some(Heartbeat::start(&app, &scope)?);
        Ok(Self { app, heartbeat, subscription, first, scope, _caller: caller })
    }

    /// `None` is the end. A backlog is not given to a token that has expired.
    ///
    /// # Cancel safety
    /// Nothing is lost.
    pub(super) async fn next(&mut self) -> Option<Item> {
        if let Some(first) = self.first.take() {
            return Some(first);
        }
        let next = self.subscription.recv().await;
        self.item(next).filter(|_| self.scope.ended().is_none())
    }

    /// The next item if it is there already.
    pub(super) fn try_next(&mut self) -> Option<Item> {
        let next = self.subscription.try_recv().transpose()?;
        self.item(next)
    }

    fn item(&self, next: Result<Delivery, RecvError>) -> Option<Item> {
        Some(match next {
            Ok(event) => Item::Event(event),
            Err(RecvError::Gap(gap @ (Gap::Uncounted | Gap::Restarted))) => {
                Item::Gap(gap, self.subscription.position())
            }
            Err(RecvError::Gap(gap)) => Item::Gap(gap, None),
            Err(RecvError::Ended(_)) => return None,
        })
    }
}

impl Item {
    /// Its tag, its JSON, and its id. A gap looks like an event but for `gap`, which no publisher can add.
    pub(super) async fn render(&self, app: &App) -> (&str, Bytes, Option<Position>) {
        let (gap, position) = match self {
            Self::Gap(gap, position) => (*gap, *position),
            Self::Event(event) => match app.line_of(event).await {
                Ok(line) => {
                    return (event.tag(), line.slice(..line.len() - 1), Some(event.position));
                }
                Err(_) => (Gap::Lost(1), Some(event.position)),
            },
        };
        let loss = Loss::from(gap);
        app.counters.lost_events.inc_by(loss.count.unwrap_or(0));
        let json = json!({"data": loss.to_event().payload(), "gap": loss.reason, "tag": loss::TAG});
        (loss::TAG, json.to_string().into(), position)
    }
}

/// A queue that starts with all the history that there is above `floor`.
pub(crate) fn starting_at(queue: Queue, floor: Option<Position>) -> Queue {
    floor.map_or(queue.with_history(), |floor| queue.after(floor))
}

/// The query's patterns, or else all that the caller may read.
pub(crate) fn patterns_or_all<'a>(
    query: &'a Query,
    caller: &'a Caller,
) -> Result<Vec<Pattern<'a>>, Refusal> {
    let globs = match query.patterns()? {
        [] => &caller.grant.read.0,
        globs => globs,
    };
    caller.check_reader(globs)?;
    Ok(globs.iter().map(|glob| Pattern::glob(glob)).collect())
}

/// The header goes first, since a browser that reconnects sends it with the old query.
pub(crate) fn resume_position(
    headers: &HeaderMap,
    query: &Query,
) -> Result<Option<Position>, Refusal> {
    let header = headers.get("last-event-id").map(|id| id.to_str().unwrap_or("?"));
    let id = header.into_iter().chain(query.last("after")).find(|id| !id.trim().is_empty());
    let refusal =
        |_| Refusal::bad("the last event's id is not one that the gateway gave, such as 3fa9-17");
    id.map(|id| id.parse().map_err(refusal)).transpose()
}
