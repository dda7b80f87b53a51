//! One direction of the byte stream, and what goes wrong on it.

use std::collections::VecDeque;

use fastrand::Rng;

/// A sender waits for room past this.
const BUFFER_LEN: usize = 2048;

pub struct Wire {
    bytes: VecDeque<u8>,
    /// One read in so many is damaged. With 0, none is.
    pub fault_odds: u32,
}

impl Wire {
    pub fn new() -> Self {
        Self { bytes: VecDeque::with_capacity(BUFFER_LEN), fault_odds: 0 }
    }

    /// Returns how many it has taken.
    pub fn write(&mut self, bytes: &[u8]) -> usize {
        let len = bytes.len().min(BUFFER_LEN - self.bytes.len());
        self.bytes.extend(&bytes[..len]);
        len
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    pub fn read<'a>(&mut self, buffer: &'a mut [u8], rng: &mut Rng) -> &'a [u8] {
        let len = buffer.len().min(self.bytes.len());
        let read = &mut buffer[..len];
        std::io::Read::read_exact(&mut self.bytes, read).unwrap();
        if len == 0 || self.fault_odds == 0 || rng.u32(..self.fault_odds) > 0 {
            return read;
        }
        let place = rng.usize(..len);
        match rng.u8(..4) {
            0 => read[place] ^= 1 << rng.u8(..8),
            1 => rng.fill(&mut read[place..]),
            2 => return &read[place + 1..],
            _ => return &read[..place],
        }
        read
    }
}
