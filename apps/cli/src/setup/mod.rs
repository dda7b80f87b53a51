//! `tagbus setup`: the files that run the daemon or the gateway beside Salt.

mod master;
mod plan;
mod unit;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use tagbus_reactor::SaltReactor;
use tagbus_salt::internal::{MasterConfig, MinionConfig, Release};
use tagbus_service::file::ConfigFile;

use self::master::{BACKEND, LINES_FILE, SHIM_FILE};
use self::plan::{File, Plan, removal, systemctl, text_of};
use self::unit::{config_of, unit};
use crate::output;
use crate::settings::{installed_release, read_config};
use crate::status::Status;

#[derive(clap::Args)]
pub struct Args {
    /// Write the files; without this they are only printed
    #[arg(long)]
    write: bool,
    /// Run the daemon beside a master's or a minion's own publisher, and not in its place
    #[arg(long, conflicts_with_all = ["gateway", "salt_version"])]
    attach: bool,
    /// Run the gateway, and not the daemon
    #[arg(long, conflicts_with = "salt_version")]
    gateway: bool,
    /// The master's release, as in 3006.29 [default: as salt-master --version says]
    #[arg(long, value_name = "V")]
    salt_version: Option<Release>,
    /// The directory of the master's config, or with --attach a minion's config [default: $SALT_CONFIG_DIR or /etc/salt]
    #[arg(short = 'c', long, value_name = "DIR")]
    salt_config: Option<PathBuf>,
    /// Where the systemd unit goes
    #[arg(long, value_name = "DIR", default_value = "/etc/systemd/system")]
    unit_dir: PathBuf,
    /// The daemon's or the gateway's own config file, for the unit to pass on [default: the one that it has]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print {"files": [{"path", "text"}], "written", "start", "undo"}
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Status> {
    let minion = MinionConfig::find(args.salt_config.as_deref())?;
    let mut plan = match &minion {
        Some(minion) => for_minion(args, minion)?,
        None if args.gateway => for_gateway(args)?,
        None => for_master(args)?,
    };
    if args.write {
        plan.write()?;
        minion.map_or_else(
            || master::check_in_force(args.salt_config.as_deref(), &plan),
            |_| Ok(()),
        )?;
    }
    let mut out = output::stdout();
    if args.json {
        output::json_line(&mut out, &plan)?;
    } else {
        for File { path, text } in &plan.files {
            match args.write {
                true => writeln!(out, "wrote {path}")?,
                false => writeln!(out, "==> {path} <==\n{text}")?,
            }
        }
        let start = if args.write {
            "\nTo start"
        } else {
            "Nothing has been written; --write does that. Then, to start"
        };
        let steps = [
            (start, &plan.start),
            ("\nTo switch back to Salt's reactor", &plan.switch_back),
            ("\nTo undo", &plan.undo),
        ];
        for (lead, commands) in steps.iter().filter(|(_, commands)| !commands.is_empty()) {
            writeln!(out, "{lead}:\n    {}", commands.join("\n    "))?;
        }
    }
    out.flush()?;
    Ok(Status::Done)
}

/// A unit that is being made.
struct Service {
    name: &'static str,
    file: PathBuf,
    config: Option<PathBuf>,
    command: Vec<String>,
}

impl Service {
    fn new(args: &Args, name: &'static str, words: &[&str]) -> Result<Self> {
        let file = args.unit_dir.join(format!("{name}.service"));
        let program = std::env::current_exe()?;
        // The new unit hides any that was installed with the program, and so takes over its config.
        let packaged = program.with_file_name(format!("../lib/systemd/system/{name}.service"));
        let config =
            args.config.clone().or_else(|| config_of(&file)).or_else(|| config_of(&packaged));
        let mut command = vec![text_of(&program)?];
        command.extend(words.iter().map(|&word| word.into()));
        if let Some(file) = &config {
            command.extend(["--config".into(), text_of(file)?]);
        }
        Ok(Self { name, file, config, command })
    }

    fn daemon_config(&self) -> Result<Option<tagbus_daemon::Config>> {
        self.config.as_deref().map(|file| Ok(read_config(file)?.0)).transpose()
    }

    /// The plan for a service that changes nothing of Salt's.
    fn beside(&self, salt: &str, description: &str) -> Result<Plan> {
        let (mut plan, name) = (Plan::default(), self.name);
        let path = plan.add(
            self.file.clone(),
            &unit(description, &format!("After={salt}.service"), "", &self.command),
        )?;
        plan.start =
            systemctl(["daemon-reload", &format!("enable {name}"), &format!("restart {name}")]);
        plan.undo = [
            systemctl([&format!("disable --now {name}")]),
            vec![removal(&[path])?],
            systemctl(["daemon-reload"]),
        ]
        .concat();
        Ok(plan)
    }
}

fn for_minion(args: &Args, minion: &MinionConfig) -> Result<Plan> {
    ensure!(
        args.attach,
        "{} is a minion's config; give --attach to watch that minion",
        minion.file.display()
    );
    let service = Service::new(
        args,
        "tagbus-minion",
        &["daemon", "--attach", "--salt-config", &text_of(&minion.file)?],
    )?;
    service.daemon_config()?;
    service.beside("salt-minion", "Watches a Salt minion's memory and events")
}

fn for_gateway(args: &Args) -> Result<Plan> {
    let salt = file_of(&MasterConfig::find(args.salt_config.as_deref())?);
    let service =
        Service::new(args, "tagbus-gateway", &["gateway", "--salt-config", &text_of(&salt)?])?;
    if let Some(file) = &service.config {
        let read = ConfigFile::read(file).and_then(|it| it.settings::<tagbus_gateway::Config>());
        read.with_context(|| file.display().to_string())?;
    }
    service.beside("salt-master", "HTTP API for Salt, in bounded memory")
}

fn for_master(args: &Args) -> Result<Plan> {
    let without = |name| MasterConfig::find_without(args.salt_config.as_deref(), Some(name));
    let master = without(LINES_FILE)?;
    let (salt, dir) = (text_of(&file_of(&master))?, file_of(&master).with_file_name(""));
    let (service, mut plan);
    if args.attach {
        ensure!(
            !dir.join("master.d").join(LINES_FILE).exists(),
            "the daemon is set up as this master's publisher, where it does all that --attach does; `tagbus setup` says how to undo that"
        );
        service = Service::new(args, "tagbus", &["daemon", "--attach", "--salt-config", &salt])?;
        plan = service
            .beside("salt-master", "Runs rules beside a Salt master, and watches its memory")?;
    } else {
        ensure!(
            !master.is_cluster,
            "this master is in a cluster, which runs inside Salt's own publisher"
        );
        service = Service::new(
            args,
            "tagbus",
            &["daemon", "--salt-config", &salt, "--salt-version", &release(args)?],
        )?;
        plan = as_publisher(&service, &master, &dir)?;
    }
    if let Some(table) = service.daemon_config()?.and_then(|config| config.salt_reactor) {
        table.read(Some(salt.as_ref())).map_err(Error::msg).context("for [salt_reactor]")?;
        let removal = removal(&master::turn_reactor_off(&mut plan, &dir)?)?;
        plan.switch_back = [vec![removal.clone()], systemctl(["restart salt-master"])].concat();
        plan.undo.insert(0, removal);
        if args.attach {
            [&mut plan.start, &mut plan.undo]
                .into_iter()
                .for_each(|it| it.extend(systemctl(["restart salt-master"])));
        }
    } else if !master.has_reactor() && without(SaltReactor::SWITCH)?.has_reactor() {
        output::warn(
            "Salt's reactor is turned off, and the daemon's config has no [salt_reactor], so nothing runs its files; remove master.d/zz-tagbus-reactor-*.conf",
        );
    }
    Ok(plan)
}

fn as_publisher(service: &Service, master: &MasterConfig, dir: &Path) -> Result<Plan> {
    let (mut plan, modules) = (Plan::default(), text_of(&dir.join(BACKEND))?);
    let description = "Event publisher for Salt, in bounded memory";
    plan.add(Path::new(&modules).join(SHIM_FILE), tagbus_daemon::SHIM)?;
    let unit = plan.add(
        service.file.clone(),
        &unit(description, "Before=salt-master.service", " salt-master.service", &service.command),
    )?;
    // The master's file is last, so that a failure halfway leaves Salt as it was.
    let lines =
        plan.add(dir.join("master.d").join(LINES_FILE), &master::lines(master, &modules))?;
    plan.start = systemctl([
        "daemon-reload",
        "stop salt-master",
        "enable tagbus",
        // It may be running already, attached to Salt's publisher.
        "restart tagbus",
        "start salt-master",
    ]);
    let steps = [
        systemctl(["stop salt-master", "disable --now tagbus"]),
        vec![removal(&[modules, unit, lines])?],
        systemctl(["daemon-reload", "start salt-master"]),
    ];
    Ok(Plan { undo: steps.concat(), ..plan })
}

fn release(args: &Args) -> Result<String> {
    let release = args.salt_version.map_or_else(installed_release, |it| Ok(Some(it)))?;
    ensure!(
        release.is_some() || !args.write,
        "salt-master is not on the PATH; give --salt-version"
    );
    if release.is_none() {
        output::warn(
            "salt-master is not on the PATH, so the unit lacks its release; give --salt-version",
        );
    }
    Ok(release.map_or("VERSION".into(), |release| release.to_string()))
}

fn file_of(master: &MasterConfig) -> PathBuf {
    master.file.clone().unwrap_or("/etc/salt/master".into())
}
