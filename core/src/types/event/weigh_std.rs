//! The weights of the types that only `std` has.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::{Instant, SystemTime};

use super::weigh::{Weigh, kept_by, weightless};

weightless!(Instant, SystemTime, IpAddr, SocketAddr);

/// A table is at most seven eighths full, and has a byte beside each bucket and 16 more.
fn table_bytes<Entry>(capacity: usize) -> usize {
    if capacity == 0 {
        0
    } else {
        (capacity + capacity.div_ceil(7)) * (size_of::<Entry>() + 1) + 16
    }
}

impl<K: Weigh, V: Weigh, S> Weigh for HashMap<K, V, S> {
    fn heap_bytes(&self) -> usize {
        table_bytes::<(K, V)>(self.capacity()) + kept_by(self.keys()) + kept_by(self.values())
    }
}

impl<T: Weigh, S> Weigh for HashSet<T, S> {
    fn heap_bytes(&self) -> usize {
        table_bytes::<T>(self.capacity()) + kept_by(self)
    }
}

impl Weigh for OsString {
    fn heap_bytes(&self) -> usize {
        self.capacity()
    }
}

impl Weigh for PathBuf {
    fn heap_bytes(&self) -> usize {
        self.capacity()
    }
}
