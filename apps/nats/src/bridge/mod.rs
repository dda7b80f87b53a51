//! The bridge: one task that exports, one for each site that is imported from, and their `line`
//! to a server.

mod claim;
mod export;
mod import;
mod jetstream;
mod line;
mod login;
mod names;
mod note;
mod shared;
mod stream;

use std::sync::{Arc, Mutex};

use tagbus_core::{Error, OccupantKind, QueueStats};
use tagbus_service::lock;
use tagbus_service::units::show_size;

use self::line::Line;
use self::login::Login;
use self::shared::Shared;
pub use self::shared::{Daemon, Home};
use crate::config::Config;
use crate::stats::Stats;

/// A running bridge.
pub struct Bridge(Arc<Shared>);

impl Bridge {
    /// Checks that the settings are whole, and that their files can be read.
    ///
    /// # Errors
    /// What is wrong, and what to do about it.
    pub fn check(config: &Config, budget: usize, max_frame: usize) -> Result<(), String> {
        Login::of(config)?.options()?;
        if config.site.is_empty() {
            Err("NATS needs a name for this site; give --site, or `site` under [nats]".into())
        } else if config.export.is_empty() && config.import.is_empty() {
            Err("nothing would go through NATS; give --export or --import, as in 'salt/job/*'"
                .into())
        } else if config.backlog.is_some_and(|backlog| backlog > budget) {
            Err("the backlog for NATS is part of the budget; raise that, or lower `backlog`".into())
        } else if config.max_event.is_some_and(|len| len > max_frame) {
            Err(format!(
                "max_event is over max_frame, which is {}; raise that and the budget",
                show_size(max_frame as u64)
            ))
        } else {
            Ok(())
        }
    }

    /// Subscribes to what is exported, and connects in the background.
    ///
    /// # Errors
    /// As for [`check`](Self::check), or if the bus has no room.
    pub fn start(config: &Config, home: Home, daemon: impl Daemon) -> Result<Self, String> {
        Self::check(config, home.budget, home.max_frame)?;
        let no_room = |error: Error| format!("cannot start the bridge to NATS: {error}");
        let scope = Arc::new(home.bus.scope("nats").map_err(no_room)?);
        let stats = Mutex::new(Stats { site: config.site.clone(), ..Stats::default() });
        let (heard_at, objection) = Default::default();
        let shared = Arc::new(Shared {
            config: config.clone(),
            home,
            scope: scope.id(),
            stats,
            heard_at,
            objection,
        });
        let line = Line::dial(shared.clone(), Login::of(config)?);
        tokio::spawn(
            shared
                .home
                .stopping
                .clone()
                .run_until_cancelled_owned(claim::keep(shared.clone(), line.clone())),
        );
        if !config.export.is_empty() {
            export::start(&shared, &scope, line.clone(), daemon.clone()).map_err(no_room)?;
        }
        if !config.import.is_empty() {
            import::start(&shared, &scope, line, daemon);
        }
        Ok(Self(shared))
    }

    /// Its usage.
    pub fn stats(&self) -> Stats {
        let (mut stats, mut queue) = (self.0.stats().clone(), QueueStats::default());
        self.0.home.bus.for_each_occupant(|occupant| match occupant.kind {
            OccupantKind::Subscription(found) if occupant.scope == self.0.scope => queue = found,
            _ => {}
        });
        stats.backlog_events += queue.queued;
        stats.backlog_bytes += queue.queued_bytes;
        stats.dropped += queue.lost;
        let heard_at = lock(&self.0.heard_at);
        for (name, site) in &mut stats.sites {
            site.silent_s = heard_at.get(name).map(|at| at.elapsed().as_secs_f64());
        }
        stats
    }
}
