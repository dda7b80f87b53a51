//! Whatever occupies a bus, with what it should find there.
//!
//! The simulation tells each tenant of every event, every time and every end at the moment of it.
//! So a tenant knows its outcome at once, however much later it is polled.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::Stream;
use tagbus_core::{
    Delivery, Ended, Error, Host, Instant, Pattern, Periodic, RecvError, Sending, Subscription,
    Tagged, Timer, Wait, Worker,
};

use crate::gather::Gathering;
use crate::message::Message;

#[expect(clippy::large_enum_variant, reason = "a box would be an allocation")]
pub enum Role<H: Host> {
    Wait(Wait<H>, Interest),
    /// With the request, whose body is its reply tag.
    Request(Wait<H>, Message),
    Timer(Timer<H>),
    Periodic(Periodic<H>, Grid),
    Reader(Subscription<H>, Interest),
    Group([Worker<H>; 3], Interest),
    Gather(Gathering<H>),
    /// With a copy of its event.
    Sender(Sending<H>, Message),
}

#[derive(Clone, Copy)]
pub struct Interest {
    pub pattern: Pattern<'static>,
    pub is_filtered: bool,
    pub may_lose: bool,
}

/// The ticks of a periodic timer.
pub struct Grid {
    pub next: Instant,
    pub period: u64,
}

pub struct Tenant<H: Host> {
    pub role: Role<H>,
    /// Which of its bus's two scopes it is in, until that closes.
    pub scope: Option<usize>,
    pub deadline: Instant,
    pub ended: Option<Ended>,
    /// The ids of the events that it has matched, and has neither read nor been told are lost.
    pub unread: VecDeque<u32>,
}

/// What a poll has come to.
pub enum Progress {
    More,
    Over,
    Published(Message),
}

impl<H: Host<Event = Message>> Tenant<H> {
    pub fn hear(&mut self, message: &Message, now: Instant) {
        let wants = |it: &Interest| {
            it.pattern.matches(message.tag()) && (!it.is_filtered || message.id().is_multiple_of(2))
        };
        let is_match = match &mut self.role {
            _ if self.ended.is_some() => false,
            Role::Wait(_, interest) => self.unread.is_empty() && wants(interest),
            Role::Request(_, request) => {
                self.unread.is_empty() && message.tag().as_bytes() == request.body()
            }
            Role::Reader(_, interest) | Role::Group(_, interest) => wants(interest),
            Role::Gather(gather) => return gather.hear(message, now),
            Role::Timer(_) | Role::Periodic(..) | Role::Sender(..) => false,
        };
        self.unread.extend(is_match.then(|| message.id()));
    }

    pub fn pass(&mut self, now: Instant) {
        if let (Role::Gather(gather), None) = (&mut self.role, self.ended) {
            gather.pass(self.deadline, now);
        }
        if self.deadline <= now {
            self.end(Ended::TimedOut);
        }
    }

    /// What was delivered stays readable, unless its scope has closed.
    pub fn end(&mut self, reason: Ended) {
        if reason == Ended::Closed {
            (self.scope, self.ended) = (None, Some(reason));
            self.unread.clear();
        }
        self.ended.get_or_insert(reason);
        if let Role::Gather(gather) = &mut self.role {
            gather.end(reason);
        }
    }

    /// `member` picks one of a group's.
    pub fn poll(&mut self, cx: &mut Context<'_>, now: Instant, member: usize) -> Poll<Progress> {
        let (next, interest) = match &mut self.role {
            Role::Wait(wait, _) => (Pin::new(wait).poll(cx).map_err(RecvError::Ended), None),
            Role::Request(wait, request) => {
                let next = Pin::new(wait).poll(cx).map_err(RecvError::Ended);
                if let Poll::Ready(Ok(reply)) = &next {
                    assert_eq!(reply.body(), request.id().to_le_bytes(), "it is another's reply");
                }
                (next, None)
            }
            Role::Reader(reader, interest) => (reader.poll_recv(cx), Some(*interest)),
            Role::Group(workers, interest) => {
                let worker = &mut workers[member];
                let next = Pin::new(&mut *worker).poll_next(cx).map(|next| match next {
                    Some(next) => next.map_err(RecvError::Gap),
                    None => Err(RecvError::Ended(worker.ended().unwrap())),
                });
                (next, Some(*interest))
            }
            Role::Timer(timer) => {
                let expected =
                    self.ended.map(|it| if it == Ended::TimedOut { Ok(()) } else { Err(it) });
                let fired = Pin::new(timer).poll(cx);
                assert_eq!(fired, expected.map_or(Poll::Pending, Poll::Ready));
                return fired.map(|_| Progress::Over);
            }
            Role::Periodic(timer, grid) => return grid.poll(timer, cx, now, self.ended),
            Role::Gather(gather) => {
                return gather.poll(cx).map(|it| if it { Progress::Over } else { Progress::More });
            }
            Role::Sender(sending, message) => {
                let sent = Pin::new(sending).poll(cx);
                assert!(sent.is_ready() || self.ended.is_none());
                let Err(refused) = ready!(sent) else {
                    // Room that is there at once is taken even after the deadline.
                    assert!(matches!(self.ended, None | Some(Ended::TimedOut)));
                    return Poll::Ready(Progress::Published(message.clone()));
                };
                assert_eq!(refused.event.id(), message.id());
                assert!(match refused.error {
                    Error::Ended(Ended::TimedOut) => self.deadline <= now,
                    Error::Ended(_) => self.ended.is_some(),
                    error => matches!(error, Error::Full { .. }),
                });
                return Poll::Ready(Progress::Over);
            }
        };
        self.check_next(next, interest)
    }

    /// A wait has no `interest` that outlasts its event.
    fn check_next(
        &mut self,
        next: Poll<Result<Delivery<Message>, RecvError>>,
        interest: Option<Interest>,
    ) -> Poll<Progress> {
        assert!(next.is_ready() || self.unread.is_empty() && self.ended.is_none());
        Poll::Ready(match ready!(next) {
            Ok(delivery) => {
                assert_eq!(Some(delivery.id()), self.unread.pop_front());
                if interest.is_some() { Progress::More } else { Progress::Over }
            }
            Err(RecvError::Gap(gap)) => {
                assert!(interest.unwrap().may_lose);
                self.unread.drain(..gap.count().unwrap() as usize);
                Progress::More
            }
            Err(RecvError::Ended(reason)) => {
                assert_eq!((Some(reason), self.unread.len()), (self.ended, 0));
                Progress::Over
            }
        })
    }
}

impl Grid {
    fn poll<H: Host>(
        &mut self,
        timer: &mut Periodic<H>,
        cx: &mut Context<'_>,
        now: Instant,
        ended: Option<Ended>,
    ) -> Poll<Progress> {
        let tick = Pin::new(&mut timer.tick()).poll(cx);
        assert_eq!(tick.is_ready(), self.next <= now || ended.is_some());
        let tick = ready!(tick);
        assert_eq!(tick.as_ref().err(), ended.as_ref());
        let Ok(tick) = tick else { return Poll::Ready(Progress::Over) };
        let missed = now.since(self.next) / self.period;
        let due = self.next.plus(missed * self.period);
        assert_eq!((tick.due(), tick.missed()), (due, missed));
        self.next = due.plus(self.period);
        Poll::Ready(Progress::More)
    }
}
