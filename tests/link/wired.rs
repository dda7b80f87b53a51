//! Links of any type, polled by hand.

use std::task::{Context, Poll, Waker};

use tagbus_core::link::{Link, Notice, Portable};
use tagbus_core::{Ended, Host, Patterns};

pub struct Wired<L> {
    pub link: L,
    pub notices: Vec<Notice>,
    pub ended: Option<Ended>,
}

pub fn wired<L>(link: L) -> Wired<L> {
    Wired { link, notices: Vec::new(), ended: None }
}

pub trait Talker {
    /// Polls until it has nothing more to say, and returns the frames.
    fn speak(&mut self) -> Vec<Vec<u8>>;

    fn hear(&mut self, frame: &[u8]);
}

impl<H: Host<Event: Portable>, P: Patterns, const FRAME: usize, const WINDOW: usize> Talker
    for Wired<Link<H, P, FRAME, WINDOW>>
{
    fn speak(&mut self) -> Vec<Vec<u8>> {
        let mut frames = Vec::new();
        while self.ended.is_none() {
            let poll = self.link.poll(&mut Context::from_waker(Waker::noop()), |notice| {
                self.notices.extend(Some(notice).filter(|it| !matches!(it, Notice::Stats(_))));
            });
            if let Poll::Ready(reason) = poll {
                self.ended = Some(reason);
            } else if self.link.output().is_empty() {
                break;
            } else {
                frames.push(self.link.output().to_vec());
                self.link.consume_output(usize::MAX);
            }
        }
        frames
    }

    fn hear(&mut self, frame: &[u8]) {
        self.link.handle_input(frame);
    }
}

/// Lets both speak once, and passes on the frames that `arrives` lets through. Returns how many were sent.
pub fn exchange(
    a: &mut dyn Talker,
    b: &mut dyn Talker,
    mut arrives: impl FnMut() -> bool,
) -> usize {
    let (from_a, from_b) = (a.speak(), b.speak());
    from_a.iter().filter(|_| arrives()).for_each(|frame| b.hear(frame));
    from_b.iter().filter(|_| arrives()).for_each(|frame| a.hear(frame));
    from_a.len() + from_b.len()
}

pub fn settle(a: &mut dyn Talker, b: &mut dyn Talker) {
    assert!((0..10_000).any(|_| exchange(a, b, || true) == 0), "the two never fall silent");
}

/// Polls a future once.
pub fn now<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    std::pin::Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}
