//! Lays out events for one write. Nothing of it is kept, however little the socket takes.

use std::cell::Cell;
use std::io::{self, IoSlice};

use socket2::SockRef;
use tagbus_salt::internal::encode_head;
use tagbus_salt::internal::loss::Loss;
use tagbus_salt::internal::native::Record;
use tagbus_salt::{Framing, encode};
use tagbus_tokio::Gap;
use tokio::net::UnixStream;

use crate::bus::Delivery;

/// Longer data is written from where it lies.
const COPIED_LEN_MAX: usize = 1024;

/// How a reader's socket spells events and gaps.
#[derive(Clone, Copy)]
pub(crate) enum Dialect {
    Salt(Framing),
    Native,
}

impl Dialect {
    pub(super) fn spell_gap(self, gap: Gap) -> Vec<u8> {
        let mut bytes = Vec::new();
        match self {
            Self::Native => Record::write_gap(gap, &mut bytes),
            Self::Salt(framing) => {
                _ = encode(&Loss::from(gap).to_event(), framing, &mut bytes);
            }
        }
        bytes
    }
}

thread_local! {
    /// Every batch uses this buffer, since a fresh one would cost a page fault for each 4 KiB.
    static SPARE: Cell<Vec<u8>> = Cell::default();
}

pub(super) struct Batch<'a> {
    copied: Vec<u8>,
    /// Data that is not copied, each with the place in `copied` that it follows.
    lent: Vec<(usize, &'a [u8])>,
    lent_len: usize,
    /// Where each item ends in the whole.
    ends: Vec<usize>,
}

impl<'a> Batch<'a> {
    pub(super) fn with_capacity(items: usize) -> Self {
        Self {
            copied: SPARE.take(),
            lent: Vec::new(),
            lent_len: 0,
            ends: Vec::with_capacity(items),
        }
    }

    /// Where each item ends.
    pub(super) fn into_ends(mut self) -> Vec<usize> {
        self.copied.clear();
        SPARE.set(self.copied);
        self.ends
    }

    pub(super) fn push_event(&mut self, delivery: &'a Delivery, dialect: Dialect) {
        let framing = match dialect {
            Dialect::Salt(framing) => framing,
            Dialect::Native => {
                let site = delivery.payload().site();
                Record::write_event_header(delivery.position.sequence, site, &mut self.copied);
                Framing::Prefixed
            }
        };
        // No event in the store is too large for a frame.
        _ = encode_head(delivery, framing, &mut self.copied);
        self.push_bytes(delivery.payload().as_msgpack());
    }

    pub(super) fn push_bytes(&mut self, bytes: &'a [u8]) {
        if bytes.len() <= COPIED_LEN_MAX {
            self.copied.extend_from_slice(bytes);
        } else {
            self.lent.push((self.copied.len(), bytes));
            self.lent_len += bytes.len();
        }
        self.ends.push(self.copied.len() + self.lent_len);
    }

    /// Writes what comes after the first `skipped` bytes. Returns how much the socket took.
    pub(super) fn write(&self, skipped: usize, socket: &UnixStream) -> io::Result<usize> {
        let (mut slices, mut start) = (Vec::with_capacity(2 * self.lent.len() + 1), 0);
        for &(end, lent) in &self.lent {
            slices.extend([IoSlice::new(&self.copied[start..end]), IoSlice::new(lent)]);
            start = end;
        }
        slices.push(IoSlice::new(&self.copied[start..]));
        let mut slices = &mut slices[..];
        IoSlice::advance_slices(&mut slices, skipped);
        // Past the runtime, which hears of room only when most of the socket's buffer is free.
        match SockRef::from(socket).send_vectored(slices) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
            written => written,
        }
    }
}
