//! Sends this site's events to its stream.
//!
//! The backlog is a subscription, so the bus bounds it and counts what it drops. Messages go ahead
//! of their acknowledgements, and each is good only for its own slot: if one is lost, the server
//! refuses all that follow it.

mod message;
mod window;

use std::sync::Arc;
use std::time::Duration;

use async_nats::{Client, StatusCode, Subject, Subscriber};
use futures_util::{FutureExt, StreamExt};
use serde::Deserialize;
use tagbus_core::{Delivery, Error, Filter, Gap, Pattern, Queue, RecvError};
use tagbus_salt::Event;
use tagbus_salt::internal::Origin;
use tagbus_tokio::{Scope, Subscription};
use tokio::time::{Instant, MissedTickBehavior, interval};
use tracing::warn;

use self::message::Message;
use self::window::Window;
use super::jetstream::{Failure, Refusal, Stored};
use super::line::Line;
use super::names;
use super::note::Note;
use super::shared::{Daemon, RETRY, Shared, Status, excerpt, stays_home};
use super::stream::Stream;
use crate::wire::Mark;

const WORK: &str = "export";

/// Whatever the server allows, so that importers know what to make room for.
const MESSAGE_LEN_MAX: usize = 1 << 20;

const TICK: Duration = Duration::from_secs(2);

/// For the next acknowledgement.
const PATIENCE: Duration = Duration::from_secs(3);

struct Exporter<D> {
    shared: Arc<Shared>,
    daemon: D,
    scope: Arc<Scope<Event>>,
    events: Subscription<Event>,
    mark: Mark,
    window: Window,
    /// Has the mark between a stop and the next start, so that a stop is no gap.
    note: Note,
    /// The mark is the note's, and has yet to be compared with the stream.
    is_mark_inherited: bool,
    logged_drops: u64,
    has_ended: bool,
}

pub(super) fn start(
    shared: &Arc<Shared>,
    scope: &Arc<Scope<Event>>,
    line: Line,
    daemon: impl Daemon,
) -> Result<(), Error> {
    let Shared { config, home, .. } = &**shared;
    let patterns = Vec::from_iter(config.export.iter().map(|glob| Pattern::glob(glob)));
    let is_ours =
        Filter::from_fn(|it: &Event| it.payload().site().is_none() && !stays_home(it.tag()));
    let queue = Queue::SHARED.bytes(config.backlog.unwrap_or(home.budget / 2));
    let events = scope.subscribe_where(patterns, &is_ours, queue)?;
    let mut note = Note::on(&config.site, shared);
    let inherited = note.read();
    note.write(&());
    let exporter = Exporter {
        shared: shared.clone(),
        daemon,
        scope: scope.clone(),
        events,
        mark: inherited.unwrap_or_else(new_mark),
        is_mark_inherited: inherited.is_some(),
        window: Window::new(shared.window_len()),
        note,
        logged_drops: 0,
        has_ended: false,
    };
    home.outbound.spawn(exporter.run(line));
    Ok(())
}

fn new_mark() -> Mark {
    Mark { epoch: fastrand::u64(1..), number: 0, lost: 0 }
}

impl<D: Daemon> Exporter<D> {
    async fn run(mut self, mut line: Line) {
        while !self.is_idle_for_good() {
            self.log_drops();
            let Ok(client) = tokio::time::timeout(RETRY, line.up()).await else { continue };
            match line.guard(self.send_all(&client)).await {
                Ok(()) => return,
                Err(failure) => self.shared.pause_after(WORK, failure).await,
            }
        }
    }

    fn is_idle_for_good(&self) -> bool {
        self.scope.ended().is_some()
            && self.window.is_empty()
            && self.events.stats().is_none_or(|stats| stats.queued == 0)
    }

    /// Returns when the bus has ended, and the stream has all that was on it.
    async fn send_all(&mut self, client: &Client) -> Result<(), Failure> {
        let stream = Stream::of_events(client, &self.shared.config).await?;
        let len_max = MESSAGE_LEN_MAX.min(client.max_payload()).min(stream.message_len_max());
        self.recover(client, &stream, len_max).await?;
        let inbox = Subject::from(client.new_inbox());
        let mut acks = client.subscribe(inbox.clone()).await.map_err(Failure::other)?;
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);

        // One goes alone at first, since the stream may have moved since it was looked at.
        let (mut sent, mut is_in_step, mut heard_at) = (0, false, Instant::now());
        while !(self.has_ended && self.window.is_empty()) {
            if sent == 0 {
                heard_at = Instant::now();
            }
            while let Some((message, after)) =
                self.window.get(sent).filter(|_| is_in_step || sent == 0)
            {
                message.send(client, after, &inbox).await?;
                sent += 1;
            }
            self.show_window();
            tokio::select! {
                biased;
                _ = ticks.tick() => {
                    self.log_drops();
                    self.say_status(client).await?;
                    if self.window.is_empty() {
                        self.shared.note_success(WORK);
                    }
                }
                ack = acks.next(), if sent > 0 => {
                    sent -= self.take_acks(ack, &mut acks)?;
                    if !std::mem::replace(&mut is_in_step, true) {
                        self.shared.note_success(WORK);
                    }
                    heard_at = Instant::now();
                }
                next = self.events.recv(), if self.window.has_room() && !self.has_ended => {
                    self.take_events(next, len_max);
                }
                () = tokio::time::sleep_until(heard_at + PATIENCE), if sent > 0 => {
                    return Err(Failure::Silence);
                }
            }
        }
        self.say_status(client).await?;
        client.flush().await.map_err(Failure::other)
    }

    /// Finds out what became of the messages that were on their way.
    async fn recover(
        &mut self,
        client: &Client,
        stream: &Stream,
        len_max: usize,
    ) -> Result<(), Failure> {
        let name = names::event_stream(&self.shared.config.site);
        if self.is_mark_inherited && stream.state.last_slot > 0 {
            // A note that has come back with a snapshot would give out its numbers again.
            let last = Stored::at(client, &name, stream.state.last_slot).await?;
            let is_later = |it: Mark| match it.epoch == self.mark.epoch {
                true => it.number > self.mark.number,
                false => self.mark.number > 0,
            };
            if last.and_then(|it| it.head()).is_some_and(|head| is_later(head.mark)) {
                self.mark = new_mark();
            }
        }
        self.is_mark_inherited = false;
        let found = self.window.recover(client, &name, stream.state.last_slot).await?;
        if found.has_strangers {
            warn!(
                stream = name,
                "NATS: someone else writes to this site's stream; give each daemon its own --site"
            );
        }
        let too_long = self.window.drop_longer_than(len_max);
        if too_long > 0 {
            warn!(count = too_long, "NATS: refused events that were cut for a larger max_payload");
        }
        self.mark.lost += found.displaced + too_long;
        let mut stats = self.shared.stats();
        stats.exported += found.stored;
        stats.refused += found.displaced + too_long;
        Ok(())
    }

    /// Returns how many it has taken.
    fn take_acks(
        &mut self,
        first: Option<async_nats::Message>,
        more: &mut Subscriber,
    ) -> Result<usize, Failure> {
        #[derive(Deserialize)]
        struct Ack {
            #[serde(default)]
            seq: u64,
            error: Option<Refusal>,
        }

        let (first, mut count) = (first.ok_or(Failure::Interrupted)?, 0);
        for ack in [first].into_iter().chain(std::iter::from_fn(|| more.next().now_or_never()?)) {
            if ack.status == Some(StatusCode::NO_RESPONDERS) {
                return Err(Failure::NobodyThere);
            }
            let is_whole = match serde_json::from_slice(&ack.payload).map_err(Failure::other)? {
                Ack { error: Some(refusal), .. } => return Err(Failure::Refused(refusal)),
                Ack { seq, .. } => self.window.confirm(seq).ok_or(Failure::Interrupted)?,
            };
            self.shared.stats().exported += u64::from(is_whole);
            count += 1;
        }
        Ok(count)
    }

    fn take_events(&mut self, first: Result<Delivery<Event>, RecvError>, len_max: usize) {
        let mut next = Some(first);
        while let Some(item) = next {
            match item {
                Ok(delivery) => self.take_event(delivery.event, len_max),
                Err(RecvError::Gap(gap)) => self.mark.lost += gap.count().unwrap_or(0),
                Err(RecvError::Ended(_)) => return self.has_ended = true,
            }
            next = self.window.has_room().then(|| self.events.try_recv().transpose()).flatten();
        }
    }

    fn take_event(&mut self, event: Event, len_max: usize) {
        let cause = Origin::cause_of(&event).map(Box::from);
        let cause = cause.or_else(|| self.daemon.cause_of(&event).map(Box::from));
        let mark = Mark { number: self.mark.number + 1, ..self.mark };
        match Message::cut(&event, mark, cause, len_max, &self.shared) {
            Ok(messages) => {
                self.mark = mark;
                messages.for_each(|message| self.window.push(message));
            }
            Err(problem) => {
                warn!(tag = excerpt(event.tag()), "NATS: refused to export an event: {problem}");
                self.mark.lost += 1;
                self.shared.stats().refused += 1;
            }
        }
    }

    async fn say_status(&self, client: &Client) -> Result<(), Failure> {
        let status = Status { mark: self.mark, slot: self.window.last_slot() };
        let body = serde_json::to_vec(&status).map_err(Failure::other)?;
        let subject = names::status(&self.shared.config.site);
        client.publish(subject, body.into()).await.map_err(Failure::other)
    }

    fn show_window(&self) {
        let mut stats = self.shared.stats();
        (stats.backlog_events, stats.backlog_bytes) = self.window.load();
    }

    fn log_drops(&mut self) {
        self.show_window();
        let drops = self.events.stats().map_or(self.logged_drops, |stats| stats.lost);
        if drops > self.logged_drops {
            let count = drops - std::mem::replace(&mut self.logged_drops, drops);
            warn!(
                count,
                "NATS: the backlog is full, and has dropped its oldest events; raise `backlog` and the budget"
            );
        }
    }
}

/// It may be dropped at any point, when the time for stopping is up.
impl<D> Drop for Exporter<D> {
    fn drop(&mut self) {
        let mut unsent = 0;
        loop {
            match self.events.try_recv() {
                Ok(Some(_)) => unsent += 1,
                Err(RecvError::Gap(Gap::Lost(count))) => self.mark.lost += count,
                _ => break,
            }
        }
        self.mark.lost += unsent;
        // What is on its way may or may not have arrived, so then the count is lost.
        if self.window.is_empty() {
            self.note.write(&self.mark);
        }
    }
}
