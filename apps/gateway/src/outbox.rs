//! Publishes clients' events on the master's bus. Those that come together share a connection.

use tagbus_salt::Event;
use tagbus_salt::client::Master;
use tagbus_tokio::Tagged;
use tokio::sync::{mpsc, oneshot};

use crate::buffers::Room;
use crate::refusal::Refusal;

const LETTERS_MAX: usize = 256;

/// A heavier letter goes alone, so that if the bus refuses it, no other fails with it.
const SHARING_WEIGHT_MAX: usize = 64 << 10;

pub(crate) struct Outbox(mpsc::Sender<Letter>);

struct Letter {
    events: Vec<Event>,
    receipt: oneshot::Sender<Result<(), Refusal>>,
    _room: Room,
}

impl Outbox {
    pub(crate) fn start(master: Master) -> Self {
        let (sender, letters) = mpsc::channel(LETTERS_MAX);
        tokio::spawn(deliver(master, letters));
        Self(sender)
    }

    /// Returns once the bus has the events. `room` is held until then.
    pub(crate) async fn publish(&self, events: Vec<Event>, room: Room) -> Result<(), Refusal> {
        let (receipt, outcome) = oneshot::channel();
        _ = self.0.send(Letter { events, receipt, _room: room }).await;
        outcome.await.unwrap_or_else(|_| Err(Refusal::unavailable("the gateway is stopping")))
    }
}

async fn deliver(mut master: Master, mut letters: mpsc::Receiver<Letter>) {
    let is_light = |letter: &Letter| {
        letter.events.iter().map(Tagged::weight).sum::<usize>() <= SHARING_WEIGHT_MAX
    };
    let mut waiting = Vec::new();
    while letters.recv_many(&mut waiting, LETTERS_MAX).await > 0 {
        // One failure answers for all that wait, so that none waits for each before it to fail.
        let mut outcome = Ok(());
        while !waiting.is_empty() {
            let count = waiting.iter().take_while(|letter| is_light(letter)).count().max(1);
            let batch: Vec<_> = waiting.drain(..count).collect();
            let sent = match outcome.clone() {
                Ok(()) => {
                    let events = batch.iter().flat_map(|letter| letter.events.iter().cloned());
                    master.fire(&Vec::from_iter(events)).await.map_err(|error| {
                        use tagbus_salt::client::Error::{Silent, Unconfirmed};
                        if matches!(error, Silent(_) | Unconfirmed(_)) {
                            outcome = Err(Refusal::unavailable("the event bus is not responding"));
                        }
                        Refusal::from(error)
                    })
                }
                failed => failed,
            };
            batch.into_iter().for_each(|letter| _ = letter.receipt.send(sent.clone()));
        }
    }
}
