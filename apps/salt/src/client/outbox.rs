//! Publishes the events of many tasks. Those that come together share a connection.

use std::sync::Arc;

use tagbus_core::Tagged;
use tokio::sync::{mpsc, oneshot};

use super::error::Error;
use super::master::Master;
use crate::data::Event;

const LETTERS_MAX: usize = 256;

/// A heavier letter goes alone, so that if the bus refuses it, no other fails with it.
const SHARING_WEIGHT_MAX: usize = 64 << 10;

/// [`Master::fire`], for many tasks at once. `K` is what each has kept until its events are sent.
#[derive(Debug)]
pub struct Outbox<K = ()>(mpsc::Sender<Letter<K>>);

struct Letter<K> {
    events: Vec<Event>,
    receipt: oneshot::Sender<Result<(), Arc<Error>>>,
    _kept: K,
}

impl<K: Send + Sync + 'static> Outbox<K> {
    /// Starts its task, which ends when this is dropped.
    pub fn start(master: Master) -> Self {
        let (sender, letters) = mpsc::channel(LETTERS_MAX);
        tokio::spawn(deliver(master, letters));
        Self(sender)
    }

    /// Returns once the bus has the events.
    ///
    /// # Errors
    /// As for [`Master::fire`].
    ///
    /// # Cancel safety
    /// The events may be sent all the same.
    pub async fn fire(&self, events: Vec<Event>, kept: K) -> Result<(), Arc<Error>> {
        let (receipt, outcome) = oneshot::channel();
        _ = self.0.send(Letter { events, receipt, _kept: kept }).await;
        outcome.await.unwrap_or_else(|_| {
            Err(Error::from(tagbus_core::Error::Ended(tagbus_core::Ended::Shutdown)).into())
        })
    }
}

async fn deliver<K>(mut master: Master, mut letters: mpsc::Receiver<Letter<K>>) {
    let is_light = |letter: &Letter<K>| {
        letter.events.iter().map(Tagged::weight).sum::<usize>() <= SHARING_WEIGHT_MAX
    };
    let mut waiting = Vec::new();
    while letters.recv_many(&mut waiting, LETTERS_MAX).await > 0 {
        // A silence answers for all that wait, so that none waits for each before it to fail.
        let mut silence = None;
        while !waiting.is_empty() {
            let count = waiting.iter().take_while(|letter| is_light(letter)).count().max(1);
            let batch: Vec<_> = waiting.drain(..count).collect();
            let events = Vec::from_iter(batch.iter().flat_map(|it| it.events.iter().cloned()));
            let sent = match silence {
                Some(time) => Err(Error::Silent(time)),
                None => master.fire(&events).await,
            };
            if let Err(Error::Silent(time) | Error::Unconfirmed(time)) = sent {
                silence = Some(time);
            }
            let sent = sent.map_err(Arc::new);
            batch.into_iter().for_each(|letter| _ = letter.receipt.send(sent.clone()));
        }
    }
}
