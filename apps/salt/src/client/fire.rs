//! Publishing events, and knowing that they arrived.
//!
//! Salt's pull socket never answers, and drops what comes in the wrong framing. So the first
//! event is its own test: it is sent in one framing, and in the other only if it does not show
//! on the pub socket. Every event has to show there before it counts as published.

use std::slice;
use std::time::Duration;

use tagbus_core::Tagged;
use tokio::time::{sleep, timeout};

use super::connect::Connection;
use super::error::Error;
use super::master::Master;
use crate::data::{Data, Event};
use crate::decoder::Decoder;
use crate::frame::{Framing, encode};
use crate::job::JobData;
use crate::native::{Receipt, Request};
use crate::tag::check_publishable;

/// How long a publisher is given to read the first try to its end.
const READ_PATIENCE: Duration = Duration::from_secs(2);

/// How long the event may take to show after that.
const ECHO_PATIENCE: Duration = Duration::from_millis(150);

/// A publisher that takes bare frames may make sense of a prefixed one that spans several of its
/// reads. So a larger event is not tried twice, and a probe goes before it.
const TRIED_LEN_MAX: usize = 8 << 10;
const PROBE_TAG: &str = "tagbus/probe";

impl Master {
    /// Publishes events on the master's bus, in order, and returns once it has them all.
    ///
    /// # Errors
    /// After [`Error::Connect`] or [`Error::Encode`], nothing was sent. After another, some of
    /// the events may have been published.
    ///
    /// # Cancel safety
    /// If it is dropped, some of the events may have been published.
    pub async fn fire(&mut self, events: &[Event]) -> Result<(), Error> {
        let Some((first, rest)) = events.split_first() else {
            return Ok(());
        };
        let all = frames(events, Framing::Prefixed)?;
        let checked = events.iter().try_for_each(|event| check_publishable(event.tag()));
        checked.map_err(|error| Error::Refused(error.to_string()))?;
        if let Some((mut daemon, _)) = self.ask(&Request::Publish).await? {
            daemon.write(&all).await?;
            daemon.end_writing().await?;
            return match daemon.read_line().await? {
                Receipt { accepted, .. } if accepted == events.len() as u64 => Ok(()),
                Receipt { accepted, reason, .. } => Err(Error::Refused(format!(
                    "the daemon took {accepted} of {} events: {}",
                    events.len(),
                    reason.as_deref().unwrap_or("it is shutting down")
                ))),
            };
        }
        let probe = Event::new(PROBE_TAG, Data::empty().stamped());
        let is_proven = std::mem::take(&mut self.is_framing_proven);
        let (first, rest) = if first.weight() > TRIED_LEN_MAX && !is_proven {
            (&probe, events)
        } else {
            (first, rest)
        };

        let mut bus = Echoes {
            connection: self.connect_pub().await?,
            decoder: Decoder::strict(self.max_frame),
        };
        let sent = self.send(slice::from_ref(first), self.pull_framing).await?;
        let confirmed = async {
            let framing = match is_proven {
                true => self.confirm(bus.wait_for(first)).await.map(|()| self.pull_framing)?,
                false => self.find_framing(first, sent, &mut bus).await?,
            };
            if !rest.is_empty() {
                // Side by side, since some releases drop a reader that falls behind.
                let echoes = async {
                    for event in rest {
                        self.confirm(bus.wait_for(event)).await?;
                    }
                    Ok(())
                };
                tokio::try_join!(self.send(rest, framing), echoes)?;
            }
            Ok(framing)
        };
        self.pull_framing = confirmed.await.map_err(|error| match error {
            Error::Connect { problem, .. } => Error::Broken(problem),
            error => error,
        })?;
        self.is_framing_proven = true;
        Ok(())
    }

    async fn find_framing(
        &self,
        event: &Event,
        mut sent: Connection,
        bus: &mut Echoes,
    ) -> Result<Framing, Error> {
        let given_up = async {
            _ = timeout(READ_PATIENCE, sent.closed()).await;
            sleep(ECHO_PATIENCE).await;
        };
        tokio::select! {
            biased;
            echo = bus.wait_for(event) => return echo.map(|()| self.pull_framing),
            () = given_up => {}
        }
        let other =
            if self.pull_framing == Framing::Bare { Framing::Prefixed } else { Framing::Bare };
        let _sent = self.send(slice::from_ref(event), other).await?;
        self.confirm(bus.wait_for(event)).await.map(|()| other)
    }

    async fn send(&self, events: &[Event], framing: Framing) -> Result<Connection, Error> {
        let mut pull = self.connect_pull().await?;
        pull.write(&frames(events, framing)?).await?;
        pull.end_writing().await?;
        Ok(pull)
    }

    async fn confirm(&self, echo: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
        timeout(self.patience, echo).await.map_err(|_| Error::Unconfirmed(self.patience))?
    }
}

/// The pub socket, as a source of receipts.
struct Echoes {
    connection: Connection,
    decoder: Decoder,
}

impl Echoes {
    async fn wait_for(&mut self, sent: &Event) -> Result<(), Error> {
        // Some releases decode the data and encode it again.
        let stamp = |event: &Event| JobData::read(event.payload()).ok()?.stamp();
        let is_echo = |event: &Event| {
            event.tag() == sent.tag()
                && (event == sent || stamp(event).is_some_and(|it| Some(it) == stamp(sent)))
        };
        loop {
            match self.decoder.decode(&mut self.connection.input) {
                Ok(Some(event)) if is_echo(&event) => return Ok(()),
                Ok(None) if !self.connection.fill().await? => {
                    return Err(Error::Broken(std::io::ErrorKind::UnexpectedEof.into()));
                }
                _ => {}
            }
        }
    }
}

fn frames(events: &[Event], framing: Framing) -> Result<Vec<u8>, Error> {
    let mut frames = Vec::new();
    events.iter().try_for_each(|event| encode(event, framing, &mut frames))?;
    Ok(frames)
}
