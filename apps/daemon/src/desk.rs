//! What a new connection is handed, whichever socket it came by.

use std::sync::Arc;

use tagbus_salt::Event;
use tagbus_salt::internal::native::Greeting;
use tagbus_tokio::Filter;

use crate::bus::Subscription;
use crate::clients::Connection;
use crate::reader::{Dialect, Reader};
use crate::stats::Reporter;
use crate::tasks::Tasks;
use crate::writer::Writer;

pub(crate) struct Desk {
    pub(crate) reporter: Reporter,
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) max_clients: usize,
    /// As it was at the start.
    pub(crate) greeting: Greeting,
    /// What the readers of Salt's socket get, if not everything.
    pub(crate) salts_view: Option<Filter<Event>>,
    /// Whether events from other sites come onto this bus.
    pub(crate) imports: bool,
}

impl Desk {
    pub(crate) fn writer(&self, connection: Connection) -> Writer {
        Writer::new(connection, self.reporter.rules.clone(), self.tasks.stopping.clone())
    }

    pub(crate) fn reader(
        &self,
        connection: Connection,
        events: Subscription,
        dialect: Dialect,
    ) -> Reader {
        let clock = self.reporter.rules.inlet.intake.clock.clone();
        Reader::new(connection, events, dialect, clock, self.tasks.clone())
    }
}
