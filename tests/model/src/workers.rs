//! A work group, and producers that wait for listeners, on a bus whose executor is the script.
//!
//! - Events come out of the group once each and in order, whoever asks and whoever leaves.
//! - As many waiting workers are awake as there are events for them, and the end reaches them all.
//! - A producer sleeps only while what it waits for is not so.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Poll;

use tagbus_core::raw::{Router, Storage};
use tagbus_core::{
    Bus, Ended, Error, Pattern, Pool, RecvError, Scope, Subscription, Worker, inline_storage,
};

use crate::choices::Choices;
use crate::naive::Note;
use crate::scripted::{Scripted, Task};

const MEMBERS_MAX: usize = 5;
const OTHERS_MAX: usize = 4;
const QUEUE_LEN: usize = 6;

inline_storage! {
    struct Roomy {
        scopes: 8, waits: 16, subscriptions: 6, holding_patterns: 1, quotas: 1, events: 40, queue_entries: 40,
        step_budget: 1,
    }
}

struct Member<S: Storage> {
    worker: Rc<RefCell<Worker<Scripted<S>>>>,
    waiting: Option<Task<Result<u64, RecvError>>>,
}

struct Producer {
    tag: &'static str,
    wants_heard: bool,
    task: Task<Result<(), Error>>,
}

struct World<S: Storage> {
    bus: Bus<Scripted<S>>,
    /// The group's.
    scope: Scope<Scripted<S>>,
    members: Vec<Member<S>>,
    unread: VecDeque<u64>,
    ended: Option<Ended>,
    listeners: Vec<(Pattern<'static>, Subscription<Scripted<S>>)>,
    producers: Vec<Producer>,
}

#[cfg_attr(not(feature = "heap"), expect(unused_mut))]
pub fn check(mut choices: Choices<'_>) {
    #[cfg(feature = "heap")]
    if choices.one_in(2) {
        let limits = Roomy::__LIMITS.step_budget(64);
        return run(Scripted::bus(Router::with_limits(limits).unwrap()), choices);
    }
    run(Scripted::bus(Router::<_, Roomy>::new()), choices);
}

fn run<S: Storage + 'static>(bus: Bus<Scripted<S>>, mut choices: Choices<'_>) {
    let (members, unread, listeners, producers) = Default::default();
    let scope = bus.scope("group").unwrap();
    let mut world = World { bus, scope, members, unread, ended: None, listeners, producers };
    while !choices.is_finished() {
        world.act(&mut choices);
        world.check_who_is_awake();
    }
    let bus = world.bus.clone();
    drop(world);
    assert!(Pool::ALL.iter().all(|&pool| bus.gauge(pool).used == 0));
}

impl<S: Storage + 'static> World<S> {
    fn act(&mut self, choices: &mut Choices<'_>) {
        let member = choices.recent(self.members.len());
        match (choices.below(24), member) {
            (_, None) => self.start_group(),
            (0 | 1, Some(member)) if self.members.len() < MEMBERS_MAX => {
                // A worker that is waiting is borrowed.
                self.members[member].waiting = None;
                let clone = self.members[member].worker.borrow().try_clone();
                assert_eq!(clone.as_ref().err().copied(), self.ended.map(Error::Ended));
                self.members.extend(clone.map(Member::new));
            }
            (2, Some(member)) => drop(self.members.remove(member)),
            (3, Some(member)) => self.members[member].waiting = None,
            (4, _) if choices.one_in(4) && self.ended.is_none() => self.end(choices.below(3)),
            (5..=9, _) => self.publish(choices.below(3)),
            (10, _) if self.listeners.len() < OTHERS_MAX => {
                let pattern = choices.want().pattern;
                self.listeners.push((pattern, self.bus.subscribe(pattern, 1).unwrap()));
            }
            (10 | 11, _) => {
                _ = choices.recent(self.listeners.len()).map(|it| self.listeners.remove(it))
            }
            (12, _) if self.producers.len() < OTHERS_MAX / 2 => {
                self.start_producer(choices.tag(), choices.one_in(2))
            }
            (12..=14, _) => {
                _ = choices.recent(self.producers.len()).map(|it| self.poll_producer(it))
            }
            (15, _) => _ = choices.recent(self.producers.len()).map(|it| self.producers.remove(it)),
            (_, Some(member)) => self.poll_member(member),
        }
    }

    fn start_group(&mut self) {
        self.scope = self.bus.scope("group").unwrap();
        let jobs = self.scope.subscribe("job", QUEUE_LEN).unwrap();
        self.members.push(Member::new(jobs.into_worker().unwrap()));
        (self.unread, self.ended) = (VecDeque::new(), None);
    }

    fn end(&mut self, how: usize) {
        self.ended = Some([Ended::Drained, Ended::ScopeTimedOut, Ended::Closed][how]);
        match how {
            0 => self.scope.drain(None).unwrap(),
            1 => {
                self.scope.set_deadline(self.bus.now().plus(1)).unwrap();
                self.bus.host().advance(1);
            }
            _ => {
                self.scope.close();
                self.unread.clear();
            }
        }
    }

    fn publish(&mut self, count: usize) {
        let first = self.bus.position().sequence + 1;
        let numbers = (first..).take(count.min(QUEUE_LEN - self.unread.len()));
        self.unread.extend(numbers.clone().filter(|_| self.ended.is_none()));
        let notes = numbers.map(|number| Note { tag: "job", number, weight: 1 });
        #[cfg(feature = "heap")]
        self.bus.publish_many(&mut notes.collect()).unwrap();
        #[cfg(not(feature = "heap"))]
        notes.for_each(|note| _ = self.bus.publish(note).unwrap());
    }

    #[expect(
        clippy::await_holding_refcell_ref,
        reason = "its task is dropped before any other borrow"
    )]
    fn poll_member(&mut self, member: usize) {
        let Member { worker, waiting } = &mut self.members[member];
        let worker = worker.clone();
        let recv = async move { Ok(worker.borrow_mut().recv().await?.number) };
        let expected =
            self.unread.pop_front().map(Ok).or(self.ended.map(|it| Err(RecvError::Ended(it))));
        assert_eq!(
            waiting.get_or_insert_with(|| Task::new(recv)).poll(),
            expected.map_or(Poll::Pending, Poll::Ready)
        );
        waiting.take_if(|_| expected.is_some());
    }

    fn start_producer(&mut self, tag: &'static str, wants_heard: bool) {
        let scope = self.bus.scope("producer").unwrap();
        let task = Task::new(async move {
            if wants_heard {
                scope.until_heard(tag, None).await
            } else {
                scope.until_unheard(tag, None).await
            }
        });
        self.producers.push(Producer { tag, wants_heard, task });
    }

    fn poll_producer(&mut self, producer: usize) {
        if self.has_its_wish(&self.producers[producer]) {
            assert_eq!(self.producers.remove(producer).task.poll(), Poll::Ready(Ok(())));
        } else {
            assert_eq!(self.producers[producer].task.poll(), Poll::Pending);
        }
    }

    fn has_its_wish(&self, producer: &Producer) -> bool {
        self.listeners.iter().any(|(pattern, _)| pattern.matches(producer.tag))
            == producer.wants_heard
    }

    fn check_who_is_awake(&self) {
        let waiting = self.members.iter().flat_map(|member| &member.waiting);
        let (all, awake) =
            (waiting.clone().count(), waiting.filter(|task| task.is_woken()).count());
        let news = self.unread.len().max(self.ended.is_some().into());
        assert!(awake >= news.min(all), "{awake} of {all} workers are awake for {news} events");
        for producer in &self.producers {
            assert!(
                producer.task.is_woken() || !self.has_its_wish(producer),
                "a producer sleeps on"
            );
        }
    }
}

impl<S: Storage> Member<S> {
    fn new(worker: Worker<Scripted<S>>) -> Self {
        Self { worker: Rc::new(worker.into()), waiting: None }
    }
}
