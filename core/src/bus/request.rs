//! Request and reply: make a tag that nobody else has, listen on it, and only then publish.

use core::ops::Deref;

use super::handle::Bus;
use super::host::Host;
use super::scope::Scope;
use super::wait::Wait;
use crate::types::{Deadline, Refused};

const PREFIX: &str = "_reply";

/// The prefix, and two numbers of up to 16 hex digits after slashes.
const REPLY_TAG_LEN: usize = PREFIX.len() + 2 * 17;

type ReplyTag = heapless::String<REPLY_TAG_LEN>;

impl<H: Host> Bus<H> {
    /// What the reply tag of every request on this bus starts with. A link wants it as a
    /// prefix, so that replies come back.
    pub fn reply_prefix(&self) -> impl Deref<Target = str> + Send + use<H> {
        let mut tag = reply_tag([self.position().epoch, 0]);
        tag.pop();
        tag
    }
}

impl<H: Host> Scope<H> {
    /// Publishes the event that `ask` builds around a fresh reply tag, and waits for the reply.
    ///
    /// The reply tag is `_reply/<epoch>/<serial>`, at most 40 bytes. `ask` puts it wherever
    /// the responder expects it. The wait is in place before the request is published.
    ///
    /// # Errors
    /// Hands the request back if either the wait or the event is refused.
    pub fn request(
        &self,
        deadline: impl Into<Deadline>,
        ask: impl FnOnce(&str) -> H::Event,
    ) -> Result<Wait<H>, Refused<H::Event>> {
        self.start_request(deadline.into(), ask, false)
    }

    /// Like [`request`](Self::request), but if no wait or subscription gets the request, the
    /// wait ends at once with [`Ended::Unheard`](crate::Ended::Unheard).
    ///
    /// Any listener counts, even one that logs every event and will not answer.
    ///
    /// # Errors
    /// As for [`request`](Self::request).
    pub fn request_if_heard(
        &self,
        deadline: impl Into<Deadline>,
        ask: impl FnOnce(&str) -> H::Event,
    ) -> Result<Wait<H>, Refused<H::Event>> {
        self.start_request(deadline.into(), ask, true)
    }

    fn start_request(
        &self,
        deadline: Deadline,
        ask: impl FnOnce(&str) -> H::Event,
        must_be_heard: bool,
    ) -> Result<Wait<H>, Refused<H::Event>> {
        // Once the serials are used up, the wait below is refused for the same reason.
        let numbers = self.bus.host.lock(|state| {
            [state.router.position().epoch, state.router.next_serial().map_or(0, u64::from)]
        });
        let tag = reply_tag(numbers);
        let event = ask(&tag);
        let wait = match self.wait(tag.as_str(), deadline) {
            Ok(wait) => wait,
            Err(error) => return Err(Refused { error, event }),
        };
        let Some(asker) = wait.0.key.filter(|_| must_be_heard) else {
            return self.bus.publish(event).map(|_| wait);
        };
        let mut event = Some(event);
        let result = self.bus.retry(|router, deferred| {
            self.bus.stamp(router);
            router.publish_request(&mut event, asker, deferred)
        });
        result.map(|_| wait).map_err(|error| Refused::from_lent(error, event))
    }
}

/// Whether a tag is for a request that a bus with no epoch made before it
/// [skipped serials](crate::router::Router::count_link_session).
#[cfg(feature = "link")]
pub(crate) fn is_early_reply(tag: &str) -> bool {
    let serial = tag.strip_prefix(PREFIX).and_then(|rest| rest.strip_prefix("/0/"));
    serial.is_some_and(|digits| digits.len() * 4 <= crate::router::EARLY_SERIAL_BITS)
}

/// Written out by hand, so that firmware does not link `core::fmt` for it.
fn reply_tag(numbers: [u64; 2]) -> ReplyTag {
    let (mut bytes, mut start) = ([0; REPLY_TAG_LEN], REPLY_TAG_LEN);
    let mut prepend = |byte| {
        start -= 1;
        bytes[start] = byte;
    };
    for mut number in numbers.into_iter().rev() {
        loop {
            prepend(b"0123456789abcdef"[number as usize & 15]);
            number >>= 4;
            if number == 0 {
                break;
            }
        }
        prepend(b'/');
    }
    PREFIX.bytes().rev().for_each(prepend);
    // It is ASCII, and no longer than the capacity.
    str::from_utf8(&bytes[start..]).ok().and_then(|tag| tag.try_into().ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reply_tags_are_short_and_never_cut() {
        assert_eq!(reply_tag([0, 0x10]), "_reply/0/10");
        assert_eq!(reply_tag([u64::MAX; 2]), "_reply/ffffffffffffffff/ffffffffffffffff");
    }
}
