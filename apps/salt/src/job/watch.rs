//! A job that someone else started, whose minions are learnt from the bus.

use std::future::poll_fn;
use std::task::Poll;

use tagbus_core::{
    Deadline, GatherOptions, Host, Pattern, Position, Priority, Queue, RecvError, Reply, Scope,
    Subscription,
};

use super::{Job, JobData, JobError, JobTag, Summary};
use crate::Event;

/// A [`Job`] that also listens for its own announcement.
#[derive(Debug)]
pub struct Watch<H: Host> {
    job: Job<H>,
    events: Subscription<H>,
    start: Position,
    is_history_cut: bool,
}

impl<H: Host<Event = Event>> Watch<H> {
    /// Starts with what the bus's history has of the job, and listens until `deadline`. It
    /// expects `minions`, or if there are none, those that the job's `new` event names.
    ///
    /// # Errors
    /// As for [`Job::open`].
    pub fn open(
        scope: &Scope<H>,
        jid: &str,
        minions: &[String],
        deadline: impl Into<Deadline>,
    ) -> Result<Self, JobError> {
        let prefix = JobTag::prefix(jid);
        let (mut start, mut is_history_cut) = (scope.bus().position(), false);
        // The gather starts at the job's first event, since to it any gap is a lost return.
        let mut earlier =
            scope.subscribe(Pattern::prefix(&prefix), Queue::SHARED.with_history())?;
        loop {
            match earlier.try_recv() {
                Err(RecvError::Gap(_)) => is_history_cut = true,
                Ok(Some(first)) => {
                    start.sequence = start.sequence.min(first.position.sequence - 1);
                    break;
                }
                Ok(None) | Err(RecvError::Ended(_)) => break,
            }
        }
        drop(earlier);

        let queue = Queue::SHARED.after(start);
        let events = scope.subscribe(Pattern::prefix(&prefix), queue)?;
        events.set_priority(Priority::Protected)?;
        let mut job = Job::open_with(scope, jid, GatherOptions::new(deadline).queue(queue))?;
        if !minions.is_empty() {
            job.expect(minions.iter().map(String::as_str))?;
        }
        Ok(Self { job, events, start, is_history_cut })
    }

    /// The position after which it has looked at every event.
    pub fn start(&self) -> Position {
        self.start
    }

    /// Whether the bus has had events that its history no longer has.
    pub fn is_history_cut(&self) -> bool {
        self.is_history_cut
    }

    /// As [`Job::unprotect`].
    pub fn unprotect(&self) {
        self.job.unprotect();
        _ = self.events.set_priority(Priority::Normal);
    }

    /// As [`Job::next`].
    ///
    /// # Errors
    /// If too many minions return without an announcement.
    pub async fn next(&mut self) -> Result<Option<Reply<Event>>, JobError> {
        poll_fn(|cx| {
            // The roster is brought up to date before the returns are read against it.
            while let Poll::Ready(next) = self.events.poll_recv(cx) {
                match next {
                    Ok(event) => self.learn(&event)?,
                    Err(RecvError::Gap(_)) => {}
                    Err(RecvError::Ended(_)) => break,
                }
            }
            self.job.poll_next(cx).map(Ok)
        })
        .await
    }

    fn learn(&mut self, event: &Event) -> Result<(), JobError> {
        let data = JobData::read(event.payload());
        let learnt = match (JobTag::parse(event.tag()), data) {
            (Some(JobTag::New { .. }), Ok(data)) => self.job.announce(&data, data.stamp()),
            (Some(JobTag::Return { minion, .. }), data) => {
                self.job.expect_return(minion, &data.unwrap_or_default()).map(drop)
            }
            _ => Ok(()),
        };
        // The bus refuses only once the job is over.
        learnt.or_else(|error| if matches!(error, JobError::Bus(_)) { Ok(()) } else { Err(error) })
    }

    /// As [`Job::is_complete`].
    pub fn is_complete(&self) -> bool {
        self.job.is_complete()
    }

    /// As [`Job::into_summary`].
    pub fn into_summary(self) -> Summary {
        self.job.into_summary()
    }
}
