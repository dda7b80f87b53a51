//! `tagbus setup`: the files that put the daemon in place of a master's own publisher.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tagbus_salt::internal::{MasterConfig, Release};

use crate::output;
use crate::settings::installed_release;
use crate::status::Status;

/// Only a file that starts with this is ever replaced.
const MARK: &str = "# Written by `tagbus setup`, which replaces it when it is run again.\n";

const BACKEND: &str = "tagbus";
const LINES_FILE: &str = "zz-tagbus.conf";
const SHIM_FILE: &str = "fileserver/tagbus.py";

#[derive(clap::Args)]
pub struct Args {
    /// Write the files; without this they are only printed
    #[arg(long)]
    write: bool,

    /// The master's release, as in 3006.29 [default: as salt-master --version says]
    #[arg(long, value_name = "V")]
    salt_version: Option<Release>,

    /// The directory of the master's config [default: $SALT_CONFIG_DIR or /etc/salt]
    #[arg(short = 'c', long, value_name = "DIR")]
    salt_config: Option<PathBuf>,

    /// Where the systemd unit goes
    #[arg(long, value_name = "DIR", default_value = "/etc/systemd/system")]
    unit_dir: PathBuf,

    /// The daemon's own config file, for the unit to pass on [default: the one that it has]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Print {"files": [{"path", "text"}], "written", "start", "undo"}
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Plan {
    files: Vec<File>,
    written: bool,
    start: Vec<String>,
    undo: Vec<String>,
}

#[derive(Serialize)]
struct File {
    path: String,
    text: String,
}

pub fn run(args: &Args) -> Result<Status> {
    let plan = plan(args)?;
    if args.write {
        for File { path, .. } in &plan.files {
            let is_ours = !Path::new(path).exists()
                || fs::read(path).is_ok_and(|it| it.starts_with(MARK.as_bytes()));
            ensure!(is_ours, "{path} is there already, and tagbus did not write it; move it away");
        }
        plan.files.iter().try_for_each(write)?;
        check_in_force(args, &plan.files[2])?;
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
        let lead = if args.write {
            "\nTo"
        } else {
            "Nothing has been written; --write does that. Then, to"
        };
        writeln!(out, "{lead} start:\n    {}", plan.start.join("\n    "))?;
        writeln!(out, "\nTo undo:\n    {}", plan.undo.join("\n    "))?;
    }
    out.flush()?;
    Ok(Status::Done)
}

/// The master may run as another user, so the modes do not follow the umask.
fn write(File { path, text }: &File) -> Result<()> {
    let write = || {
        let new_dirs: Vec<_> =
            Path::new(path).ancestors().skip(1).take_while(|dir| !dir.exists()).collect();
        for dir in new_dirs.into_iter().rev() {
            fs::create_dir(dir)?;
            fs::set_permissions(dir, Permissions::from_mode(0o755))?;
        }
        fs::write(path, text)?;
        fs::set_permissions(path, Permissions::from_mode(0o644))
    };
    write().with_context(|| format!("cannot write {path}"))
}

/// A file under `include`, or another `default_include`, can keep ours from taking effect.
fn check_in_force(args: &Args, lines: &File) -> Result<()> {
    let master = MasterConfig::find(args.salt_config.as_deref())?;
    let has_shim = |dir: &String| Path::new(dir).join(SHIM_FILE).exists();
    ensure!(
        master.module_dirs.iter().any(has_shim)
            && master.fileserver_backend.iter().any(|it| it == BACKEND),
        "the master's config does not read {}, or overrides it; copy its settings to where yours are set",
        lines.path
    );
    Ok(())
}

fn plan(args: &Args) -> Result<Plan> {
    let master = MasterConfig::find_without(args.salt_config.as_deref(), LINES_FILE)?;
    ensure!(
        !master.is_cluster,
        "this master is in a cluster, which runs inside Salt's own publisher"
    );
    let release = match args.salt_version {
        Some(release) => Some(release),
        None => installed_release()?,
    };
    ensure!(
        release.is_some() || !args.write,
        "salt-master is not on the PATH; give --salt-version"
    );
    if release.is_none() {
        output::warn(
            "salt-master is not on the PATH, so the unit lacks its release; give --salt-version",
        );
    }
    let release = release.map_or("VERSION".into(), |release| release.to_string());
    let config_file = master.file.clone().unwrap_or("/etc/salt/master".into());
    let dir = config_file.with_file_name("");
    let modules = text_of(&dir.join(BACKEND))?;

    let mut command = vec![text_of(&std::env::current_exe()?)?, "daemon".into()];
    command.extend([
        "--salt-config".into(),
        text_of(&config_file)?,
        "--salt-version".into(),
        release,
    ]);
    let unit_file = args.unit_dir.join("tagbus.service");
    if let Some(file) = &args.config.clone().or_else(|| config_of(&unit_file)) {
        crate::settings::read_config(file)?;
        command.extend(["--config".into(), text_of(file)?]);
    }
    // The master's file is last, so that a failure halfway leaves Salt as it was.
    let files = [
        (Path::new(&modules).join(SHIM_FILE), tagbus_daemon::SHIM.into()),
        (unit_file, unit(&command)),
        (dir.join("master.d").join(LINES_FILE), master_lines(&master, &modules)),
    ];
    let file = |(path, text): (PathBuf, String)| {
        Ok(File { path: text_of(&path)?, text: format!("{MARK}{text}") })
    };
    let files: Vec<_> = files.into_iter().map(file).collect::<Result<_>>()?;

    let removed = shlex::try_join([&modules, &files[1].path, &files[2].path].map(String::as_str))?;
    let systemctl = |verb: &str| format!("systemctl {verb}");
    Ok(Plan {
        start: ["daemon-reload", "stop salt-master", "enable --now tagbus", "start salt-master"]
            .map(systemctl)
            .into(),
        undo: vec![
            systemctl("stop salt-master"),
            systemctl("disable --now tagbus"),
            format!("rm -r {removed}"),
            systemctl("daemon-reload"),
            systemctl("start salt-master"),
        ],
        written: args.write,
        files,
    })
}

/// The config file that an earlier run gave to the unit.
fn config_of(unit: &Path) -> Option<PathBuf> {
    let unit = fs::read_to_string(unit).ok()?;
    let words = shlex::split(unit.lines().find_map(|line| line.strip_prefix("ExecStart="))?)?;
    let file = words.iter().skip_while(|&word| word != "--config").nth(1)?;
    Some(file.replace("%%", "%").replace("$$", "$").into())
}

/// A path as it can stand in a config file.
fn text_of(path: &Path) -> Result<String> {
    let text = std::path::absolute(path)?.into_os_string().into_string().ok();
    let text = text.filter(|text| !text.contains(char::is_control));
    text.with_context(|| format!("the path {} cannot go into a config file", path.display()))
}

/// An included file replaces the main one's lists, so each has the master's present entries too.
fn master_lines(master: &MasterConfig, modules: &str) -> String {
    let with = |list: &[String], ours: &str| {
        let others = list.iter().map(String::as_str).filter(|&entry| entry != ours);
        serde_json::Value::from_iter(others.chain([ours]))
    };
    format!(
        "# These two lists repeat the master's own. After changing those, run it again.\n\
         module_dirs: {}\n\
         fileserver_backend: {}\n\
         fileserver_verify_config: true\n",
        with(&master.module_dirs, modules),
        with(&master.fileserver_backend, BACKEND),
    )
}

fn unit(command: &[String]) -> String {
    let quote = |word: &String| match word
        .chars()
        .all(|it| it.is_ascii_alphanumeric() || "/._-".contains(it))
    {
        true => word.clone(),
        false => format!(
            "\"{}\"",
            word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%").replace('$', "$$")
        ),
    };
    format!(
        "[Unit]\n\
         Description=Event publisher for Salt, in bounded memory\n\
         Before=salt-master.service\n\
         \n\
         [Service]\n\
         Type=notify\n\
         ExecStart={}\n\
         ExecReload=kill -HUP $MAINPID\n\
         KillMode=mixed\n\
         Restart=on-failure\n\
         RestartSec=200ms\n\
         RestartPreventExitStatus=2\n\
         WatchdogSec=30\n\
         LimitNOFILE=65536\n\
         \n\
         [Install]\n\
         WantedBy=multi-user.target salt-master.service\n",
        command.iter().map(quote).collect::<Vec<_>>().join(" ")
    )
}
