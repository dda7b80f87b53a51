//! The messages that have left the backlog, and that the stream is not yet known to have.

use std::collections::{BTreeSet, VecDeque};

use async_nats::Client;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::message::Message;
use crate::bridge::jetstream::{Failure, Stored};
use crate::bridge::shared::WINDOW_MESSAGES_MAX;
use crate::wire::Head;

const LOOKUPS_AT_ONCE: usize = 16;

/// How far back the stream is searched, if others have written to it.
const SEARCHED_MAX: usize = 4 * WINDOW_MESSAGES_MAX;

pub(super) struct Window {
    messages: VecDeque<Message>,
    /// The slot that the first of them is to follow.
    last_slot: u64,
    events: usize,
    weight: usize,
    weight_max: usize,
}

/// What became of the window's events.
#[derive(Default)]
pub(super) struct Found {
    pub(super) stored: u64,
    /// Another writer's message has taken their slot, and later ones are stored.
    pub(super) displaced: u64,
    pub(super) has_strangers: bool,
}

impl Window {
    pub(super) fn new(weight_max: usize) -> Self {
        Self { messages: VecDeque::new(), last_slot: 0, events: 0, weight: 0, weight_max }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// For one more event, of any size.
    pub(super) fn has_room(&self) -> bool {
        self.weight < self.weight_max && self.messages.len() < WINDOW_MESSAGES_MAX
    }

    /// Its events, and their weight.
    pub(super) fn load(&self) -> (usize, usize) {
        (self.events, self.weight)
    }

    pub(super) fn last_slot(&self) -> u64 {
        self.last_slot
    }

    /// A message that may be sent, and the slot that it is to follow.
    pub(super) fn get(&self, place: usize) -> Option<(&Message, u64)> {
        let message = self.messages.get(place).filter(|_| place < WINDOW_MESSAGES_MAX)?;
        Some((message, self.last_slot + place as u64))
    }

    pub(super) fn push(&mut self, message: Message) {
        self.events += usize::from(message.is_last());
        self.weight += message.weight();
        self.messages.push_back(message);
    }

    fn pop(&mut self) -> Option<Message> {
        let message = self.messages.pop_front()?;
        self.events -= usize::from(message.is_last());
        self.weight -= message.weight();
        Some(message)
    }

    /// Lets the first message go, if `slot` is its own. Returns whether it ended an event.
    pub(super) fn confirm(&mut self, slot: u64) -> Option<bool> {
        let message = (slot == self.last_slot + 1).then(|| self.pop())??;
        self.last_slot = slot;
        Some(message.is_last())
    }

    /// Returns how many events that has cost.
    pub(super) fn drop_longer_than(&mut self, len_max: usize) -> u64 {
        let too_long = self.messages.iter().filter(|message| message.len() > len_max);
        let numbers = BTreeSet::from_iter(too_long.map(|message| message.head.mark.number));
        for _ in 0..self.messages.len() {
            let kept = self.pop().filter(|message| !numbers.contains(&message.head.mark.number));
            kept.into_iter().for_each(|message| self.push(message));
        }
        numbers.len() as u64
    }

    /// Lets go of what the stream has, which ends at `last_slot`. It reads the stream backwards, so
    /// it relies on no window of the server's, however long the outage was.
    pub(super) async fn recover(
        &mut self,
        client: &Client,
        name: &str,
        last_slot: u64,
    ) -> Result<Found, Failure> {
        let (mut found, mut stored) = (Found::default(), BTreeSet::new());
        if let Some(first) = self.messages.front().map(|message| &message.head) {
            // A stream that is shorter has been replaced, or its leader has yet to catch up.
            let known = Some(self.last_slot).filter(|&known| known <= last_slot);
            let slots = (known.unwrap_or(0) + 1..=last_slot).rev().take(SEARCHED_MAX);
            let look_up = |slot| async move {
                Ok((slot, Stored::at(client, name, slot).await?.map(|message| message.head())))
            };
            let mut heads = stream::iter(slots).map(look_up).buffered(LOOKUPS_AT_ONCE);
            while let Some((slot, head)) = heads.try_next().await? {
                match head.map(|head| head.filter(|it| it.mark.epoch == first.mark.epoch)) {
                    Some(Some(head)) if key(&head) < key(first) => break,
                    Some(Some(head)) => _ = stored.insert(key(&head)),
                    Some(None) => found.has_strangers = true,
                    // The stream has let go of it since, and of all before it.
                    None => {
                        let gone = known.map_or(0, |known| slot - known) as usize;
                        stored.extend(self.messages.iter().take(gone).map(|it| key(&it.head)));
                        break;
                    }
                }
            }
        }

        let mut displaced = BTreeSet::new();
        while self.messages.front().is_some_and(|it| Some(&key(&it.head)) <= stored.last())
            && let Some(message) = self.pop()
        {
            let number = message.head.mark.number;
            if !stored.contains(&key(&message.head)) {
                displaced.insert(number);
            }
            found.stored += u64::from(message.is_last() && !displaced.contains(&number));
        }
        self.last_slot = last_slot;
        Ok(Found { displaced: displaced.len() as u64, ..found })
    }
}

/// A message's place among those of its epoch.
fn key(head: &Head) -> (u64, usize) {
    (head.mark.number, head.part.map_or(0, |part| part.offset))
}
