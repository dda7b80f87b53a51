//! The daemon as one site of several: what the bridge to NATS needs of it, and what its own readers
//! see of the other sites.

use tagbus_salt::Event;
use tagbus_salt::internal::loss;
use tagbus_tokio::{Filter, Pattern};

pub(crate) use self::bridge::{Bridge, check, start};
use crate::Config;
use crate::endpoints::Endpoints;

/// What the readers of Salt's socket get, if not everything. Salt's reactor and returners would
/// take another master's events for this one's, and act on them a second time.
pub(crate) fn salts_view(config: &Config, endpoints: &Endpoints) -> Option<Filter<Event>> {
    let nats = config.nats.as_ref().filter(|nats| !nats.import.is_empty())?;
    let shown = nats.show_salt.clone().or_else(|| endpoints.may_serve_master.then(Vec::new))?;
    Some(Filter::new(move |event: &Event| {
        let tag = event.tag();
        event.payload().site().is_none()
            || shown.iter().any(|glob| tag == loss::TAG || Pattern::glob(glob).matches(tag))
    }))
}

#[cfg(feature = "nats")]
mod bridge {
    use std::sync::Arc;

    pub(crate) use tagbus_nats::Bridge;
    use tagbus_nats::{Daemon, Home};
    use tagbus_salt::Event;
    use tagbus_salt::internal::loss;
    use tagbus_tokio::Tagged;

    use crate::hub::Hub;
    use crate::{Config, Scope};

    pub(crate) fn check(config: &Config) -> Result<(), String> {
        config
            .nats
            .iter()
            .try_for_each(|nats| Bridge::check(nats, config.budget, config.frame_len_max()))
    }

    pub(crate) fn start(hub: &Arc<Hub>) -> Result<(), String> {
        let Some(config) = &hub.config.nats else { return Ok(()) };
        let home = Home {
            bus: hub.bus.clone(),
            budget: hub.config.budget,
            max_frame: hub.config.frame_len_max(),
            dir: hub.endpoints.dir.clone(),
            stopping: hub.stopping.clone(),
            inbound: hub.inbound.clone(),
            outbound: hub.outbound.clone(),
        };
        hub.reactor.join(&config.site);
        _ = hub.bridge.set(Bridge::start(config, home, Local(hub.clone()))?);
        Ok(())
    }

    #[derive(Clone)]
    struct Local(Arc<Hub>);

    impl Daemon for Local {
        async fn publish(&self, scope: &Scope, event: Event) -> Result<(), String> {
            let (hub, site) = (&self.0, event.payload().site().unwrap_or_default());
            if loss::is_of_site(&event) {
                hub.note_gap();
            } else if !hub.lets_in(&event, &format_args!("site {site}")) {
                return Ok(());
            }
            hub.heap.note_read(event.weight());
            hub.publish_whole(scope, event).await
        }

        fn cause_of(&self, event: &Event) -> Option<String> {
            self.0.reactor.cause_of(event)
        }
    }
}

#[cfg(not(feature = "nats"))]
mod bridge {
    use crate::Config;
    use crate::hub::Hub;

    pub(crate) enum Bridge {}

    impl Bridge {
        pub(crate) fn stats(&self) -> tagbus_nats::Stats {
            match *self {}
        }
    }

    pub(crate) fn check(config: &Config) -> Result<(), String> {
        match config.nats {
            Some(_) => Err("this build has no NATS; build it with the cargo feature `nats`".into()),
            None => Ok(()),
        }
    }

    pub(crate) fn start(hub: &Hub) -> Result<(), String> {
        check(&hub.config)
    }
}
