//! The JSON of large events. Each is made once for all the sockets that are in the middle of it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use tagbus_service::lock;
use tagbus_tokio::Tagged;

use crate::Delivery;
use crate::app::App;

use crate::format::{Shown, write_ascii_json};

/// A lighter event is written for each client, and is part of what a connection may hold.
const SMALL_WEIGHT_MAX: usize = 8 << 10;

#[derive(Clone, Default)]
pub(crate) struct LargeEvents(Arc<Mutex<HashMap<u64, Weak<Large>>>>);

struct Large {
    json: Bytes,
    sequence: u64,
    table: LargeEvents,
}

struct Shared(Arc<Large>);

impl App {
    /// Appends a small event to `out`, and returns a large one.
    pub(super) fn write_event(
        &self,
        event: &Delivery,
        out: &mut Vec<u8>,
    ) -> Result<Option<Bytes>, tagbus_tokio::Error> {
        if event.weight() <= SMALL_WEIGHT_MAX {
            write_ascii_json(&Shown(event), out);
            return Ok(None);
        }
        let (table, sequence) = (&self.large_events, event.position.sequence);
        let known = lock(&table.0).get(&sequence).and_then(Weak::upgrade);
        let large = match known {
            Some(large) => large,
            None => {
                let mut json = Vec::with_capacity(event.weight());
                write_ascii_json(&Shown(event), &mut json);
                let large = Arc::new(Large {
                    json: self.buffers.count(json)?,
                    sequence,
                    table: table.clone(),
                });
                lock(&table.0).insert(sequence, Arc::downgrade(&large));
                large
            }
        };
        Ok(Some(Bytes::from_owner(Shared(large))))
    }
}

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        self.0.json.as_ref()
    }
}

impl Drop for Large {
    fn drop(&mut self) {
        lock(&self.table.0).remove(&self.sequence);
    }
}
