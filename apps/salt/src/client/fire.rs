//! Publishing events, and knowing that they arrived.
//!
//! Salt's pull socket never answers, and drops what comes in the wrong framing. So the first
//! event is its own test: it is sent in one framing, and in the other only if it does not show
//! on the pub socket. Nobody sees an event that the caller did not ask for.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::connect::Connection;
use super::{Error, Master};
use crate::native::{Receipt, Request};
use crate::{Decoder, Event, Framing, JobData, encode};

/// How long a publisher is given to read the first try to its end.
const READ_PATIENCE: Duration = Duration::from_secs(2);

/// How long the event may take to show after that.
const ECHO_PATIENCE: Duration = Duration::from_millis(150);

impl Master {
    /// Publishes events on the master's bus, in order, and returns once it has them all.
    ///
    /// # Errors
    /// After [`Error::Connect`] or [`Error::Encode`], nothing was sent. After another, some of
    /// the events may have been published.
    pub async fn fire(&mut self, events: &[Event]) -> Result<(), Error> {
        let Some((first, rest)) = events.split_first() else {
            return Ok(());
        };
        let all = frames(events, Framing::Prefixed)?;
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
        self.pull_framing = self.find_framing(first).await?;
        if !rest.is_empty() {
            self.send(rest, self.pull_framing).await?.closed().await?;
        }
        Ok(())
    }

    async fn find_framing(&self, event: &Event) -> Result<Framing, Error> {
        let mut echo = pin!(self.echo(self.connect_pub().await?, event));
        let (events, first) = (std::slice::from_ref(event), self.pull_framing);
        let mut sent = self.send(events, first).await?;
        let given_up = async {
            _ = timeout(READ_PATIENCE, sent.closed()).await;
            sleep(ECHO_PATIENCE).await;
        };
        tokio::select! {
            biased;
            echo = &mut echo => return echo.map(|()| first),
            () = given_up => {}
        }
        let second = if first == Framing::Bare { Framing::Prefixed } else { Framing::Bare };
        let _sent = self.send(events, second).await?;
        timeout(self.patience, echo).await.map_err(|_| Error::Unconfirmed(self.patience))??;
        Ok(second)
    }

    async fn send(&self, events: &[Event], framing: Framing) -> Result<Connection, Error> {
        let mut pull = self.connect_pull().await?;
        pull.write(&frames(events, framing)?).await?;
        pull.end_writing().await?;
        Ok(pull)
    }

    async fn echo(&self, mut bus: Connection, sent: &Event) -> Result<(), Error> {
        // Some releases decode the data and encode it again.
        let stamp = |event: &Event| JobData::read(event.payload()).ok()?.stamp();
        let is_echo = |event: &Event| {
            event.tag() == sent.tag()
                && (event == sent || stamp(event).is_some_and(|it| Some(it) == stamp(sent)))
        };
        let mut decoder = Decoder::strict(self.max_frame);
        loop {
            match decoder.decode(&mut bus.input) {
                Ok(Some(event)) if is_echo(&event) => return Ok(()),
                Ok(None) if !bus.fill().await? => {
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
