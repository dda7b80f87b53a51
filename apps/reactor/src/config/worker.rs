//! `[[worker]]`: a pool of child processes.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use tagbus_service::units::read::some_size;

use super::read::{self, Texts};

pub(super) const MEMORY_EACH: usize = 512 << 20;

/// A pool of child processes.
#[derive(Clone, Debug, PartialEq)]
pub struct Worker {
    pub(crate) name: Arc<str>,
    pub(crate) command: Vec<String>,
    /// Where they run.
    pub dir: PathBuf,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) user: Option<String>,
    pub(crate) processes: usize,
    pub(crate) max_requests: usize,
    /// For all of them together.
    pub(crate) max_memory: usize,
    pub(crate) max_output: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WorkerTable {
    #[serde(deserialize_with = "read::name")]
    name: Option<Arc<str>>,
    command: Option<Texts>,
    dir: Option<PathBuf>,
    env: BTreeMap<String, String>,
    user: Option<String>,
    #[serde(deserialize_with = "read::count::<_, 1024>")]
    processes: Option<usize>,
    #[serde(deserialize_with = "read::count::<_, 1_000_000_000>")]
    max_requests: Option<usize>,
    #[serde(deserialize_with = "some_size")]
    max_memory: Option<usize>,
    #[serde(deserialize_with = "some_size")]
    max_output: Option<usize>,
}

impl<'de> Deserialize<'de> for Worker {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        read::table(input, |mut table: WorkerTable| {
            let name = table.name.take().ok_or("a worker needs a `name`")?;
            Self::new(name.clone(), table)
                .map_err(|problem| format!("in the worker {name:?}, {problem}"))
        })
    }
}

impl Worker {
    fn new(name: Arc<str>, table: WorkerTable) -> Result<Self, &'static str> {
        let command = table.command.map(Texts::into_command).transpose()?.unwrap_or_default();
        let processes = table.processes.unwrap_or(1);
        let max_memory = table.max_memory.unwrap_or(MEMORY_EACH.saturating_mul(processes));
        let max_output = table.max_output.unwrap_or(16 << 20);
        let texts = || command.iter().chain(table.env.keys()).chain(table.env.values());
        if command.first().is_none_or(String::is_empty) {
            return Err("it needs a `command`, such as [\"python3\", \"worker.py\"]");
        } else if texts().any(|text| text.contains('\0'))
            || table.env.keys().any(|it| it.is_empty() || it.contains('='))
        {
            return Err("the command or `env` has a NUL, or a name in `env` is empty or has a =");
        } else if max_memory < 1 << 20 {
            return Err("max_memory must be at least 1MiB; give its unit, as in \"100MiB\"");
        } else if !(1..=1 << 30).contains(&max_output) {
            return Err("max_output must be from 1 byte to 1GiB");
        }
        let (dir, max_requests) =
            (table.dir.unwrap_or(".".into()), table.max_requests.unwrap_or(10_000));
        let WorkerTable { env, user, .. } = table;
        Ok(Self { name, command, dir, env, user, processes, max_requests, max_memory, max_output })
    }

    pub(crate) fn account(&self) -> Result<Option<uzers::User>, String> {
        let find = |name: &String| {
            uzers::get_user_by_name(name).ok_or_else(|| format!("there is no user {name:?}"))
        };
        self.user.as_ref().map(find).transpose()
    }

    pub(super) fn check_startable(&self) -> Result<(), String> {
        let (program, me) = (&self.command[0], uzers::get_effective_uid());
        let is_program = |dir: &Path| {
            let file = self.dir.join(dir).join(program).metadata();
            file.is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        };
        let search = self.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
        let problem = match self.account() {
            Err(problem) => problem,
            Ok(Some(user)) if me != 0 && user.uid() != me => "only root can set its `user`".into(),
            _ if !self.dir.is_dir() => format!("{} is not a directory", self.dir.display()),
            _ if program.contains('/') && !is_program(Path::new("")) => {
                format!("{program:?} is not there, or is not executable")
            }
            _ if !program.contains('/')
                && search
                    .is_some_and(|it| !std::env::split_paths(&it).any(|dir| is_program(&dir))) =>
            {
                format!(
                    "{program:?} is not on the PATH; for a file beside the config, write \"./{program}\""
                )
            }
            _ => return Ok(()),
        };
        Err(format!("the worker {:?} cannot be started: {problem}", self.name))
    }
}
