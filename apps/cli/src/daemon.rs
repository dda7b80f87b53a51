//! `tagbus daemon`: puts the flags over the config file, and runs until a signal.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tagbus_daemon::{Config, LinkConfig};
use tagbus_salt::Release;
use tagbus_service::file::ConfigFile;
use tagbus_service::{log, units};

use crate::{Status, live, setup};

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

    /// A TOML file of settings; flags override it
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

    /// Log in JSON Lines
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Status> {
    let mut config = match &args.config {
        Some(file) => ConfigFile::read(file)
            .and_then(|it| it.settings())
            .with_context(|| file.display().to_string())?,
        None => Config::default(),
    };
    config.sock_dir = args.sock_dir.or(config.sock_dir);
    config.salt_version = args.salt_version.or(config.salt_version);
    config.salt_config = args.salt_config.or(config.salt_config);
    config.budget = args.budget.unwrap_or(config.budget);
    config.max_frame = args.max_frame.or(config.max_frame);
    config.job_done |= args.job_done;
    for text in &args.link {
        let link = LinkConfig::from_flag(text, config.links.len() + 1);
        config
            .links
            .push(link.map_err(|expected| anyhow!("cannot use --link {text}: {expected}"))?);
    }
    if config.salt_config.is_some() && config.salt_version.is_none() {
        let problem = "the master's release sets its framing, and salt-master is not on the PATH to tell; give --salt-version";
        config.salt_version = Some(setup::installed_release()?.context(problem)?);
    }
    if args.check {
        tagbus_daemon::check(&config)?;
        writeln!(
            std::io::stdout(),
            "{}",
            if args.json { r#"{"ok":true}"# } else { "the settings are good" }
        )?;
        return Ok(Status::Done);
    }

    let (stop, stopped) = tokio::sync::oneshot::channel();
    live::on_signal(&[SIGINT, SIGTERM], || _ = stop.send(()))?;
    let mut hangups = signal_hook::iterator::Signals::new([SIGHUP])?;
    std::thread::spawn(move || hangups.forever().for_each(|_| log::note_hangup()));
    let _flusher = log::start(config.log, args.json);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(tagbus_daemon::run(config, async { _ = stopped.await }));
    // A name lookup for a link may be under way.
    runtime.shutdown_background();
    outcome?;
    Ok(Status::Done)
}
