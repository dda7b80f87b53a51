//! The task that reads one site's stream, through one consumer after another.
//!
//! A publish is never cancelled, so at a stop the ledger is exactly where the bus is.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_nats::Client;
use tagbus_core::Pattern;
use tagbus_salt::internal::check_publishable;
use tokio::sync::watch;
use tokio::time::{sleep_until, timeout};

use super::common::{Imports, LISTING_INTERVAL};
use super::inlet::Inlet;
use super::ledger::{Ledger, Place};
use super::places::Bookmark;
use super::pull::{Batch, Delivered, Pull};
use super::reading::{Reading, Taken};
use super::start;
use crate::bridge::jetstream::{Failure, NO_STREAM};
use crate::bridge::line::{self, Line};
use crate::bridge::names;
use crate::bridge::shared::{Daemon, Status, stays_home, too_large};
use crate::bridge::stream::Stream;
use crate::wire::{self, Head};

const WINDOW_LEN_MIN: usize = 32 << 10;

/// For a message or a heartbeat. It doubles while it is not enough, as on a slow line.
const PATIENCE_MIN: Duration = Duration::from_secs(3);
const PATIENCE_MAX: Duration = Duration::from_secs(60);

/// After a restart, what has piled up waits this long for the readers to come back.
const READERS_RETURN: Duration = Duration::from_secs(1);

const STOP_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Follower<D> {
    imports: Arc<Imports<D>>,
    inlet: Inlet<D>,
    stream: String,
    line: Line,
    statuses: watch::Receiver<Option<Status>>,
    bookmark: Bookmark,
    patience: Duration,
}

impl<D: Daemon> Follower<D> {
    pub(super) fn new(
        imports: Arc<Imports<D>>,
        site: &str,
        line: Line,
        statuses: watch::Receiver<Option<Status>>,
    ) -> Self {
        Self {
            inlet: Inlet::new(imports.clone(), site),
            stream: names::event_stream(site),
            bookmark: Bookmark::in_stream_of(site, &imports.shared),
            imports,
            line,
            statuses,
            patience: PATIENCE_MIN,
        }
    }

    pub(super) async fn run(mut self) {
        let (shared, work) =
            (self.imports.shared.clone(), format!("import from {}", self.inlet.site));
        let (stopping, mut ledger) = (&shared.home.stopping, None);
        while let Some(client) = stopping.run_until_cancelled(self.line.up()).await {
            let Err(failure) = self.follow(&client, &mut ledger, &work).await;
            if failure.is(NO_STREAM) {
                shared.stats().problems.remove(&work);
                stopping
                    .run_until_cancelled(timeout(LISTING_INTERVAL, self.statuses.changed()))
                    .await;
            } else {
                stopping.run_until_cancelled(shared.pause_after(&work, failure)).await;
            }
        }
        if let Some(ledger) = ledger {
            self.stop(ledger).await;
        }
    }

    async fn stop(mut self, mut ledger: Ledger) {
        self.bookmark.note(ledger.place);
        if let Some(client) = self.line.now() {
            let last_words = async {
                self.bookmark.copy(&client, ledger.place).await?;
                if ledger.has_doubts() {
                    ledger.settle(Stream::find(&client, &self.stream).await?.state.first_slot);
                }
                Ok::<_, Failure>(())
            };
            _ = timeout(STOP_PATIENCE, last_words).await;
        }
        self.inlet.report_losses(&mut ledger).await;
    }

    async fn follow(
        &mut self,
        client: &Client,
        ledger: &mut Option<Ledger>,
        work: &str,
    ) -> Result<Infallible, Failure> {
        let imports = self.imports.clone();
        let mut pull = self.open(client, ledger).await?;
        let mut reading = Reading::new(ledger.as_mut().ok_or(Failure::Interrupted)?);
        imports.shared.note_success(work);
        loop {
            self.inlet.report_losses(reading.ledger).await;
            let place = reading.ledger.place;
            self.bookmark.note(place);
            imports.guard(&mut self.line, self.bookmark.copy_if_due(client, place)).await?;
            let batch = self.next_batch(&mut pull).await?;
            if reading.needs_settling(&batch) {
                // While the stream has no leader, its copies can still be read.
                match imports.guard(&mut self.line, Stream::find(client, &self.stream)).await {
                    Ok(found) => reading.ledger.settle(found.state.first_slot),
                    Err(Failure::Interrupted) => return Err(Failure::Interrupted),
                    Err(_) => {}
                }
            }
            self.take_batch(batch, &mut reading).await?;
        }
    }

    async fn open(
        &mut self,
        client: &Client,
        ledger: &mut Option<Ledger>,
    ) -> Result<Pull, Failure> {
        let (imports, may_be_several) = (&self.imports, line::version(client) >= (2, 10));
        let filters =
            wire::filters(&self.inlet.site, &imports.shared.config.import, may_be_several);
        let opening = async {
            if ledger.is_none()
                && let Some(place) = self.bookmark.load(client).await?
            {
                sleep_until(imports.started + READERS_RETURN).await;
                *ledger = Some(Ledger::at(place));
            }
            start::open(client, &self.stream, &filters, ledger, imports.since).await
        };
        imports.guard(&mut self.line, opening).await
    }

    async fn next_batch(&mut self, pull: &mut Pull) -> Result<Batch, Failure> {
        let shared = &self.imports.shared;
        let window_len = WINDOW_LEN_MIN.max(shared.window_len() / shared.stats().sites.len());
        let batch = self.imports.guard(&mut self.line, pull.next(window_len, self.patience)).await;
        self.patience = match batch {
            Err(Failure::Silence) => PATIENCE_MAX.min(2 * self.patience),
            _ => PATIENCE_MIN,
        };
        batch
    }

    async fn take_batch(&mut self, batch: Batch, reading: &mut Reading<'_>) -> Result<(), Failure> {
        let Batch { mut messages, idle_at, .. } = batch;
        // A consumer on a copy that lags behind starts too early.
        messages.retain(|it| it.slot > reading.ledger.place.slot);
        if let Some(end) = messages.iter().rev().find_map(end_of_event) {
            self.bookmark.note(end.after(reading.ledger.place));
        }
        self.inlet.count(|stats| stats.behind = messages.last().map_or(0, |it| it.behind));
        for delivered in messages {
            if self.imports.shared.home.stopping.is_cancelled() {
                return Err(Failure::Interrupted);
            }
            self.take_message(delivered, reading).await?;
        }
        let Some(slot) = idle_at else { return Ok(()) };
        let status = self.statuses.borrow_and_update();
        reading.idle_at(slot, status.filter(|_| status.has_changed()))
    }

    async fn take_message(
        &mut self,
        delivered: Delivered,
        reading: &mut Reading<'_>,
    ) -> Result<(), Failure> {
        let Delivered { slot, time_ns, head, message, .. } = delivered;
        let tag = wire::tag_of(&self.inlet.site, &message.subject)
            .filter(|it| check_publishable(it).is_ok());
        let Some((tag, Head { mark, part, cause })) = tag.zip(head) else {
            self.inlet.pass_over(&message.subject, "no daemon has written");
            reading.ledger.step_over(slot);
            return Ok(());
        };
        let (end, body) = (Place::of_event(slot, time_ns, mark), &message.payload);
        let whole_len = part.map_or(body.len(), |part| part.whole_len);
        let shared = &self.imports.shared;
        let is_wanted = !stays_home(&tag)
            && shared.config.import.iter().any(|glob| Pattern::glob(glob).matches(&tag));
        let is_taken = is_wanted && whole_len <= shared.event_len_max();

        let taken = match part {
            Some(part) if part.offset > 0 => reading.take_part(end, part, body, None)?,
            Some(part) if is_taken => {
                reading.drop_unfinished();
                let room = self.imports.assembly.clone().acquire_many_owned(whole_len as u32);
                let room = async { room.await.map_err(Failure::other) };
                let room = self.imports.guard(&mut self.line, room).await?;
                reading.take_part(end, part, body, Some(room))?
            }
            _ => reading.take_single(end, is_taken.then_some(body)),
        };
        self.inlet.report_losses(reading.ledger).await;
        match taken {
            Taken::Whole(data, _room) => self.inlet.import(tag, data, cause).await,
            Taken::Part => {}
            Taken::PassedOver if is_wanted => {
                let problem = too_large(whole_len, self.imports.shared.event_len_max());
                self.inlet.refuse(&tag, &problem).await;
            }
            Taken::PassedOver => self.inlet.count(|stats| stats.unwanted += 1),
            Taken::Repeated => {
                self.inlet.pass_over(&message.subject, "has the id of an earlier one")
            }
        }
        Ok(())
    }
}

fn end_of_event(delivered: &Delivered) -> Option<Place> {
    let Delivered { slot, time_ns, head, message, .. } = delivered;
    let head = head.as_ref().filter(|head| head.ends_with(message.payload.len()))?;
    Some(Place::of_event(*slot, *time_ns, head.mark))
}
