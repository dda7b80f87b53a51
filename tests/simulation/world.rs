//! Picks the operations of one seed, and at the end sees that the two buses recover.

use fastrand::Rng;
use tagbus_core::Bus;

use crate::calls::Calls;
use crate::crossing::Crossing;
use crate::end::end_on;
use crate::heap::{allocations, excused};
use crate::ledger::Ledger;
use crate::machine::{Boot, On};
use crate::message::{ALIVE, HAS_RUN_UNDER_LOCK, PATTERNS};
use crate::node::{CALLERS, Node, TENANTS};
use crate::wire::Wire;

pub const OPERATIONS_PER_WORLD: u64 = 10_000;

/// What the worlds have done, which shows that there was something to check.
#[derive(Debug, Default)]
pub struct Totals {
    operations: u64,
    boots: u64,
    events_that_crossed: u64,
    events_counted_as_lost: u64,
    calls_answered: u64,
}

pub struct World<A: Boot, B: Boot> {
    a: Node<A>,
    b: Node<B>,
    ledger: Ledger,
}

impl<A: Boot, B: Boot> World<A, B> {
    pub fn new((a, b): (&'static Bus<On<A>>, &'static Bus<On<B>>), seed: u64) -> Self {
        let room = OPERATIONS_PER_WORLD as usize;
        let mut ledger = Ledger {
            rng: Rng::with_seed(seed),
            ends: [Some(end_on(a, 0)), Some(end_on(b, 1))],
            crossings: [(); 2].map(|()| Crossing::with_capacity(room)),
            wires: [(); 2].map(|()| Wire::new()),
            calls: Calls::with_capacity(room),
            messages: 0,
            boots: 0,
        };
        std::sync::LazyLock::force(&PATTERNS);
        Self { a: Node::boot(a, 0, &mut ledger), b: Node::boot(b, 1, &mut ledger), ledger }
    }

    pub fn run(mut self, totals: &mut Totals) {
        let before = allocations();
        // In some worlds restarts come so thick that they meet each other's handshakes.
        let restart_odds = self.ledger.rng.choice([100, 1000, 5000]).unwrap();
        for _ in 0..OPERATIONS_PER_WORLD {
            if self.ledger.rng.u32(..restart_odds) == 0 {
                let side = self.ledger.rng.usize(..2);
                self = self.restart(side);
            } else {
                self.operate();
            }
        }
        self = self.recover();
        assert_eq!(allocations(), before);
        self.a.switch_off(&mut self.ledger);
        self.b.switch_off(&mut self.ledger);
        assert_eq!((ALIVE.get(), HAS_RUN_UNDER_LOCK.get()), (0, false));

        totals.operations += OPERATIONS_PER_WORLD;
        totals.boots += self.ledger.boots;
        totals.calls_answered += self.ledger.calls.answered;
        for crossing in &self.ledger.crossings {
            totals.events_that_crossed += crossing.arrived;
            totals.events_counted_as_lost += crossing.counted_as_lost;
        }
    }

    /// What is on the wires stays there, for the next boot to find.
    fn restart(mut self, side: usize) -> Self {
        if side == 0 {
            let bus = self.a.switch_off(&mut self.ledger);
            self.a = excused(|| Node::boot(bus, 0, &mut self.ledger));
        } else {
            let bus = self.b.switch_off(&mut self.ledger);
            self.b = excused(|| Node::boot(bus, 1, &mut self.ledger));
        }
        self
    }

    fn operate(&mut self) {
        let Self { a, b, ledger } = self;
        match ledger.rng.u32(..1000) {
            0 => {
                ledger.wires.iter_mut().for_each(Wire::clear);
                a.cut(ledger);
                b.cut(ledger);
            }
            1..4 => {
                let odds = ledger.rng.choice([0, 0, 0, 50, 10, 3, 1]).unwrap();
                ledger.wires[ledger.rng.usize(..2)].fault_odds = odds;
            }
            4..60 => {
                let ticks = ledger.rng.u64(..10);
                a.pass(ticks);
                b.pass(ticks);
            }
            choice if choice % 2 == 0 => operate_on(a, 0, ledger),
            _ => operate_on(b, 1, ledger),
        }
    }

    /// With a clean wire and nobody in the way, events and calls have to cross again.
    fn recover(mut self) -> Self {
        if self.a.has_stopped() {
            self = self.restart(0);
        }
        if self.b.has_stopped() {
            self = self.restart(1);
        }
        self.ledger.wires.iter_mut().for_each(|wire| wire.fault_odds = 0);
        (0..TENANTS).for_each(|seat| (self.a.evict(seat), self.b.evict(seat)).0);
        (0..CALLERS).for_each(|seat| (self.a.hang_up(seat), self.b.hang_up(seat)).0);
        // Long enough for a clock that was set back to catch up, and then for several heartbeats.
        (0..60).for_each(|_| self.exchange(30));
        self.a.publish(&mut self.ledger);
        self.b.publish(&mut self.ledger);
        self.exchange(0);
        assert!(self.ledger.crossings.iter().all(Crossing::is_empty), "events do not cross");
        if self.b.serves_calls() {
            let before = self.ledger.calls.answered;
            // One may have a deadline that has passed already.
            for _ in 0..20 {
                self.a.call(0, 1, &mut self.ledger);
                self.exchange(0);
            }
            assert!(self.ledger.calls.answered > before, "calls do not cross");
            self.a.hang_up(0);
        }
        self
    }

    fn exchange(&mut self, ticks: u64) {
        let Self { a, b, ledger } = self;
        a.pass(ticks);
        b.pass(ticks);
        for _ in 0..4 {
            serve_and_receive(a, 0, ledger);
            serve_and_receive(b, 1, ledger);
        }
    }
}

fn serve_and_receive<S: Boot>(node: &mut Node<S>, side: usize, ledger: &mut Ledger) {
    node.take_call(ledger);
    node.finish_call(true, ledger);
    node.run_link(false, ledger);
    receive(node, side, 512, ledger);
}

fn receive<S: Boot>(node: &mut Node<S>, side: usize, len: usize, ledger: &mut Ledger) {
    let mut buffer = [0; 512];
    let bytes = ledger.wires[1 - side].read(&mut buffer[..len], &mut ledger.rng);
    node.receive(bytes, ledger);
}

fn operate_on<S: Boot>(node: &mut Node<S>, side: usize, ledger: &mut Ledger) {
    let rng = &mut ledger.rng;
    let (tenant, caller, either) = (rng.usize(..TENANTS), rng.usize(..CALLERS), rng.usize(..2));
    match rng.u32(..2000) {
        0 if rng.u8(..4) == 0 => node.shut_down(),
        0..3 => {
            let bits = rng.u32(4..50);
            node.pass(rng.u64(..1 << bits));
        }
        3..5 => node.set_clock_back(rng.u64(..500)),
        5..15 => node.close_scope(either),
        15..20 => node.audit(),
        20..70 => node.evict(tenant),
        70..80 => node.hang_up(caller),
        80..130 => node.answer_by_tag(ledger),
        130..430 => node.publish(ledger),
        430..550 => node.call(caller, either, ledger),
        550..630 => node.take_call(ledger),
        630..700 => node.finish_call(rng.u8(..8) > 0, ledger),
        700..850 => node.run_link(false, ledger),
        850..1150 => receive(node, side, ledger.rng.usize(1..300), ledger),
        _ => node.tend(tenant, ledger),
    }
    node.drive();
}
