//! The master's events, over a connection that is made again whenever it ends.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, SystemTime};

use tagbus_core::{Ended, Gap, Host, Position, Scope};

use super::connect::Connection;
use super::error::Error;
use super::master::Master;
use crate::data::Event;
use crate::decoder::Decoder;
use crate::frame::FrameProblem;
use crate::loss;
use crate::matching::TagPattern;
use crate::native::{self, PatternText, Record, Records, Request, Start};

const RETRY_MIN: Duration = Duration::from_millis(25);
const FIRST_RETRY_MAX: Duration = Duration::from_millis(100);
const RETRY_MAX: Duration = Duration::from_millis(500);

/// What a [`Feed`] gives in place of an event. It goes on afterwards.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// Events are missing at this point.
    Gap(Gap),
    /// Events did not arrive from another site. They need not have matched the feed's patterns.
    #[non_exhaustive]
    SiteGap {
        /// How many, where that is known.
        count: Option<u64>,
    },
    /// History was asked for, and does not reach back to the bus's start. Salt keeps none.
    HistoryIncomplete,
    /// A frame was passed over.
    BadFrame(FrameProblem),
    /// The caller's bus refused an event.
    Refused(tagbus_core::Error),
    /// The connection has ended, and is being made again.
    Disconnected,
    /// It has been. If events may be missing, a [`Notice::Gap`] comes next.
    Reconnected,
}

impl Notice {
    /// Whether an event from after the feed's start may be missing.
    pub fn is_loss(&self) -> bool {
        match self {
            Self::BadFrame(problem) => {
                !matches!(problem, FrameProblem::NoBody | FrameProblem::NoTag)
            }
            _ => matches!(self, Self::Gap(_) | Self::SiteGap { .. } | Self::Refused(_)),
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gap(gap) => write!(f, "gap: {gap}"),
            Self::SiteGap { count: Some(count) } => {
                write!(f, "gap: {} on the way from another site", Gap::Lost(*count))
            }
            Self::SiteGap { count: None } => f.write_str(
                "gap: events from another site may be missing; the daemon's log says why",
            ),
            Self::HistoryIncomplete => {
                f.write_str("earlier events are not retained, and so are left out")
            }
            Self::BadFrame(problem) => write!(f, "passed over a bad frame: {problem}"),
            Self::Refused(error) => write!(f, "passed over an event: {error}"),
            Self::Disconnected => f.write_str("the bus has gone away; waiting for it to come back"),
            Self::Reconnected => f.write_str("reconnected to the bus"),
        }
    }
}

enum Source {
    Salt(Decoder),
    Daemon { records: Records, epoch: u64 },
}

/// A master's events, from the call of [`Master::feed`] on.
pub struct Feed {
    master: Master,
    patterns: Vec<PatternText>,
    /// How it stands in its master's coverage.
    is_counted: bool,
    is_down: bool,
    /// The daemon's newest event when the connection was made.
    joined_at: Option<Position>,
    /// Where the next connection to the daemon is to start.
    start: Start,
    connection: Option<(Connection, Source)>,
    notices: VecDeque<Notice>,
    retry: Duration,
}

impl Master {
    /// Connects to the bus.
    ///
    /// The daemon sends only the events that match `patterns`, or all if there are none. Salt's
    /// own publisher sends everything, and always starts now.
    ///
    /// A break in any feed of this master or its clones makes the silent minions of their
    /// [runs](Self::run) unknown, so keep reading a feed or drop it.
    ///
    /// # Errors
    /// If there is no bus, or the daemon refuses.
    pub async fn feed(&self, patterns: &[TagPattern], start: Start) -> Result<Feed, Error> {
        let mut feed = Feed {
            master: self.clone(),
            patterns: patterns.iter().map(TagPattern::to_text).collect(),
            is_counted: false,
            is_down: false,
            joined_at: None,
            start,
            connection: None,
            notices: VecDeque::new(),
            retry: RETRY_MIN,
        };
        feed.connect().await?;
        feed.is_counted = true;
        *self.coverage.state().feeds.get_or_insert(0) += 1;
        Ok(feed)
    }

    /// Like [`feed`](Self::feed), but tries until the bus is up, and shows `note` each failure.
    pub async fn feed_when_up(&self, start: Start, mut note: impl FnMut(Error)) -> Feed {
        let mut retry = RETRY_MIN / 2;
        loop {
            match self.feed(&[], start).await {
                Ok(feed) => return feed,
                Err(error) => note(error),
            }
            tokio::time::sleep(retry).await;
            retry = FIRST_RETRY_MAX.min(retry * 2);
        }
    }
}

impl Feed {
    /// Publishes the events on `scope`'s bus until the scope or the bus ends, and calls
    /// `notify` between them. A subscription that holds publishers holds the master's events.
    ///
    /// # Errors
    /// If the scope has ended already, or has no room for a timer.
    ///
    /// # Cancel safety
    /// An event that was being held is lost.
    pub async fn run<H: Host<Event: From<Event>>>(
        &mut self,
        scope: &Scope<H>,
        mut notify: impl FnMut(Notice),
    ) -> Result<Ended, tagbus_core::Error> {
        let feeding = async {
            loop {
                let sent = match self.next().await {
                    Ok(event) => scope.send(event.into()).await,
                    Err(notice) => {
                        notify(notice);
                        continue;
                    }
                };
                match sent.map_err(|refused| refused.error) {
                    Ok(_) => {}
                    Err(tagbus_core::Error::Ended(reason)) => return reason,
                    Err(error) => notify(self.noted(Notice::Refused(error))),
                }
            }
        };
        Ok(scope.run(feeding)?.await.unwrap_or_else(|reason| reason))
    }

    /// Waits for the next event, for a caller that has no bus.
    ///
    /// # Errors
    /// A notice, after which it goes on.
    ///
    /// # Cancel safety
    /// Nothing is lost.
    pub async fn next(&mut self) -> Result<Event, Notice> {
        loop {
            if let Some(next) = self.try_next().transpose() {
                return next;
            }
            match &mut self.connection {
                Some((connection, _)) => match connection.fill().await {
                    Ok(true) => self.retry = RETRY_MIN,
                    Ok(false) | Err(_) => return Err(self.disconnect()),
                },
                None => self.reconnect().await,
            }
        }
    }

    /// Like [`next`](Self::next), among what has been read already.
    ///
    /// # Errors
    /// As for [`next`](Self::next).
    pub fn try_next(&mut self) -> Result<Option<Event>, Notice> {
        self.take().map_err(|notice| self.noted(notice))
    }

    fn noted(&self, notice: Notice) -> Notice {
        let mut coverage = self.master.coverage.state();
        coverage.breaks += u64::from(notice.is_loss());
        coverage.lacks_history |= notice == Notice::HistoryIncomplete;
        notice
    }

    fn take(&mut self) -> Result<Option<Event>, Notice> {
        self.notices.pop_front().map_or(Ok(()), Err)?;
        match &mut self.connection {
            None => Ok(None),
            Some((_, Source::Salt(frames))) if frames.has_given_up() => Err(self.disconnect()),
            Some((connection, Source::Salt(frames))) => {
                let event = frames
                    .decode(&mut connection.input)
                    .map_err(|it| Notice::BadFrame(it.problem))?;
                self.notices
                    .extend(event.as_ref().and_then(|event| told_loss(event, &self.master)));
                Ok(event)
            }
            Some((connection, Source::Daemon { records, epoch })) => {
                match records.decode(&mut connection.input) {
                    Ok(None) => Ok(None),
                    Ok(Some(Record::Event(sequence, event))) => {
                        let is_gap = loss::is_of_site(&event);
                        let is_old = self.joined_at.is_some_and(|it| sequence <= it.sequence);
                        // Before all that history has of these patterns, it is only a late start.
                        if is_gap && is_old && self.start == Start::History {
                            return Err(Notice::HistoryIncomplete);
                        }
                        self.start = Start::After(Position { epoch: *epoch, sequence });
                        if is_gap {
                            Err(Notice::SiteGap { count: loss::count_in(&event) })
                        } else {
                            Ok(Some(event))
                        }
                    }
                    Ok(Some(Record::Gap(Gap::Evicted))) if self.start == Start::History => {
                        Err(Notice::HistoryIncomplete)
                    }
                    Ok(Some(Record::Gap(gap))) => Err(Notice::Gap(gap)),
                    Err(_) => Err(self.disconnect()),
                }
            }
        }
    }

    /// Where a later feed can resume with [`Start::After`]. Only the daemon has positions.
    pub fn position(&self) -> Option<Position> {
        match self.start {
            Start::After(position) => Some(position),
            Start::Now | Start::History => None,
        }
    }

    /// Whether the daemon has events from before the connection that have not been read. For a
    /// feed with patterns, or if history lacks them, they may never come.
    pub fn is_behind(&self) -> bool {
        self.joined_at.is_some_and(|joined| {
            let read = self.position().filter(|read| read.epoch == joined.epoch);
            read.map_or(0, |read| read.sequence) < joined.sequence
        })
    }

    fn set_down(&mut self, is_down: bool) {
        let was_down = std::mem::replace(&mut self.is_down, is_down);
        let mut coverage = self.master.coverage.state();
        coverage.feeds_down = coverage.feeds_down + usize::from(is_down) - usize::from(was_down);
        // Returns may come and go unseen from the one change to the other.
        coverage.breaks += u64::from(is_down != was_down);
    }

    fn disconnect(&mut self) -> Notice {
        self.connection = None;
        self.set_down(true);
        Notice::Disconnected
    }

    async fn reconnect(&mut self) {
        tokio::time::sleep(self.retry).await;
        self.retry = RETRY_MAX.min(self.retry * 2);
        let could_resume = self.position().is_some();
        if self.connect().await.is_ok() {
            self.set_down(false);
            self.notices.extend((!could_resume).then_some(Notice::Gap(Gap::Restarted)));
            self.notices.push_front(Notice::Reconnected);
        }
    }

    async fn connect(&mut self) -> Result<(), Error> {
        let request = Request::Subscribe { patterns: self.patterns.clone(), start: self.start };
        if let Some((connection, greeting)) = self.master.ask(&request).await? {
            self.master.coverage.state().daemon_started_at =
                SystemTime::now().checked_sub(Duration::from_millis(greeting.uptime_ms));
            self.joined_at = Some(greeting.position);
            if self.start == Start::Now {
                self.start = Start::After(greeting.position);
            }
            let (records, epoch) = (Records::new(self.master.max_frame), greeting.position.epoch);
            self.connection = Some((connection, Source::Daemon { records, epoch }));
            return Ok(());
        }
        let source = Source::Salt(Decoder::strict(self.master.max_frame));
        self.connection = Some((self.master.connect_pub().await?, source));
        (self.master.coverage.state().daemon_started_at, self.joined_at) = (None, None);
        match std::mem::take(&mut self.start) {
            Start::Now => {}
            Start::History => self.notices.push_back(Notice::HistoryIncomplete),
            Start::After(_) => self.notices.push_back(Notice::Gap(Gap::Restarted)),
        }
        Ok(())
    }
}

/// A user who may not open the daemon's own socket is told of losses as Salt's readers are. On
/// Salt's own publisher, any minion could have sent such an event.
fn told_loss(event: &Event, master: &Master) -> Option<Notice> {
    if event.tag() != loss::TAG || !master.sock_dir.join(native::SOCKET).exists() {
        return None;
    }
    let count = loss::count_in(event);
    Some(match event.payload().value().ok()?.get("site") {
        Some(_) => Notice::SiteGap { count },
        None => Notice::Gap(count.map_or(Gap::Uncounted, Gap::Lost)),
    })
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.set_down(false);
        let coverage = &mut *self.master.coverage.state();
        if let (true, Some(feeds)) = (self.is_counted, &mut coverage.feeds) {
            *feeds -= 1;
            coverage.breaks += u64::from(*feeds == 0);
        }
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").field("start", &self.start).finish_non_exhaustive()
    }
}
