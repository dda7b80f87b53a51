//! Fixed allowances for what the bus does not hold: connections, bodies and replies.

use std::sync::{Arc, Mutex};

use tagbus_service::lock;
use tagbus_service::units::show_size;
use tagbus_tokio::Gauge;

use crate::refusal::Refusal;

#[derive(Clone)]
pub(crate) struct Allowance(Arc<Mutex<Gauge>>);

/// A part of an allowance, which dropping gives back.
pub(crate) struct Room {
    allowance: Allowance,
    amount: usize,
}

/// Bytes that count until the socket has taken the last of them.
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    _room: Room,
}

impl Allowance {
    pub(crate) fn new(capacity: usize) -> Self {
        Self(Arc::new(Mutex::new(Gauge { capacity, ..Gauge::default() })))
    }

    pub(crate) fn gauge(&self) -> Gauge {
        *lock(&self.0)
    }

    pub(crate) fn empty(&self) -> Room {
        Room { allowance: self.clone(), amount: 0 }
    }

    pub(crate) fn take(&self, amount: usize) -> Result<Room, Full> {
        let mut room = self.empty();
        room.grow(amount).map(|()| room)
    }

    pub(crate) fn hold(&self, mut bytes: Vec<u8>) -> Result<Buffer, Full> {
        bytes.shrink_to_fit();
        Ok(Buffer { _room: self.take(bytes.len())?, bytes })
    }
}

impl Room {
    pub(crate) fn grow_to(&mut self, amount: usize) -> Result<(), Full> {
        self.grow(amount.saturating_sub(self.amount))
    }

    pub(crate) fn grow(&mut self, amount: usize) -> Result<(), Full> {
        let mut gauge = lock(&self.allowance.0);
        if amount > gauge.capacity - gauge.used {
            return Err(Full { capacity: gauge.capacity });
        }
        gauge.used += amount;
        gauge.peak = gauge.peak.max(gauge.used);
        self.amount += amount;
        Ok(())
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        lock(&self.allowance.0).used -= self.amount;
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub(crate) struct Full {
    pub(crate) capacity: usize,
}

impl From<Full> for Refusal {
    fn from(Full { capacity }: Full) -> Self {
        Self::unavailable(format!(
            "the {} for bodies and replies is used up; try later, stream a job's returns, or raise `buffers`",
            show_size(capacity as u64)
        ))
    }
}
