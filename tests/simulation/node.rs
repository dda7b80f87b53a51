//! One bus from its boot until it is switched off, with its tenants and its end of the link.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use fastrand::Rng;
use tagbus_core::adapter::Drive;
use tagbus_core::link::{Notice, Options};
use tagbus_core::{
    Bus, CallError, Caller, Ended, Error, Filter, Host, Instant, OccupantKind, Overflow, Pool,
    Queue, Scope, Server, Subscription, Tagged,
};

use crate::calls::ENDPOINTS;
use crate::end::{WINDOW, wants_of};
use crate::gather::Gathering;
use crate::heap::excused;
use crate::ledger::Ledger;
use crate::machine::{Boot, On, Task, is_even};
use crate::message::{ASKS, Message, PATTERNS, TAGS};
use crate::tenant::{Grid, Interest, Progress, Role, Tenant};

pub const TENANTS: usize = 10;
pub const CALLERS: usize = 5;
const ASKS_MAX: usize = 4;

struct Call {
    future: Pin<Box<dyn Future<Output = Result<u32, CallError<u32>>>>>,
    number: u32,
    deadline: Instant,
}

struct Seat<T> {
    task: Task,
    taken_by: Option<T>,
}

pub struct Node<S: Boot> {
    bus: &'static Bus<On<S>>,
    side: usize,
    boot: u64,
    /// The latest time that its clock has shown.
    now: Instant,
    has_stopped: bool,
    driver: (Task, Instant),
    scopes: [Scope<On<S>>; 2],
    tenants: [Seat<Tenant<On<S>>>; TENANTS],
    callers: [Seat<Call>; CALLERS],
    server: Option<Server<On<S>, u32, u32>>,
    in_hand: VecDeque<(u32, Caller<On<S>, u32>)>,
    /// Requests by tag that it may yet answer.
    asks: VecDeque<Message>,
    link: Task,
    /// Shows what the link has published, after the sequence number `witnessed`.
    witness: Subscription<On<S>>,
    witnessed: u64,
}

impl<S: Boot> Node<S> {
    pub fn boot(bus: &'static Bus<On<S>>, side: usize, ledger: &mut Ledger) -> Self {
        ledger.boots += 1;
        ledger.crossings[1 - side].restart_receiver();
        ledger.crossings[side].restart_sender();
        let is_seeded = side == 0 || ledger.rng.bool();
        bus.host().restart(if is_seeded { ledger.boots } else { 0 }, &mut ledger.rng);

        let has_all_parts = bus.limits().capacity(Pool::Endpoints) > 0;
        let overflow = if has_all_parts { Overflow::Hold } else { Overflow::DropOldest };
        let witness =
            bus.subscribe(wants_of(side), Queue::new(WINDOW + 1).overflow(overflow)).unwrap();
        let options = (Options::DEFAULT.heartbeat(Duration::from_millis(ledger.rng.u64(20..100))))
            .queue(Queue::new(if has_all_parts { ledger.rng.usize(2..30) } else { 3 }));
        ledger.end(side).start(options);
        let serve = || bus.serve_in(ENDPOINTS[side], &bus.host().slots[side]).unwrap();
        Self {
            bus,
            side,
            boot: ledger.boots,
            now: bus.now(),
            has_stopped: false,
            driver: (Task::new(), Instant::ZERO),
            scopes: [(); 2].map(|()| bus.scope("tenants").unwrap()),
            tenants: [(); TENANTS].map(|()| Seat { task: Task::new(), taken_by: None }),
            callers: [(); CALLERS].map(|()| Seat { task: Task::new(), taken_by: None }),
            server: has_all_parts.then(serve),
            in_hand: VecDeque::with_capacity(CALLERS),
            asks: VecDeque::with_capacity(ASKS_MAX),
            link: Task::new(),
            witness,
            witnessed: 0,
        }
    }

    /// Drops all that it has, which must leave nothing on the bus.
    pub fn switch_off(self, ledger: &mut Ledger) -> &'static Bus<On<S>> {
        let bus = self.bus;
        ledger.end(self.side).stop();
        drop(self);
        for &pool in Pool::ALL {
            assert_eq!(bus.gauge(pool).used, 0, "{pool}");
        }
        bus
    }

    pub fn serves_calls(&self) -> bool {
        self.server.is_some()
    }

    pub fn has_stopped(&self) -> bool {
        self.has_stopped
    }

    fn tenants(&mut self) -> impl Iterator<Item = &mut Tenant<On<S>>> {
        self.tenants.iter_mut().flat_map(|seat| &mut seat.taken_by)
    }

    /// Runs the driver only when the bus has asked for it.
    pub fn drive(&mut self) {
        let (task, alarm) = &mut self.driver;
        while task.take_wake_up() || *alarm <= self.bus.host().now() {
            *alarm = match self.bus.drive(&task.waker) {
                Drive::Again => Instant::ZERO,
                Drive::Sleep(until) => until,
                Drive::Stop => Instant::NEVER,
            };
        }
    }

    pub fn pass(&mut self, ticks: u64) {
        let now = self.bus.host().now().plus(ticks);
        self.bus.host().clock.set(now);
        self.now = self.now.max(now);
        self.drive();
        self.tenants().for_each(|tenant| tenant.pass(now));
    }

    pub fn set_clock_back(&mut self, ticks: u64) {
        let seen = self.bus.now();
        assert!(seen == self.now || self.has_stopped);
        self.bus.host().clock.set(Instant::from_ticks(seen.ticks().saturating_sub(ticks)));
    }

    pub fn shut_down(&mut self) {
        self.bus.shutdown();
        self.has_stopped = true;
        self.tenants().for_each(|tenant| tenant.end(Ended::Shutdown));
    }

    /// The tenants keep their handles, and the slots of those go to others.
    pub fn close_scope(&mut self, scope: usize) {
        if !self.has_stopped {
            self.scopes[scope].close();
            self.scopes[scope] = self.bus.scope("tenants").unwrap();
            self.tenants()
                .filter(|it| it.scope == Some(scope))
                .for_each(|it| it.end(Ended::Closed));
        }
    }

    fn check_refusal(&self, error: Error) {
        match error {
            Error::Ended(Ended::Shutdown) => assert!(self.has_stopped),
            Error::Full { .. } | Error::Held => {}
            _ => panic!("refused for no cause: {error}"),
        }
    }

    fn message(&self, tag: Option<&str>, body: &[u8], ledger: &mut Ledger) -> Message {
        ledger.messages += 1;
        let any = TAGS[self.side][ledger.rng.usize(..TAGS[0].len())];
        Message::new(tag.unwrap_or(any), ledger.messages, body)
    }

    pub fn publish(&mut self, ledger: &mut Ledger) {
        let body = &[0; 30][..ledger.rng.usize(..30)];
        self.offer(self.message(None, body, ledger), ledger);
    }

    pub fn answer_by_tag(&mut self, ledger: &mut Ledger) {
        let Some(ask) = self.asks.pop_front() else { return };
        let tag = str::from_utf8(ask.body()).unwrap();
        self.offer(self.message(Some(tag), &ask.id().to_le_bytes(), ledger), ledger);
    }

    fn offer(&mut self, message: Message, ledger: &mut Ledger) {
        match self.bus.publish(message.clone()) {
            Ok(_) => self.note_own(&message, ledger),
            Err(refused) => self.check_refusal(refused.error),
        }
    }

    fn note_own(&mut self, message: &Message, ledger: &mut Ledger) {
        assert!(!self.has_stopped);
        ledger.crossings[self.side].depart(message.id(), self.boot);
        self.witnessed = self.bus.position().sequence;
        self.note(message);
        // The witness hears replies from this side too.
        self.read_witness(ledger);
    }

    fn note(&mut self, message: &Message) {
        let now = self.now;
        self.tenants().for_each(|tenant| tenant.hear(message, now));
        if ASKS.contains(&message.tag()) && self.asks.len() < ASKS_MAX {
            self.asks.push_back(message.clone());
        }
    }

    fn read_witness(&mut self, ledger: &mut Ledger) {
        while let Ok(Some(arrival)) = self.witness.try_recv() {
            if arrival.position.sequence > self.witnessed {
                self.witnessed += 1;
                ledger.crossings[1 - self.side].arrive(arrival.id());
                self.note(&arrival);
            }
        }
        assert_eq!(self.witnessed, self.bus.position().sequence);
    }

    /// Polls the link until it is silent or its wire is full. Unless `has_input`, it has to have been woken.
    pub fn run_link(&mut self, has_input: bool, ledger: &mut Ledger) {
        let (mut link, waker) = (ledger.ends[self.side].take().unwrap(), self.link.waker.clone());
        let mut is_due =
            self.link.take_wake_up() | link.write(&mut ledger.wires[self.side]) | has_input;
        while is_due {
            let ended = link.poll(&mut Context::from_waker(&waker), &mut |notice| {
                if let Notice::Gap(gap) = notice {
                    self.read_witness(ledger);
                    ledger.crossings[1 - self.side].report(gap);
                }
                ledger.crossings[self.side].tell_sender(notice);
            });
            self.read_witness(ledger);
            if let Poll::Ready(reason) = ended {
                assert!(reason == Ended::Shutdown && self.has_stopped, "{reason}");
                link.stop();
            }
            is_due = link.write(&mut ledger.wires[self.side]);
        }
        ledger.ends[self.side] = Some(link);
    }

    pub fn receive(&mut self, bytes: &[u8], ledger: &mut Ledger) {
        if !bytes.is_empty() {
            ledger.end(self.side).read(bytes);
            self.run_link(true, ledger);
        }
    }

    pub fn cut(&mut self, ledger: &mut Ledger) {
        ledger.end(self.side).cut();
        self.run_link(true, ledger);
    }

    fn deadline(&self, rng: &mut Rng) -> Instant {
        match rng.u8(..8) {
            0 => self.now,
            1 | 2 => Instant::NEVER,
            _ => self.now.plus(rng.u64(1..400)),
        }
    }

    pub fn evict(&mut self, seat: usize) {
        self.tenants[seat].taken_by = None;
    }

    /// Polls the seat's tenant, or gives it one.
    pub fn tend(&mut self, seat: usize, ledger: &mut Ledger) {
        let Seat { task, taken_by: Some(tenant) } = &mut self.tenants[seat] else {
            return self.admit(seat, ledger);
        };
        // A group's members share a task here, so a wake-up for one would count for all.
        if let Role::Group(..) = tenant.role {
            task.waker.wake_by_ref();
        }
        match task.poll(|cx| tenant.poll(cx, self.now, ledger.rng.usize(..3))) {
            Poll::Pending | Poll::Ready(Progress::More) => {}
            Poll::Ready(Progress::Over) => self.evict(seat),
            Poll::Ready(Progress::Published(message)) => {
                self.evict(seat);
                self.note_own(&message, ledger);
            }
        }
    }

    fn admit(&mut self, seat: usize, ledger: &mut Ledger) {
        let (scope, mut deadline) = (ledger.rng.usize(..2), self.deadline(&mut ledger.rng));
        let role = match self.start(&self.scopes[scope], &mut deadline, ledger) {
            Ok(role) => role,
            Err(error) => return self.check_refusal(error),
        };
        let ended = self.has_stopped.then_some(Ended::Shutdown);
        assert!(ended.is_none() || matches!(role, Role::Sender(..)), "it has started too late");
        if let Role::Request(_, request) = &role {
            self.note_own(request, ledger);
        }
        let unread = excused(|| VecDeque::with_capacity(1024));
        let mut tenant = Tenant { role, scope: Some(scope), deadline, ended, unread };
        tenant.pass(self.now);
        self.tenants[seat].task.waker.wake_by_ref();
        self.tenants[seat].taken_by = Some(tenant);
    }

    fn start(
        &self,
        scope: &Scope<On<S>>,
        deadline: &mut Instant,
        ledger: &mut Ledger,
    ) -> Result<Role<On<S>>, Error> {
        let rng = &mut ledger.rng;
        let pattern = PATTERNS[rng.usize(..PATTERNS.len())];
        let holds = rng.u8(..6) == 0;
        let interest = Interest { pattern, is_filtered: !holds && rng.bool(), may_lose: !holds };
        // A flat bus cannot hold publishers, so its store has to have room for the witness.
        let queue = Queue::new(rng.usize(1..if self.serves_calls() { 12 } else { 4 }));
        let lossy = if rng.bool() { Overflow::DropOldest } else { Overflow::DropNewest };
        let queue = queue.overflow(if holds { Overflow::Hold } else { lossy });
        let filter = Filter::from_fn(is_even);
        let subscribe = |deadline| {
            let reader = match interest.is_filtered {
                true => scope.subscribe_where(pattern, &filter, queue),
                false => scope.subscribe(pattern, queue),
            };
            reader.inspect(|reader| assert!(reader.set_deadline(deadline)))
        };
        Ok(match rng.u8(..12) {
            0 => Role::Timer(scope.timer(*deadline)?),
            1 => {
                let period = rng.u64(1..100);
                *deadline = Instant::NEVER;
                let timer = scope.every(Duration::from_millis(period))?;
                Role::Periodic(timer, Grid { next: self.now.plus(period), period })
            }
            2 | 3 if interest.is_filtered => {
                Role::Wait(scope.wait_where(pattern, &filter, *deadline)?, interest)
            }
            2 | 3 => Role::Wait(scope.wait(pattern, *deadline)?, interest),
            4 | 5 => Role::Reader(subscribe(*deadline)?, interest),
            6 => {
                let first = subscribe(*deadline)?.into_worker()?;
                Role::Group([first.try_clone()?, first.try_clone()?, first], interest)
            }
            7 | 8 => Role::Gather(Gathering::start(scope, (*deadline, self.now), queue, rng)?),
            9 => {
                let mut request = None;
                let reply = scope.request(*deadline, |tag| {
                    request
                        .insert(self.message(Some(ASKS[self.side]), tag.as_bytes(), ledger))
                        .clone()
                })?;
                Role::Request(reply, request.unwrap())
            }
            _ => {
                let message = self.message(None, &[], ledger);
                Role::Sender(scope.send(message.clone()).deadline(*deadline), message)
            }
        })
    }

    /// Polls the seat's call, or starts one to the server on `side`.
    pub fn call(&mut self, seat: usize, side: usize, ledger: &mut Ledger) {
        let is_new = self.callers[seat].taken_by.is_none();
        if is_new {
            let (number, deadline) = (ledger.calls.start(), self.deadline(&mut ledger.rng));
            let call = self.bus.call(ENDPOINTS[side], number, deadline);
            self.callers[seat].task.waker.wake_by_ref();
            self.callers[seat].taken_by =
                Some(Call { future: excused(|| Box::pin(call)), number, deadline });
        }
        let Seat { task, taken_by: Some(call) } = &mut self.callers[seat] else { return };
        let Poll::Ready(outcome) = task.poll(|cx| call.future.as_mut().poll(cx)) else {
            // A deadline that has passed already is the driver's to notice.
            return assert!((is_new || self.now < call.deadline) && !self.has_stopped);
        };
        ledger.calls.finish(call.number, outcome, (call.deadline, self.now), self.has_stopped);
        self.hang_up(seat);
    }

    pub fn hang_up(&mut self, seat: usize) {
        self.callers[seat].taken_by = None;
    }

    pub fn take_call(&mut self, ledger: &mut Ledger) {
        let server = self.server.as_mut().filter(|_| self.in_hand.len() < CALLERS);
        if let Some(Ok(Some(call))) = server.map(Server::try_next) {
            ledger.calls.take(call.0);
            self.in_hand.push_back(call);
        }
    }

    pub fn finish_call(&mut self, replies: bool, ledger: &mut Ledger) {
        if let (Some((number, caller)), true) = (self.in_hand.pop_front(), replies) {
            caller.reply(ledger.calls.answer(number));
        }
    }

    /// Checks every link inside the router, and its report against the gauges and the tenants.
    pub fn audit(&mut self) {
        excused(|| self.bus.host().lock(|state| state.audit()));
        let (mut found, mut unread) = ([0; 4], [0; 2]);
        self.bus.for_each_occupant(|occupant| match occupant.kind {
            OccupantKind::Scope => found[0] += 1,
            OccupantKind::Wait { .. } => found[1] += 1,
            OccupantKind::Subscription(stats) => {
                found[2] += 1;
                let scope = self.scopes.iter().position(|it| it.id() == occupant.scope);
                scope.into_iter().for_each(|scope| unread[scope] += 1 + stats.queued);
            }
            _ => found[3] += 1,
        });
        let pools = [Pool::Scopes, Pool::Waits, Pool::Subscriptions, Pool::Timers];
        assert_eq!(found, pools.map(|pool| self.bus.gauge(pool).used));
        for tenant in self.tenants() {
            let Some(scope) = tenant.scope else { continue };
            let stats = match &tenant.role {
                Role::Reader(reader, _) => reader.stats(),
                Role::Group([worker, ..], _) => worker.stats(),
                _ => continue,
            };
            assert!(stats.unwrap().queued <= tenant.unread.len());
            let left = unread[scope].checked_sub(1 + stats.unwrap().queued);
            unread[scope] = left.expect("the report leaves out a reader, or some of its backlog");
        }
    }
}
