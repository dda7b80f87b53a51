//! Edge minions. Each is linked to a small bus of its own, so that it reaches the daemon's bus
//! only through its [`Bridge`].

mod bridge;
mod translate;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use serial2_tokio::SerialPort;
use tagbus_tokio::link::{self, Link, Notice, Options, Stopped};
use tagbus_tokio::{Bus, Limits, Pattern, Queue};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use self::bridge::Bridge;
use crate::config::{Address, LinkConfig};
use crate::error::Error;
use crate::rules::Rules;

const REDIAL: Duration = Duration::from_millis(500);
const DIAL_PATIENCE: Duration = Duration::from_secs(10);

/// Returns what tells whether the link is up.
pub(crate) fn attach(
    config: &LinkConfig,
    bus: &crate::bus::Bus,
    rules: &Arc<Rules>,
    stopping: CancellationToken,
) -> Result<Arc<AtomicBool>, Error> {
    let limits = Limits::default().scopes(2).waits(2).subscriptions(2).timers(1).filters(0);
    let device = Bus::try_new(limits.events(512).event_bytes(1 << 20).queue_entries(512))?;
    let options = Options::DEFAULT.queue(Queue::new(256));
    let link = Link::new(
        device.scope("link")?,
        Pattern::prefix(tagbus_edge_protocol::FROM_MINION),
        options,
    )?;
    let is_up = Arc::new(AtomicBool::new(false));
    tokio::spawn(
        Bridge::new(config, bus, rules.clone(), is_up.clone(), device.scope("bridge")?)?.run(),
    );
    tokio::spawn(stopping.run_until_cancelled_owned(keep_dialling(
        is_up.clone(),
        config.clone(),
        link,
    )));
    Ok(is_up)
}

async fn keep_dialling(
    is_up: Arc<AtomicBool>,
    config: LinkConfig,
    mut link: Link<Pattern<'static>>,
) {
    let (id, mut last_problem) = (&config.id, String::new());
    let notify = |notice| match notice {
        Notice::Up | Notice::Down => {
            is_up.store(notice == Notice::Up, Relaxed);
            info!(id, "an edge minion is {}", if notice == Notice::Up { "up" } else { "down" });
        }
        Notice::Gap(gap) => warn!(id, "on the way from an edge minion, {gap}"),
        Notice::Incompatible(version) => {
            warn!(id, version, "an edge minion speaks another version of the link")
        }
        Notice::Echo => {
            warn!(id, "the line to an edge minion echoes; check its cable and its transceiver")
        }
        Notice::WrongEvents => {
            warn!(id, "an edge minion has typed events, and the daemon takes only bytes")
        }
        _ => {}
    };
    loop {
        let problem = match dial(&config, &mut link, notify).await {
            Ok(Stopped::Ended(_)) => return,
            Ok(stopped) => stopped.to_string(),
            Err(error) => error.to_string(),
        };
        if problem != last_problem {
            warn!(
                id,
                address = config.address.to_string(),
                "cannot reach an edge minion: {problem}; it will be dialled again"
            );
        }
        last_problem = problem;
        sleep(REDIAL).await;
    }
}

async fn dial(
    config: &LinkConfig,
    link: &mut Link<Pattern<'static>>,
    notify: impl FnMut(Notice),
) -> io::Result<Stopped<io::Error>> {
    Ok(match &config.address {
        Address::Serial(path) => {
            link::run(link, SerialPort::open(path, config.baud)?, notify).await
        }
        Address::Tcp(address) => {
            let stream = timeout(DIAL_PATIENCE, TcpStream::connect(address)).await??;
            stream.set_nodelay(true)?;
            link::run(link, stream, notify).await
        }
    })
}
