//! The daemon as a bus's publisher: puts its parts together, runs them, and stops them in order.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sd_notify::NotifyState;
use tagbus_salt::internal::native::Greeting;
use tagbus_service::housekeeping::keep_house;
use tagbus_service::lock;
use tagbus_tokio::Pool;
use tokio::time::timeout;
use tracing::{error, info, warn};

use crate::budget::Shares;
use crate::bus::Bus;
use crate::clients::Clients;
use crate::config::Config;
use crate::desk::Desk;
use crate::endpoints::Endpoints;
use crate::error::Error;
use crate::heap::Heap;
use crate::holds::referee;
use crate::inlet::Inlet;
use crate::intake::Intake;
use crate::jobs::Jobs;
use crate::reload::{self, Reloads};
use crate::rules::Rules;
use crate::sockets::Sockets;
use crate::stats::Reporter;
use crate::tasks::Tasks;
use crate::{accept, fleet, link};

pub(crate) async fn run(
    config: Config,
    stop: impl Future<Output = ()>,
    reloads: Reloads,
) -> Result<(), Error> {
    let (endpoints, shares) = (Endpoints::checked(&config)?, Shares::of(&config));
    let master = reload::prepare(&config, &endpoints.dir, &config).map_err(Error::Settings)?;
    let bus = Bus::try_new(shares.limits(&config))?;
    let (sockets, listeners) = Sockets::open(&endpoints)?;
    let desk = Arc::new(assemble(&config, &endpoints, &bus, &shares)?);
    for (door, listener) in listeners {
        desk.tasks.inbound.spawn(accept::serve(desk.clone(), door, listener));
    }
    let Reporter { clients, rules, .. } = &desk.reporter;
    rules.reactor.load(&config.rules(), master);
    rules.listen(shares.for_rules);
    let config = config.without_rules();
    announce(&config, &endpoints, rules);

    let (inlet, tending) = (&rules.inlet, desk.clone());
    if inlet.jobs.is_some() {
        tokio::spawn(inlet.clone().end_jobs(bus.scope("job")?));
    }
    tokio::spawn(async move {
        let Reporter { clients, rules, .. } = &tending.reporter;
        referee::watch(&rules.inlet.intake.clock, clients, shares, || rules.backlog()).await
    });
    let apply = |new: &Config| {
        *lock(&clients.policies) = new.policies();
        inlet.processes.set_limits(new);
        rules.listen(shares.for_rules);
    };
    let chores = || {
        rules.reactor.review();
        clients.note_backlogs();
        inlet.heap.rest(bus.gauge(Pool::QueueEntries).used == 0);
        sockets.displaced().map(|path| Error::Displaced(path.into()))
    };
    inlet.processes.set_limits(&config);
    let watching = inlet.processes.run(&config, &endpoints.dir, &rules.reactor);
    let outcome = tokio::select! {
        () = stop => Ok(()),
        never = watching, if !endpoints.is_stand_alone => match never {},
        error = keep_house(true, chores) => Err(error),
        never = reload::follow(reloads, &config, &endpoints.dir, &rules.reactor, apply) => match never {},
    };
    _ = sd_notify::notify(&[NotifyState::Stopping]);
    sockets.remove();
    drain(&desk, &bus, config.drain).await;
    outcome
}

fn assemble(
    config: &Config,
    endpoints: &Endpoints,
    bus: &Bus,
    shares: &Shares,
) -> Result<Desk, Error> {
    let inlet = Inlet {
        intake: Intake::new(bus, shares, config.frame_len_max())?,
        heap: Heap::new(config.budget),
        traffic: Default::default(),
        processes: Default::default(),
        jobs: config.job_done.then(|| Jobs::new(config, endpoints.syndics)),
    };
    let rules = Arc::new(Rules::new(bus.clone(), inlet.into(), &config.reactor)?);
    let tasks = Arc::new(Tasks::default());
    let links = config
        .links
        .iter()
        .map(|it| Ok((it.id.clone(), link::attach(it, bus, &rules, tasks.stopping.clone())?)));
    let reporter = Reporter {
        started: Instant::now(),
        budget: config.budget,
        clients: Clients::new(bus.clone(), config.policies()).into(),
        links: links.collect::<Result<_, Error>>()?,
        bridge: fleet::start(config, &endpoints.dir, bus, &rules, &tasks)
            .map_err(Error::Settings)?,
        rules,
    };
    let greeting = Greeting {
        position: bus.position(),
        uptime_ms: 0,
        pub_framing: endpoints.pub_framing,
        tcp_ports: endpoints.tcp_ports,
        max_frame_bytes: config.frame_len_max(),
        links: config.links.iter().map(|link| link.id.clone()).collect(),
    };
    let imports = config.nats.as_ref().is_some_and(|nats| !nats.import.is_empty());
    let (salts_view, max_clients) = (fleet::salts_view(config, endpoints), config.max_clients);
    Ok(Desk { reporter, tasks, max_clients, greeting, salts_view, imports })
}

fn announce(config: &Config, endpoints: &Endpoints, rules: &Rules) {
    if let Some(problem) = &config.rules_refused {
        error!(problem, "no rule is in force; mend the config, and reload it");
        rules.reactor.note_reload(Some(problem));
    }
    endpoints.skipped.iter().for_each(|file| warn!("{file}; Salt skips it too"));
    tagbus_service::process::trim();
    let sock_dir = &*endpoints.dir.to_string_lossy();
    info!(sock_dir, pub_framing = ?endpoints.pub_framing, budget = config.budget, "listening");
    if !endpoints.is_stand_alone && config.salt_version.is_none() {
        warn!(
            "no --salt-version was given; the readers of Salt 3006.26 to the last 3006 will get nothing"
        );
    }
    _ = sd_notify::notify(&[NotifyState::Ready]);
}

/// Takes in what writers have already sent, lets the rules act on it, and gives it all to the
/// readers that are reading.
async fn drain(desk: &Desk, bus: &Bus, time: Duration) {
    let (tasks, Reporter { rules, bridge, .. }) = (&desk.tasks, &desk.reporter);
    info!("stopping");
    tasks.stopping.cancel();
    let drained = async {
        tasks.inbound.close();
        let work = async {
            tasks.inbound.wait().await;
            rules.reactor.finish_work(|| rules.backlog().queued == 0).await;
        };
        _ = timeout(time / 2, work).await;
        tasks.hurrying.cancel();
        tasks.inbound.wait().await;
        rules.reactor.stop(time / 4).await;
        bus.shutdown();
        tasks.outbound.close();
        tasks.outbound.wait().await;
    };
    if timeout(time, drained).await.is_err() {
        let undelivered: usize = bus.usage().labels.iter().map(|it| it.unread_events).sum();
        let unexported = bridge.as_ref().map(|bridge| bridge.stats().backlog_events);
        warn!(undelivered, unexported, "the drain time has passed");
        bus.shutdown();
    }
}
