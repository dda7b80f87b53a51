//! An event as one message, or as several if it is larger than the server takes.

use async_nats::header::NATS_EXPECTED_LAST_SEQUENCE;
use async_nats::{Client, HeaderMap, HeaderName, Subject};
use bytes::Bytes;
use tagbus_salt::Event;

use crate::bridge::jetstream::Failure;
use crate::bridge::shared::{Shared, too_large};
use crate::wire::{Head, Mark, Part, SUBJECT_LEN_MAX, subject_of};

/// All headers at their longest, but for the text of a cause.
const HEAD_LEN_MAX: usize = 256;

/// A stream takes 64 KiB of headers.
const CAUSE_LEN_MAX: usize = 60 << 10;

/// With less room than this for its data, an event is not worth cutting up.
const BODY_LEN_MIN: usize = 256;

pub(super) struct Message {
    subject: Subject,
    pub(super) head: Head,
    body: Bytes,
}

struct DataOf(Event);

impl AsRef<[u8]> for DataOf {
    fn as_ref(&self) -> &[u8] {
        self.0.payload().as_msgpack()
    }
}

impl Message {
    /// The messages share the event's memory.
    pub(super) fn cut(
        event: &Event,
        mark: Mark,
        cause: Option<Box<str>>,
        len_max: usize,
        shared: &Shared,
    ) -> Result<impl Iterator<Item = Self> + use<>, String> {
        let subject = subject_of(&shared.config.site, event.tag());
        let whole_len = event.payload().as_msgpack().len();
        let body_len = len_max.saturating_sub(head_len(cause.as_deref()));
        if subject.len() > SUBJECT_LEN_MAX {
            return Err(format!(
                "its subject would be over {SUBJECT_LEN_MAX} bytes; shorten its tag"
            ));
        } else if whole_len > shared.event_len_max() {
            return Err(too_large(whole_len, shared.event_len_max()));
        } else if cause.as_ref().is_some_and(|cause| cause.len() > CAUSE_LEN_MAX) {
            return Err("the names of the rules that led to it do not fit a header".into());
        } else if body_len < BODY_LEN_MIN {
            return Err(format!(
                "messages of {len_max} bytes have no room for it; raise max_payload"
            ));
        }
        let (subject, data) = (Subject::from(subject), Bytes::from_owner(DataOf(event.clone())));
        Ok((0..whole_len.max(1)).step_by(body_len).map(move |offset| {
            let part = (whole_len > body_len).then_some(Part { offset, whole_len });
            let head = Head { mark, part, cause: cause.clone() };
            let body = data.slice(offset..whole_len.min(offset + body_len));
            Self { subject: subject.clone(), head, body }
        }))
    }

    /// What the server counts of it, at most.
    pub(super) fn len(&self) -> usize {
        head_len(self.head.cause.as_deref()) + self.body.len()
    }

    pub(super) fn weight(&self) -> usize {
        self.len() + self.subject.len()
    }

    pub(super) fn is_last(&self) -> bool {
        self.head.ends_with(self.body.len())
    }

    /// Asks that it be stored right `after` that slot, or not at all.
    pub(super) async fn send(
        &self,
        client: &Client,
        after: u64,
        inbox: &Subject,
    ) -> Result<(), Failure> {
        let mut headers = HeaderMap::new();
        headers.insert(NATS_EXPECTED_LAST_SEQUENCE, after.to_string());
        for (name, value) in self.head.write() {
            headers.insert(HeaderName::from_static(name), value);
        }
        let (subject, body) = (self.subject.clone(), self.body.clone());
        let sending = client.publish_with_reply_and_headers(subject, inbox.clone(), headers, body);
        sending.await.map_err(Failure::other)
    }
}

fn head_len(cause: Option<&str>) -> usize {
    HEAD_LEN_MAX + cause.map_or(0, str::len)
}
