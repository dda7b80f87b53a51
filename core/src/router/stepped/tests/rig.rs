//! A router with one scope, whose steps a test takes and counts.

use std::vec::Vec;

use crate::arena::{Budget, Heap, Id};
use crate::pattern::Pattern;
use crate::router::deferred::Deferred;
use crate::router::front::Router;
use crate::router::goal::{Aim, Goal};
use crate::router::key::{ScopeId, SubscriptionKey};
use crate::router::received::Received;
use crate::router::stepped::state::Stepped;
use crate::types::{Instant, Limits, Queue, Quota};

pub type Tag = &'static str;

pub struct Rig {
    pub router: Router<Tag, Heap>,
    pub scope: ScopeId,
}

impl Rig {
    pub fn new(limits: Limits) -> Self {
        let mut router = Router::with_limits(limits).unwrap();
        let scope = router.open_scope(None, "test".into(), Quota::UNLIMITED, Instant::NEVER);
        let mut rig = Self { scope: scope.unwrap(), router };
        // Until its first step, a router does not know that no deadline is due.
        rig.settle();
        rig
    }

    /// With `count` readers of `x` that share a log, and are in step with it.
    pub fn with_log(limits: Limits, count: usize) -> (Self, Vec<SubscriptionKey>) {
        let mut rig = Self::new(limits);
        let readers = Vec::from_iter((0..count).map(|_| rig.subscribe("x", Queue::new(100))));
        rig.publish("x");
        readers.iter().for_each(|&reader| rig.take(reader));
        (rig, readers)
    }

    pub fn engine(&mut self) -> &mut Stepped<Tag, Heap> {
        self.router.known_stepped()
    }

    pub fn open(&mut self, quota: Quota) -> ScopeId {
        self.router.open_scope(None, "inner".into(), quota, Instant::NEVER).unwrap()
    }

    pub fn subscribe(&mut self, glob: &str, queue: Queue) -> SubscriptionKey {
        self.router.subscribe(self.scope, Pattern::glob(glob), None, queue, Instant::NEVER).unwrap()
    }

    pub fn accept(&mut self, tag: Tag) -> Id {
        self.router.publish(tag, &mut Deferred::new()).unwrap();
        self.engine().store.current().unwrap()
    }

    /// Returns the number of steps.
    pub fn publish(&mut self, tag: Tag) -> usize {
        self.accept(tag);
        self.settle()
    }

    /// Takes only the steps that a publisher would, and returns their number.
    pub fn deliver(&mut self, tag: Tag) -> usize {
        self.accept(tag);
        let goal =
            Goal { aim: Aim::Delivered(self.router.position().sequence), ..self.engine().goal() };
        let mut step = |_: &usize| {
            self.engine().step_towards(goal, &mut Deferred::new());
            self.engine().has_reached(goal)
        };
        (1..).find(&mut step).unwrap()
    }

    pub fn settle(&mut self) -> usize {
        (1..).find(|_| !self.router.step(&mut Deferred::new())).unwrap()
    }

    /// Frees the scopes that are closed, and does no other work.
    pub fn tear_down(&mut self) {
        while let Some(id) = self.engine().closing.get() {
            self.engine().tear_down_one(id, &mut Deferred::new());
        }
    }

    pub fn publish_directly(&mut self, tag: Tag) -> Option<bool> {
        let budget = &mut Budget::new(self.router.limits().step_budget);
        self.engine().publish_directly(&mut Some(tag), &mut Deferred::new(), budget)
    }

    pub fn take(&mut self, reader: SubscriptionKey) {
        assert!(matches!(self.router.recv(reader), Received::Event(_)));
    }

    pub fn in_step(&mut self, readers: &[SubscriptionKey]) -> usize {
        let engine = self.engine();
        let queues = readers.iter().map(|&key| engine.find_subscription(key).unwrap().2);
        queues.filter(|&queue| engine.queues.is_in_step(queue)).count()
    }
}
