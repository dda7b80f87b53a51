//! Two buses joined by a link, over a wire that misbehaves.

mod calls;
mod devices;
mod ending;
mod faults;
mod last_values;
mod routing;
mod streams;
mod typed;
mod wired;

use std::collections::VecDeque;
use std::task::{Context, Waker};

use tagbus_core::link::{Link, Notice, Options, Portable};
use tagbus_core::{Event, Gap, InlineEvent, Limits, Pattern, Queue, Quota};
use tagbus_std::simulated::{Bus, Scope, Simulated, Subscription};
use tagbus_tests::millis;

type Small = InlineEvent<16, 16>;

/// A bus with one end of a link on it, and a reader of everything on that bus.
struct End<E: Portable> {
    bus: Bus<E>,
    scope: Scope<E>,
    link: Link<Simulated<E>, Vec<Pattern<'static>>>,
    all: Subscription<E>,
    notices: Vec<Notice>,
    /// Bytes that it has sent and the other end has not yet read.
    wire: VecDeque<u8>,
}

impl<E: Portable> End<E> {
    fn new(wants: &[&'static str]) -> Self {
        Self::with(wants, Options::DEFAULT, Quota::UNLIMITED)
    }

    fn with(wants: &[&'static str], options: Options, quota: Quota) -> Self {
        Self::on(Bus::new(Limits::default()), wants, options, quota)
    }

    fn on(bus: Bus<E>, wants: &[&'static str], options: Options, quota: Quota) -> Self {
        let scope = bus.scope("test").unwrap();
        let wants = wants.iter().map(|glob| Pattern::glob(glob)).collect();
        Self {
            link: Link::new(bus.scope_with("link", quota, None).unwrap(), wants, options).unwrap(),
            all: scope.subscribe(Pattern::ALL, Queue::SHARED).unwrap(),
            bus,
            scope,
            notices: Vec::new(),
            wire: VecDeque::new(),
        }
    }

    fn publish(&self, tag: &str, number: u32) {
        assert!(self.bus.publish(E::from_parts(tag, &number.to_le_bytes()).unwrap()).is_ok());
    }

    /// Polls until it has nothing more to say.
    fn speak(&mut self) {
        loop {
            let poll = self.link.poll(&mut Context::from_waker(Waker::noop()), |notice| {
                if !matches!(notice, Notice::Stats(_)) {
                    self.notices.push(notice);
                }
            });
            assert!(poll.is_pending());
            if self.link.output().is_empty() {
                return;
            }
            self.wire.extend(self.link.output());
            self.link.consume_output(usize::MAX);
        }
    }

    /// The numbers of the events under `prefix` that have been on its bus since the last call.
    fn seen(&mut self, prefix: &str) -> Vec<u32> {
        let events = std::iter::from_fn(|| self.all.try_recv().unwrap());
        let number = |event: &E| u32::from_le_bytes(event.bytes()[..4].try_into().unwrap());
        events.filter(|event| event.tag().starts_with(prefix)).map(|event| number(&event)).collect()
    }

    fn lost(&self) -> u64 {
        self.notices
            .iter()
            .map(|notice| if let Notice::Gap(Gap::Lost(lost)) = notice { *lost } else { 0 })
            .sum()
    }
}

struct Pair {
    host: End<Event>,
    device: End<Small>,
}

impl Pair {
    /// The host wants `up/*`, and the device `down/*`.
    fn connected() -> Self {
        let mut pair = Self { host: End::new(&["up/*"]), device: End::new(&["down/*"]) };
        pair.settle();
        assert_eq!(
            (pair.host.notices.pop(), pair.device.notices.pop()),
            (Some(Notice::Up), Some(Notice::Up))
        );
        pair
    }

    /// Lets both speak, and passes what they said through `wire`. Returns the bytes carried.
    fn exchange(&mut self, mut wire: impl FnMut(&mut Vec<u8>)) -> usize {
        self.host.speak();
        self.device.speak();
        let [mut down, mut up] =
            [&mut self.host.wire, &mut self.device.wire].map(|sent| Vec::from_iter(sent.drain(..)));
        let carried = down.len() + up.len();
        wire(&mut down);
        wire(&mut up);
        self.device.link.handle_input(&down);
        self.host.link.handle_input(&up);
        carried
    }

    fn settle(&mut self) {
        assert!((0..100_000).any(|_| self.exchange(|_| ()) == 0), "the two never fall silent");
    }

    fn pass(&self, milliseconds: u64) {
        self.host.bus.host().advance(millis(milliseconds));
        self.device.bus.host().advance(millis(milliseconds));
    }

    /// Some heartbeats on a clean wire.
    fn recover(&mut self) {
        for _ in 0..3 {
            self.pass(1000);
            self.settle();
        }
        assert!(self.host.link.is_up() && self.device.link.is_up());
    }
}
