//! Senders that wait for room, on a bus whose executor is the script.
//!
//! What is admitted is the naive router's business. These are the rules for the waiting:
//! - no sender sleeps if it could go on, whatever has made the room;
//! - sends of one tag complete in the order in which they began, however they are polled;
//! - a holding or protected reader gets all that was accepted, in order;
//! - once there is room, all complete, and nothing is left in any pool.

use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use tagbus_core::raw::{Router, Storage};
use tagbus_core::{
    Bus, Ended, Error, Overflow, Pattern, Pool, Priority, Queue, RecvError, Reservation, Scope,
    Subscription, Wait, inline_storage,
};

use crate::choices::Choices;
use crate::driver::Woken;
use crate::naive::Note;
use crate::scripted::Scripted;

const SENDERS_MAX: usize = 12;
const READERS_MAX: usize = 4;
const KEEPERS_MAX: usize = 3;

inline_storage! {
    struct Roomy {
        scopes: 6, waits: 40, subscriptions: 4, holding_patterns: 4, events: 6, event_bytes: 40,
        queue_entries: 12, history_events: 2, step_budget: 1,
    }
}

enum Outcome<S: Storage> {
    Sent(Note),
    Reserved(Reservation<Scripted<S>>),
}

struct Sender<S: Storage> {
    future: Pin<Box<dyn Future<Output = Result<Outcome<S>, Error>>>>,
    woken: Arc<Woken>,
    /// The tag of a plain send. A reader that leaves lets its whole line go, and so ends the order.
    in_order_with: Option<&'static str>,
}

struct Reader<S: Storage> {
    events: Subscription<Scripted<S>>,
    scope: Scope<Scripted<S>>,
    glob: &'static str,
    bound: Option<usize>,
    may_lose: bool,
    unread: VecDeque<Note>,
}

struct Run<S: Storage> {
    bus: Bus<Scripted<S>>,
    scope: Rc<Scope<Scripted<S>>>,
    /// In the order in which they began.
    senders: Vec<Sender<S>>,
    readers: Vec<Reader<S>>,
    reservations: Vec<Reservation<Scripted<S>>>,
    waits: Vec<Wait<Scripted<S>>>,
    notes: u64,
}

#[cfg_attr(not(feature = "heap"), expect(unused_mut))]
pub fn check(mut choices: Choices<'_>) {
    #[cfg(feature = "heap")]
    if choices.one_in(2) {
        let limits = Roomy::__LIMITS.step_budget(choices.among(&[1, 64]));
        return run(Scripted::bus(Router::with_limits(limits).unwrap()), choices);
    }
    run(Scripted::bus(Router::<_, Roomy>::new()), choices);
}

fn run<S: Storage + 'static>(bus: Bus<Scripted<S>>, mut choices: Choices<'_>) {
    let scope = bus.scope("senders").unwrap().into();
    let (senders, readers, reservations, waits) = Default::default();
    let mut run = Run { bus, scope, senders, readers, reservations, waits, notes: 0 };
    while !choices.is_finished() {
        run.act(&mut choices);
    }
    run.finish();
}

impl<S: Storage + 'static> Run<S> {
    fn act(&mut self, choices: &mut Choices<'_>) {
        let (sender, reader) =
            (choices.recent(self.senders.len()), choices.recent(self.readers.len()));
        match (choices.below(24), sender, reader) {
            (0..=1, ..) if self.readers.len() < READERS_MAX => self.subscribe(choices),
            (2, _, Some(reader)) => self.leave(reader, choices.one_in(2)),
            (3..=6, _, Some(reader)) => _ = self.readers[reader].read(),
            (7, _, Some(reader)) => self.readers[reader].consume(choices.below(3)),
            (8, _, Some(reader)) => self.readers[reader].set_priority(choices.priority()),
            (9, ..) if self.waits.len() < KEEPERS_MAX => {
                self.waits.push(self.scope.wait("a", None).unwrap())
            }
            (9, ..) => self.waits.clear(),
            (10, ..) => drop(self.reservations.pop()),
            (11, Some(sender), _) => drop(self.senders.remove(sender)),
            (12..=14, Some(sender), _) => _ = self.poll(sender),
            (15, ..) => self.come_to_rest(),
            (16, ..) => {
                let note = self.note(choices);
                if self.bus.publish(note).is_ok() {
                    self.expect(note);
                }
            }
            _ if self.senders.len() < SENDERS_MAX => self.start(choices),
            _ => {}
        }
    }

    fn note(&mut self, choices: &mut Choices<'_>) -> Note {
        self.notes += 1;
        Note { tag: choices.among(&["a", "a", "b"]), number: self.notes, weight: choices.weight() }
    }

    fn subscribe(&mut self, choices: &mut Choices<'_>) {
        let (glob, bound) =
            (choices.among(&["a", "b", "*"]), choices.among(&[Some(1), Some(2), None]));
        let queue = bound.map_or(Queue::SHARED, |bound| Queue::new(bound).overflow(Overflow::Hold));
        let scope = self.bus.scope("reader").unwrap();
        let events = scope.subscribe(Pattern::glob(glob), queue).unwrap();
        events.set_priority(Priority::Protected).unwrap();
        self.readers.push(Reader {
            events,
            scope,
            glob,
            bound,
            may_lose: false,
            unread: VecDeque::new(),
        });
    }

    fn leave(&mut self, reader: usize, closes_scope: bool) {
        let reader = self.readers.remove(reader);
        if closes_scope {
            reader.scope.close();
        }
        if reader.bound.is_some() {
            self.senders.iter_mut().for_each(|sender| sender.in_order_with = None);
        }
    }

    fn start(&mut self, choices: &mut Choices<'_>) {
        let (note, scope, kind) = (self.note(choices), self.scope.clone(), choices.below(8));
        let reservation = (kind < 3).then(|| self.reservations.pop()).flatten();
        let (tag, is_permit) = (choices.one_in(2).then_some(note.tag), kind >= 6);
        let in_order_with = (reservation.is_none() && !is_permit).then_some(note.tag);
        let future = Box::pin(async move {
            let sending = match reservation {
                Some(mut own) if kind == 0 => {
                    return own.grow(note.weight).await.map(|()| Outcome::Reserved(own));
                }
                Some(own) => own.send(note),
                None if is_permit => {
                    return scope.permit(tag, note.weight).await.map(Outcome::Reserved);
                }
                None => scope.send(note),
            };
            sending.await.map(|_| Outcome::Sent(note)).map_err(|refused| refused.error)
        });
        self.senders.push(Sender { future, woken: Arc::default(), in_order_with });
        self.poll(self.senders.len() - 1);
    }

    /// Returns whether it has completed.
    fn poll(&mut self, place: usize) -> bool {
        let sender = &mut self.senders[place];
        sender.woken.0.store(false, Relaxed);
        let waker = Waker::from(sender.woken.clone());
        let Poll::Ready(outcome) = sender.future.as_mut().poll(&mut Context::from_waker(&waker))
        else {
            return false;
        };
        let tag = self.senders.remove(place).in_order_with;
        let has_passed =
            tag.is_some() && self.senders[..place].iter().any(|it| it.in_order_with == tag);
        assert!(!has_passed, "a send has passed an earlier one");
        match outcome {
            Ok(Outcome::Sent(note)) => self.expect(note),
            Ok(Outcome::Reserved(room)) if self.reservations.len() < KEEPERS_MAX => {
                self.reservations.push(room)
            }
            Ok(Outcome::Reserved(_)) | Err(Error::TooLarge { .. }) => {}
            Err(error) => panic!("a sender has failed: {error}"),
        }
        true
    }

    fn expect(&mut self, note: Note) {
        for reader in self.readers.iter_mut().filter(|it| Pattern::glob(it.glob).matches(note.tag))
        {
            reader.unread.push_back(note);
            assert!(reader.bound.is_none_or(|bound| reader.unread.len() <= bound));
        }
    }

    fn poll_the_woken(&mut self) {
        let mut polls = 0;
        while let Some(place) = self.senders.iter().position(|it| it.woken.0.load(Relaxed)) {
            self.poll(place);
            polls += 1;
            assert!(polls < 1000, "the senders wake each other for ever");
        }
    }

    fn come_to_rest(&mut self) {
        self.poll_the_woken();
        let mut place = 0;
        while place < self.senders.len() {
            assert!(!self.poll(place), "a sender slept though it could go on");
            // It may have gone to another line, and so let a sender in the first go on.
            self.poll_the_woken();
            place += 1;
        }
    }

    fn finish(mut self) {
        self.waits.clear();
        loop {
            self.reservations.clear();
            self.readers.iter_mut().for_each(|reader| while reader.read() {});
            let before = self.senders.len();
            self.come_to_rest();
            if before == 0 {
                break;
            } else if self.senders.len() == before {
                // Only reservations that grow at once may wait for each other.
                assert!(self.bus.gauge(Pool::Waits).used > before, "{before} senders are stuck");
                self.senders.remove(0);
            }
        }
        assert!(self.readers.iter().all(|reader| reader.unread.is_empty()));
        self.readers.clear();
        self.scope.close();
        self.bus.shutdown();
        assert_eq!(self.scope.ended(), Some(Ended::Shutdown));
        assert!(Pool::ALL.iter().all(|&pool| self.bus.gauge(pool).used == 0));
    }
}

impl<S: Storage> Reader<S> {
    fn read(&mut self) -> bool {
        match self.events.try_recv() {
            Ok(None) => return false,
            Ok(Some(delivery)) => assert_eq!(Some(delivery.event), self.unread.pop_front()),
            Err(RecvError::Gap(gap)) if self.may_lose => {
                _ = self.unread.drain(..gap.count().unwrap() as usize)
            }
            Err(error) => panic!("{error}"),
        }
        true
    }

    fn consume(&mut self, count: usize) {
        let mut batch = Vec::new();
        self.events.peek_many(&mut batch, usize::MAX).consume(count);
        for delivery in batch.into_iter().take(count) {
            assert_eq!(Some(delivery.event), self.unread.pop_front());
        }
    }

    fn set_priority(&mut self, priority: Priority) {
        self.events.set_priority(priority).unwrap();
        self.may_lose |= self.bound.is_none() && priority != Priority::Protected;
    }
}
