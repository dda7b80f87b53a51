//! `tagbus daemon`: puts the flags over the config file, and runs until a signal.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow};
use tagbus_daemon::{Config, LinkConfig, Reloads};
use tagbus_gateway::{Listening, listen_address};
use tagbus_salt::internal::Release;
use tagbus_service::file::{ConfigFile, Settings};
use tagbus_service::{log, units};

use crate::settings::{installed_release, read_config, settings_in};
use crate::status::Status;
use crate::{gateway, service};

const TABLES_OF_THE_BUS: [&str; 5] = ["readers", "client", "link", "nats", "gateway"];

#[derive(clap::Args)]
pub struct Args {
    /// Where the sockets go [default: the user's runtime directory]
    #[arg(long, value_name = "DIR", env = "TAGBUS_SOCK_DIR")]
    sock_dir: Option<PathBuf>,

    /// The master's release, as in 3006.29, whose framing readers get [default: with -c, the installed one; else the newest]
    #[arg(long, value_name = "V")]
    salt_version: Option<Release>,

    /// Take the sockets' directory, owner and ipc_mode from the master's config in this directory
    #[arg(short = 'c', long, value_name = "DIR")]
    salt_config: Option<PathBuf>,

    /// Only run the config's rules and watch Salt's processes, beside a master's or a minion's own publisher
    #[arg(long)]
    attach: bool,

    /// A TOML file of settings and rules, which SIGHUP reloads; flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Check the settings, and exit
    #[arg(long)]
    check: bool,

    /// The most memory that events may take [default: 128MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    budget: Option<usize>,

    /// Refuse a frame that is larger than this [default: 64MiB or half the budget, whichever is less]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    max_frame: Option<usize>,

    /// End each job with a tagbus/job/JID/done event
    #[arg(long)]
    job_done: bool,

    /// Attach an edge minion at serial:PATH or tcp:HOST:PORT; its id is edge-1, edge-2, ... unless given
    #[arg(long, value_name = "[ID=]ADDRESS")]
    link: Vec<String>,

    /// Join other sites through these NATS servers; credentials and TLS go in the config
    #[arg(long, value_name = "URL")]
    nats: Vec<String>,

    /// This site's name, which no other daemon on those servers may have
    #[arg(long, value_name = "NAME")]
    site: Option<String>,

    /// Send the events that match this glob to the other sites; may be repeated
    #[arg(long, value_name = "PATTERN")]
    export: Vec<String>,

    /// Take the other sites' events that match this glob; may be repeated
    #[arg(long, value_name = "PATTERN")]
    import: Vec<String>,

    /// Run the HTTP gateway in this process too, as a [gateway] table in the config does
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, value_parser = listen_address)]
    gateway: Option<Option<SocketAddr>>,

    /// Log in JSON Lines
    #[arg(long)]
    json: bool,
}

impl Args {
    fn override_in(&self, config: &mut Config) -> Result<()> {
        config.sock_dir = self.sock_dir.clone().or(config.sock_dir.take());
        config.salt_version = self.salt_version.or(config.salt_version);
        config.salt_config = self.salt_config.clone().or(config.salt_config.take());
        config.budget = self.budget.unwrap_or(config.budget);
        config.max_frame = self.max_frame.or(config.max_frame);
        config.attach |= self.attach;
        config.job_done |= self.job_done;
        if let Some(site) = &self.site {
            config.nats.get_or_insert_default().site = site.clone();
        }
        if [&self.nats, &self.export, &self.import].iter().any(|given| !given.is_empty()) {
            let nats = config.nats.get_or_insert_default();
            let lists = [&mut nats.url, &mut nats.export, &mut nats.import];
            for (list, given) in lists.into_iter().zip([&self.nats, &self.export, &self.import]) {
                if !given.is_empty() {
                    list.clone_from(given);
                }
            }
        }
        for text in &self.link {
            let link = LinkConfig::from_flag(text, config.links.len() + 1);
            config
                .links
                .push(link.map_err(|expected| anyhow!("cannot use --link {text}: {expected}"))?);
        }
        Ok(())
    }

    /// The release that was found at the start stands, as its framing does.
    fn read_again(&self, installed: Option<Release>) -> Result<Config> {
        let path = self.config.as_deref().context("it was started with no --config")?;
        let (mut config, _) = read_config(path)?;
        self.override_in(&mut config)?;
        config.salt_version = config.salt_version.or(installed);
        config.check().map_err(|(_, problem)| anyhow!(problem))?;
        config.add_salt_reactor().map_err(Error::msg)?;
        Ok(config)
    }
}

/// The settings of a start, checked.
struct Start {
    config: Config,
    http: Option<tagbus_gateway::Config>,
    installed: Option<Release>,
}

impl Start {
    fn of(args: &Args, file: Option<&ConfigFile>) -> Result<Self> {
        let name = || args.config.as_deref().unwrap_or(Path::new("")).display().to_string();
        let (mut config, mut http) =
            file.map(settings_in).transpose().with_context(name)?.unwrap_or_default();
        if let Some(address) = args.gateway {
            let http = http.get_or_insert_default();
            http.listen = address.unwrap_or(http.listen);
        }
        args.override_in(&mut config)?;
        let mut installed = None;
        if config.salt_config.is_some() && config.salt_version.is_none() && !config.attach {
            let problem = "the master's release sets its framing, and salt-master is not on the PATH to tell; give --salt-version";
            installed = Some(installed_release()?.context(problem)?);
            config.salt_version = installed;
        }
        config.add_salt_reactor().map_err(Error::msg)?;
        let sock_dir = tagbus_daemon::check(&config)?;
        if let Some(http) = &mut http {
            http.share_process(sock_dir, config.salt_config.clone());
        }
        Ok(Self { config, http, installed })
    }

    /// A master has no bus without its daemon, so a mistake in a rule costs only the rules.
    fn of_master(args: &Args, file: &ConfigFile, refusal: Error) -> Result<Self> {
        match Self::of(args, Some(&file.with_only(&TABLES_OF_THE_BUS))) {
            Ok(mut start) if start.config.salt_version.is_some() && !start.config.attach => {
                start.config.rules_refused = Some(format!("{refusal:#}"));
                Ok(start)
            }
            _ => Err(refusal),
        }
    }
}

pub fn run(args: Args) -> Result<Status> {
    let file = args
        .config
        .as_deref()
        .map(|path| ConfigFile::read(path).with_context(|| path.display().to_string()))
        .transpose()?;
    let Start { config, http, installed } = match (Start::of(&args, file.as_ref()), file) {
        (Err(refusal), Some(file)) if !args.check => Start::of_master(&args, &file, refusal)?,
        (start, _) => start?,
    };
    let http = http.map(gateway::prepare).transpose()?;
    if args.check {
        return service::report_good(args.json);
    }

    let (http, as_json) = (http.map(gateway::listen).transpose()?, args.json);
    let (reloaded, reloads) = tokio::sync::mpsc::channel(1);
    let renewal = http.as_ref().and_then(Listening::renewal);
    let stop = service::stop_signal(move || {
        renewal.iter().for_each(|renew| renew());
        _ = reloaded.blocking_send(args.read_again(installed).map_err(|it| format!("{it:#}")));
    })?;
    let _flusher = log::start(config.log, as_json);
    match http {
        None => service::on_one_thread(tagbus_daemon::run(config, stop, reloads))??,
        Some(http) => run_both(config, http, stop, reloads)?,
    }
    Ok(Status::Done)
}

/// The gateway has a thread of its own, so that TLS and JSON take no time from the daemon's.
/// Whichever of the two ends, the other stops too.
fn run_both(
    config: Config,
    http: Listening,
    stop: impl Future<Output = ()>,
    reloads: Reloads,
) -> Result<()> {
    let (daemon_is_up, daemon_is_stopping) = tokio::sync::oneshot::channel::<()>();
    let (gateway_is_up, gateway_has_ended) = tokio::sync::oneshot::channel::<()>();
    let gateway =
        std::thread::Builder::new().name("gateway".into()).spawn(move || -> Result<()> {
            let _until_the_end = gateway_is_up;
            gateway::serve(http, async { _ = daemon_is_stopping.await })
        })?;
    let stop = async move {
        let _until_the_stop = daemon_is_up;
        tokio::select! {
            () = stop => {}
            _ = gateway_has_ended => {}
        }
    };
    let daemon = service::on_one_thread(tagbus_daemon::run(config, stop, reloads));
    let gateway = gateway.join().map_err(|_| anyhow!("the gateway has panicked"));
    daemon??;
    gateway?
}
