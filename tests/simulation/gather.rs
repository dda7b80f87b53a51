//! What a gather should yield, worked out as each reply is published.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use fastrand::Rng;
use futures::Stream;
use tagbus_core::roster::IntoRoster;
use tagbus_core::{
    Ended, Error, Gather, GatherOptions, Host, Instant, Outcome, Queue, Scope, Standing, Tagged,
};

use crate::message::Message;

const PREFIX: &str = "job/";
/// Two on each bus. The senders whose names start with z are strangers.
const MEMBERS: [&str; 4] = ["xa", "ya", "xb", "yb"];

type Roster = <[&'static str; 4] as IntoRoster<Message>>::Roster;

pub struct Gathering<H: Host> {
    gather: Gather<H, Roster>,
    quorum: usize,
    /// How long it waits for a new sender, and when that time is up.
    stall: Option<(u64, Instant)>,
    /// The id of each member's first reply, if that came before the end.
    replies: [Option<u32>; 4],
    yielded: [bool; 4],
    outcome: Option<Outcome>,
    /// After a loss, only what does not depend on the lost replies can be checked.
    has_lost: bool,
}

impl<H: Host<Event = Message>> Gathering<H> {
    pub fn start(
        scope: &Scope<H>,
        (deadline, now): (Instant, Instant),
        queue: Queue,
        rng: &mut Rng,
    ) -> Result<Self, Error> {
        let (quorum, stall) = (rng.usize(1..8), rng.bool().then(|| rng.u64(1..200)));
        let options = GatherOptions::new(deadline).queue(queue).quorum(quorum);
        let options = stall.map_or(options, |it| options.stall(Duration::from_millis(it)));
        Ok(Self {
            gather: scope.gather(PREFIX, MEMBERS, options)?,
            quorum: quorum.min(MEMBERS.len()),
            stall: stall.map(|it| (it, now.plus(it))),
            replies: [None; 4],
            yielded: [false; 4],
            outcome: None,
            has_lost: false,
        })
    }

    pub fn hear(&mut self, message: &Message, now: Instant) {
        let member = message.tag().strip_prefix(PREFIX).and_then(place_of);
        let Some(member) =
            member.filter(|&it| self.outcome.is_none() && self.replies[it].is_none())
        else {
            return;
        };
        self.replies[member] = Some(message.id());
        self.stall = self.stall.map(|(after, _)| (after, now.plus(after)));
        if self.replies.iter().flatten().count() == self.quorum {
            let is_complete = self.quorum == MEMBERS.len();
            self.outcome = Some(if is_complete { Outcome::Complete } else { Outcome::Quorum });
        }
    }

    pub fn pass(&mut self, deadline: Instant, now: Instant) {
        if self.stall.is_some_and(|(_, at)| at <= now.min(deadline)) {
            self.outcome.get_or_insert(Outcome::Stalled);
        }
    }

    pub fn end(&mut self, reason: Ended) {
        self.outcome.get_or_insert(Outcome::Ended(reason));
        self.has_lost |= reason == Ended::Closed;
    }

    /// Returns whether it is over.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let next = Pin::new(&mut self.gather).poll_next(cx);
        let has_read_all = self.replies.map(|it| it.is_some()) == self.yielded;
        assert!(next.is_ready() || self.has_lost || has_read_all && self.outcome.is_none());
        match ready!(next) {
            Some(Ok(reply)) => {
                let member = place_of(reply.sender()).unwrap();
                assert!(self.has_lost || self.replies[member] == Some(reply.id()));
                assert!(reply.standing == Standing::Counted && !self.yielded[member]);
                self.yielded[member] = true;
            }
            Some(Err(_)) => self.has_lost = true,
            None => {
                assert!(self.has_lost || has_read_all && self.gather.outcome() == self.outcome);
                self.check_roster();
                return Poll::Ready(true);
            }
        }
        Poll::Ready(false)
    }

    /// Nobody who has answered is called missing, and nobody is left out.
    fn check_roster(&self) {
        let silent = || (0..4).filter(|&it| !self.yielded[it]).map(|it| MEMBERS[it]);
        assert!(self.gather.missing().chain(self.gather.unknown()).eq(silent()));
        assert!(self.has_lost || self.gather.unknown().next().is_none());
        assert!(self.gather.missing().all(|name| self.replies[place_of(name).unwrap()].is_none()));
    }
}

fn place_of(name: &str) -> Option<usize> {
    MEMBERS.iter().position(|&member| member == name)
}
