//! One reader: its subscription, written to its socket.
//!
//! Events stay in the bus's queue until the socket has taken them. The one that the socket has
//! taken only part of is reserved, so a reader holds nothing that the budget does not count.

mod batch;
mod conduct;
#[cfg(target_os = "linux")]
mod unread;
#[cfg(not(target_os = "linux"))]
mod unread {
    pub(super) fn unread_bytes(_: &tokio::net::UnixStream) -> Option<u32> {
        None
    }
}

use std::io;
use std::time::Duration;

use tagbus_tokio::{RecvError, Tagged};
use tokio::io::Interest;
use tokio::net::UnixStream;
use tracing::warn;

use self::batch::Batch;
pub(crate) use self::batch::Dialect;
use self::conduct::{Conduct, set_standing};
use crate::clients::{Connection, Standing};
use crate::{Delivery, Reservation, Subscription};

/// The weight of the events in one write. It is about what an empty socket takes.
const BATCH_WEIGHT: usize = 192 << 10;

/// How often a reader that delays no one is looked at.
const STALLED_TICK: Duration = Duration::from_secs(1);

pub(crate) struct Reader {
    events: Subscription,
    connection: Connection,
    dialect: Dialect,
    /// While it is behind.
    conduct: Option<Conduct>,
    /// What it had lost when it last caught up.
    lost: u64,
}

/// What has left the queue, and is not yet all written.
struct InHand {
    item: Item,
    written: usize,
    reservation: Option<Reservation>,
}

enum Item {
    Event(Delivery),
    Bytes(Vec<u8>),
}

/// What came of one write.
struct Written {
    left: Option<InHand>,
    has_progressed: bool,
    is_full: bool,
}

impl InHand {
    fn new(item: Item) -> Self {
        Self { item, written: 0, reservation: None }
    }
}

impl Reader {
    pub(crate) fn new(connection: Connection, events: Subscription, dialect: Dialect) -> Self {
        set_standing(Standing::Live, &connection, &events);
        Self { events, connection, dialect, conduct: None, lost: 0 }
    }

    pub(crate) async fn run(mut self) {
        // An error here is the reader's going away.
        _ = self.deliver().await;
        let lost = self.events.stats().map_or(0, |stats| stats.lost);
        self.connection.hub.counters.note_lost(lost);
    }

    async fn deliver(&mut self) -> io::Result<()> {
        while let Some(item) = self.next().await {
            let (mut in_hand, mut is_probe) = (Some(InHand::new(item)), false);
            while let Some(unfinished) = in_hand {
                let Written { left, has_progressed, is_full } = self.write(unfinished, is_probe)?;
                in_hand = left;
                if is_full && self.conduct.is_none() {
                    self.conduct = Some(Conduct::begin(&self.connection, &self.events, self.lost));
                }
                let lost = self
                    .conduct
                    .as_mut()
                    .map(|it| it.review(has_progressed, &self.connection, &self.events));
                if self.connection.policy.closes && lost.is_some_and(|lost| lost > 0) {
                    return Ok(());
                } else if is_full {
                    is_probe = !self.wait_for_room().await?;
                }
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    async fn next(&mut self) -> Option<Item> {
        let next = match self.events.try_recv().transpose() {
            Some(next) => next,
            None => {
                if let Some(conduct) = self.conduct.take() {
                    self.lost = conduct.end(&self.connection, &self.events);
                }
                tokio::select! {
                    biased;
                    next = self.events.recv() => next,
                    () = hung_up(&self.connection.socket) => return None,
                }
            }
        };
        match next {
            Ok(delivery) => Some(Item::Event(delivery)),
            Err(RecvError::Gap(gap)) => Some(Item::Bytes(self.dialect.spell_gap(gap))),
            Err(RecvError::Ended(_)) => None,
        }
    }

    /// Writes `first` and, unless this is only a probe, the events behind it.
    fn write(&mut self, mut first: InHand, is_probe: bool) -> io::Result<Written> {
        let Connection { socket, scope, client, .. } = &self.connection;
        let mut queued = Vec::new();
        let peeked = self.events.peek_many(&mut queued, if is_probe { 0 } else { BATCH_WEIGHT });
        let mut batch = Batch::with_capacity(queued.len() + 1);
        match &first.item {
            Item::Event(delivery) => batch.push_event(delivery, self.dialect),
            Item::Bytes(bytes) => batch.push_bytes(bytes),
        }
        queued.iter().for_each(|delivery| batch.push_event(delivery, self.dialect));

        // Before the write, so that word of room that comes after it is not forgotten.
        _ = socket.try_io(Interest::WRITABLE, || Err::<(), _>(io::ErrorKind::WouldBlock.into()));
        let taken = batch.write(first.written, socket)?;
        let (ends, reached) = (batch.into_ends(), first.written + taken);
        let whole = ends.partition_point(|&end| end <= reached);
        let is_full = whole < ends.len();

        let mut left = match whole.checked_sub(1) {
            None => {
                first.written = reached;
                Some(first)
            }
            Some(last) if reached > ends[last] => {
                let item = Item::Event(queued.swap_remove(last));
                Some(InHand { written: reached - ends[last], ..InHand::new(item) })
            }
            Some(_) => None,
        };
        let mut stuck_in = None;
        if let Some(InHand { item: Item::Event(delivery), reservation, .. }) = &mut left {
            // It is still in the store or has just left room there, so only a shutdown refuses.
            *reservation = reservation.take().or_else(|| scope.reserve_for(delivery).ok());
            stuck_in = Some((delivery.position.sequence, delivery.weight()));
        }
        if is_full || self.conduct.is_some() {
            client.status().stuck_in = stuck_in;
        }
        // All that was begun, but for `first`, which had left the queue before.
        peeked.consume((whole + usize::from(left.is_some())).saturating_sub(1));
        Ok(Written { left, has_progressed: taken > 0, is_full })
    }

    /// Returns true if there is room, and false if it is only time to look again.
    async fn wait_for_room(&self) -> io::Result<bool> {
        let Connection { hub, socket, client, policy, .. } = &self.connection;
        let standing = self.conduct.as_ref().map(|conduct| conduct.standing);
        if standing == Some(Standing::Silent) && hub.stopping.is_cancelled() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let tick = if standing == Some(Standing::Live) { policy.tick() } else { STALLED_TICK };
        tokio::select! {
            biased;
            () = client.eviction.notified() => {
                warn!(reader = %client.peer, "closing a reader that has stalled inside an event, whose room is needed");
                hub.counters.note_lost(1 + self.events.stats().map_or(0, |it| it.queued as u64));
                Err(io::ErrorKind::TimedOut.into())
            }
            ready = socket.writable() => ready.map(|()| true),
            () = hub.hurrying.cancelled(), if standing == Some(Standing::Live) => Ok(false),
            () = hung_up(socket) => Err(io::ErrorKind::BrokenPipe.into()),
            () = tokio::time::sleep(tick) => Ok(false),
        }
    }
}

/// Readers have nothing to say, so whatever one sends is dropped.
async fn hung_up(socket: &UnixStream) {
    while socket.readable().await.is_ok() {
        match socket.try_read(&mut [0; 1024]) {
            Ok(1..) => tokio::task::coop::consume_budget().await,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            _ => return,
        }
    }
}
