//! The events of the simulation, and the patterns for them.

use std::cell::Cell;
use std::sync::LazyLock;

use tagbus_core::link::Portable;
use tagbus_core::{InlineEvent, Pattern, Regex, Tagged};

/// The tags that each bus publishes. They end with its letter, which is what its peer wants.
pub const TAGS: [[&str; 6]; 2] = [
    ["news/1/a", "news/1/a", "news/2/a", "job/xa", "job/ya", "job/za"],
    ["news/1/b", "news/1/b", "news/2/b", "job/xb", "job/yb", "job/zb"],
];

/// The tag of each bus's requests.
pub const ASKS: [&str; 2] = ["ask/a", "ask/b"];

pub const REPLIES: Pattern<'static> = Pattern::prefix("_reply/");

pub static PATTERNS: LazyLock<[Pattern<'static>; 9]> = LazyLock::new(|| {
    [
        Pattern::ALL,
        Pattern::exact("news/1/a"),
        Pattern::exact("news/1/b"),
        Pattern::prefix("news/"),
        Pattern::suffix("b"),
        Pattern::contains("/1/"),
        Pattern::glob("job/[xy]?"),
        Pattern::topic("news/+/a").unwrap(),
        Pattern::regex(Box::leak(Regex::new(r"(news/\d/|job/z)b$").unwrap().into())),
    ]
});

thread_local! {
    /// The messages that have been made and not dropped.
    pub static ALIVE: Cell<usize> = const { Cell::new(0) };
    pub static IS_LOCKED: Cell<bool> = const { Cell::new(false) };
    /// The bus contains a panic in a waker or a drop, so these report here.
    pub static HAS_RUN_UNDER_LOCK: Cell<bool> = const { Cell::new(false) };
}

/// Called by whatever must run outside the lock.
pub fn note_user_code() {
    HAS_RUN_UNDER_LOCK.set(HAS_RUN_UNDER_LOCK.get() | IS_LOCKED.get());
}

/// Its payload is an id that no other has, and then a body.
#[derive(Debug)]
pub struct Message(InlineEvent<32, 40>);

impl Message {
    pub fn new(tag: &str, id: u32, body: &[u8]) -> Self {
        let mut payload = [0; 40];
        payload[..4].copy_from_slice(&id.to_le_bytes());
        payload[4..][..body.len()].copy_from_slice(body);
        Self::from_parts(tag, &payload[..4 + body.len()]).unwrap()
    }

    pub fn id(&self) -> u32 {
        u32::from_le_bytes(*self.bytes().first_chunk().unwrap())
    }

    /// A request's body is its reply tag, and a reply's is the id of its request.
    pub fn body(&self) -> &[u8] {
        &self.bytes()[4..]
    }
}

impl Portable for Message {
    fn bytes(&self) -> &[u8] {
        self.0.payload()
    }

    fn from_parts(tag: &str, payload: &[u8]) -> Option<Self> {
        ALIVE.set(ALIVE.get() + 1);
        Some(Self(InlineEvent::new(tag, payload).unwrap()))
    }
}

impl Tagged for Message {
    fn tag(&self) -> &str {
        self.0.tag()
    }

    fn weight(&self) -> usize {
        self.bytes().len()
    }
}

impl Clone for Message {
    fn clone(&self) -> Self {
        ALIVE.set(ALIVE.get() + 1);
        Self(self.0.clone())
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        ALIVE.set(ALIVE.get() - 1);
        note_user_code();
    }
}
