//! The daemon as one site of several: what the bridge to NATS needs of it, and what its own readers
//! see of the other sites.

use tagbus_salt::Event;
use tagbus_salt::internal::loss;
use tagbus_tokio::{Filter, Pattern};

pub(crate) use self::bridge::{Bridge, check, start};
use crate::config::Config;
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
    use std::path::Path;
    use std::sync::Arc;

    pub(crate) use tagbus_nats::Bridge;
    use tagbus_nats::{Daemon, Home};
    use tagbus_salt::Event;
    use tagbus_salt::internal::loss;
    use tagbus_tokio::Tagged;

    use crate::bus::{Bus, Scope};
    use crate::config::Config;
    use crate::rules::Rules;
    use crate::tasks::Tasks;

    pub(crate) fn check(config: &Config) -> Result<(), String> {
        config
            .nats
            .iter()
            .try_for_each(|nats| Bridge::check(nats, config.budget, config.frame_len_max()))
    }

    pub(crate) fn start(
        config: &Config,
        dir: &Path,
        bus: &Bus,
        rules: &Arc<Rules>,
        tasks: &Tasks,
    ) -> Result<Option<Bridge>, String> {
        let Some(nats) = &config.nats else { return Ok(None) };
        let home = Home {
            bus: bus.clone(),
            budget: config.budget,
            max_frame: config.frame_len_max(),
            dir: dir.into(),
            stopping: tasks.stopping.clone(),
            inbound: tasks.inbound.clone(),
            outbound: tasks.outbound.clone(),
        };
        rules.reactor.join(&nats.site);
        Bridge::start(nats, home, Local(rules.clone())).map(Some)
    }

    #[derive(Clone)]
    struct Local(Arc<Rules>);

    impl Daemon for Local {
        async fn publish(&self, scope: &Scope, event: Event) -> Result<(), String> {
            let (rules, site) = (&self.0, event.payload().site().unwrap_or_default());
            if loss::is_of_site(&event) {
                rules.note_gap();
            } else if !rules.lets_in(&event, &format_args!("site {site}")) {
                return Ok(());
            }
            rules.inlet.heap.note_read(event.weight());
            rules.inlet.publish_whole(scope, event, |it| it).await
        }

        fn cause_of(&self, event: &Event) -> Option<String> {
            self.0.reactor.cause_of(event)
        }
    }
}

#[cfg(not(feature = "nats"))]
mod bridge {
    use crate::config::Config;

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

    pub(crate) fn start<A, B, C, D>(
        config: &Config,
        _: A,
        _: B,
        _: C,
        _: D,
    ) -> Result<Option<Bridge>, String> {
        check(config).map(|()| None)
    }
}
