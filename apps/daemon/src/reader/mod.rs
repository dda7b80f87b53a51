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
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tagbus_tokio::{Priority, RecvError, Tagged};
use tokio::io::Interest;
use tokio::net::UnixStream;
use tracing::{info, warn};

use self::batch::Batch;
pub(crate) use self::batch::Dialect;
use self::conduct::{Conduct, Pace};
use self::unread::unread_bytes;
use crate::bus::{Delivery, Reservation, Subscription};
use crate::clients::{Connection, Role, Standing, Status};
use crate::holds::clock::{Cause, HoldClock};
use crate::tasks::Tasks;

/// The weight of the events in one write. It is about what an empty socket takes.
const BATCH_WEIGHT: usize = 192 << 10;

/// How often a reader that delays no one is looked at.
const STALLED_TICK: Duration = Duration::from_secs(1);

pub(crate) struct Reader {
    events: Subscription,
    connection: Connection,
    dialect: Dialect,
    clock: Arc<HoldClock>,
    tasks: Arc<Tasks>,
    /// From when its socket first fills, since what an empty one takes has not been read.
    pace: Option<Pace>,
    /// While it is behind.
    conduct: Option<Conduct>,
    /// While it is behind and reading.
    catching_up: Option<Arc<()>>,
    /// The log has said that it is losing events.
    is_named: bool,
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
    taken: usize,
    is_full: bool,
}

impl InHand {
    fn new(item: Item) -> Self {
        Self { item, written: 0, reservation: None }
    }
}

impl Reader {
    pub(crate) fn new(
        connection: Connection,
        events: Subscription,
        dialect: Dialect,
        clock: Arc<HoldClock>,
        tasks: Arc<Tasks>,
    ) -> Self {
        connection.client.status().role = Role::Reader;
        let (pace, conduct, catching_up, is_named, lost) = Default::default();
        let reader = Self {
            events,
            connection,
            dialect,
            clock,
            tasks,
            pace,
            conduct,
            catching_up,
            is_named,
            lost,
        };
        reader.set_priority(Standing::Live);
        reader
    }

    pub(crate) async fn run(mut self) {
        // An error here is the reader's going away.
        _ = self.deliver().await;
        self.connection.clients.lost.fetch_add(self.lost_in_all(), Relaxed);
    }

    fn lost_in_all(&self) -> u64 {
        self.events.stats().map_or(0, |stats| stats.lost)
    }

    fn set_priority(&self, standing: Standing) {
        // It fails only once the subscription has ended.
        _ = self.events.set_priority(match standing {
            Standing::Live if self.connection.client.policy.hold.is_zero() => Priority::Normal,
            Standing::Live => Priority::Protected,
            Standing::Silent | Standing::TooSlow => Priority::Expendable,
        });
    }

    /// Judges it while it is behind. Returns whether it has ever lost events.
    fn review(&mut self, taken: usize, is_full: bool) -> bool {
        let Connection { client, socket, .. } = &self.connection;
        match &mut self.pace {
            Some(pace) => pace.note(&mut client.status(), taken, Instant::now()),
            None => self.pace = is_full.then(Pace::default),
        }
        if self.conduct.is_none() && !is_full {
            return false;
        }
        let (held, now) = (self.clock.total(Cause::Store), Instant::now());

        let conduct = self.conduct.get_or_insert_with(|| {
            _ = self.events.set_bytes(client.policy.backlog);
            Conduct::begin(client.policy, held, now)
        });
        let held = if self.tasks.hurrying.is_cancelled() { Duration::MAX } else { held };
        let (before, lost) =
            (client.status().standing, self.events.stats().map_or(0, |it| it.lost));
        conduct.review(&mut client.status(), taken, held, now, || unread_bytes(socket));
        let standing = client.status().standing;
        if standing != before {
            self.set_priority(standing);
        }
        self.catching_up = (standing == Standing::Live).then(|| self.clock.readers_behind.clone());
        if lost > self.lost && !std::mem::replace(&mut self.is_named, true) {
            let reason = match standing {
                Standing::Silent => "it has stopped reading",
                Standing::TooSlow => "it may hold writers back no longer",
                Standing::Live => "it has fallen too far behind",
            };
            warn!(reader = %client.peer, "a reader is losing events: {reason}");
        }
        lost > 0
    }

    fn note_caught_up(&mut self) {
        let (client, lost) = (&self.connection.client, self.lost_in_all());
        _ = self.events.set_bytes(usize::MAX);
        client.status().is_overdrawn = false;
        if std::mem::take(&mut client.status().standing) != Standing::Live {
            self.set_priority(Standing::Live);
        }
        if lost > self.lost {
            info!(reader = %client.peer, lost = lost - self.lost, "a reader has caught up");
        }
        (self.catching_up, self.is_named, self.lost) = (None, false, lost);
    }

    async fn deliver(&mut self) -> io::Result<()> {
        while let Some(item) = self.next().await {
            let (mut in_hand, mut is_probe) = (Some(InHand::new(item)), false);
            while let Some(unfinished) = in_hand {
                let Written { left, taken, is_full } = self.write(unfinished, is_probe)?;
                in_hand = left;
                if self.review(taken, is_full) && self.connection.client.policy.closes {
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
                if self.conduct.take().is_some() {
                    self.note_caught_up();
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
        Ok(Written { left, taken, is_full })
    }

    /// Returns true if there is room, and false if it is only time to look again.
    async fn wait_for_room(&self) -> io::Result<bool> {
        let Connection { clients, socket, client, .. } = &self.connection;
        let Status { standing, is_evicted, .. } = *client.status();
        if is_evicted {
            warn!(reader = %client.peer, "closing a reader that has stalled inside an event, whose room is needed");
            clients
                .lost
                .fetch_add(1 + self.events.stats().map_or(0, |it| it.queued as u64), Relaxed);
        }
        if is_evicted || standing == Standing::Silent && self.tasks.stopping.is_cancelled() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let tick = if standing == Standing::Live { client.policy.tick() } else { STALLED_TICK };
        tokio::select! {
            biased;
            () = client.nudge.notified() => Ok(false),
            ready = socket.writable() => ready.map(|()| true),
            () = self.tasks.hurrying.cancelled(), if standing == Standing::Live => Ok(false),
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
