//! `[salt_reactor]`: makes a reaction of each entry of a master's `reactor`, and a worker to render them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tagbus_salt::internal::{Call, MasterConfig};
use tagbus_salt::{MatchType, TagPattern};
use tagbus_service::units::read::{some_duration, some_size};

use super::read;
use super::rule::{Kind, QUEUE_DEFAULT, Reaction, ReactionSpec, Rule};
use super::worker::{MEMORY_EACH, Worker};
use crate::action::Action;
use crate::rate::Rate;
use crate::sls::entry::{Entry, POOL};
use crate::sls::handover::Handover;
use crate::template::Expression;
use crate::text::is_in_word;

/// Each event that matches is tried against them all.
const ENTRIES_MAX: usize = 10_000;
/// An orchestration may take this long.
const TIMEOUT_DEFAULT: Duration = Duration::from_secs(3600);
/// The script is in the environment, so that `ps` shows a short line.
const SCRIPT_VARIABLE: &str = "TAGBUS_RENDERER";

/// How a master's own reactor files are run.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SaltReactor {
    /// The Python that has Salt.
    pub python: Option<PathBuf>,
    #[serde(deserialize_with = "read::count::<_, 1024>")]
    processes: Option<usize>,
    #[serde(deserialize_with = "some_size")]
    max_memory: Option<usize>,
    #[serde(deserialize_with = "read::count::<_, 1_000_000_000>")]
    max_requests: Option<usize>,
    #[serde(deserialize_with = "read::rate")]
    rate: Option<Rate>,
    #[serde(deserialize_with = "read::count::<_, 10_000>")]
    concurrency: Option<usize>,
    #[serde(deserialize_with = "read::count::<_, 10_000_000>")]
    queue: Option<usize>,
    #[serde(deserialize_with = "some_duration")]
    timeout: Option<Duration>,
}

impl SaltReactor {
    /// What the names of the files that turn Salt's own reactor off start with.
    pub const SWITCH: &str = Handover::SWITCH;

    /// Reads the `reactor` of the master whose config is in `salt_config`, or in the usual place.
    ///
    /// # Errors
    /// If there is no such master, or its map cannot be used.
    pub fn read(&self, salt_config: Option<&Path>) -> Result<(Vec<Reaction>, Worker), String> {
        let master = MasterConfig::find_without(salt_config, Some(Self::SWITCH))
            .map_err(|it| it.to_string())?;
        let file = master
            .file
            .as_deref()
            .ok_or("there is no master's config here; name its directory with salt_config")?;
        let file = std::path::absolute(file).map_err(|it| it.to_string())?;
        let entries = master.reactions().map_err(|it| it.to_string())?;
        if !(1..=ENTRIES_MAX).contains(&entries.len()) {
            return Err(format!(
                "the `reactor` of {} must have from 1 to {ENTRIES_MAX} entries",
                file.display()
            ));
        }
        let compile = |(text, files): (String, _)| match TagPattern::new(MatchType::Fnmatch, &text)
        {
            Ok(pattern) => Ok((pattern, files)),
            Err(error) => Err(format!("cannot use the reactor's pattern {text:?}: {error}")),
        };
        let map: Arc<[_]> = entries.into_iter().map(compile).collect::<Result<_, _>>()?;
        let (handover, mut names) =
            (Arc::new(Handover::new(file.clone(), master.pid_file.clone())), HashSet::new());
        let reaction = |(place, (pattern, files)): (usize, &(TagPattern, Vec<String>))| {
            let stem = name_for(files);
            let mut candidates =
                [stem.clone()].into_iter().chain((2..).map(|it| format!("{stem} {it}")));
            let name = candidates.find(|name| names.insert(name.clone())).unwrap_or_default();
            self.reaction(
                &name,
                pattern,
                Entry { map: map.clone(), place, handover: handover.clone() },
            )
        };
        let reactions = map.iter().enumerate().map(reaction).collect::<Result<_, _>>()?;
        Ok((reactions, self.worker(&file, &master.user)))
    }

    fn reaction(&self, name: &str, pattern: &TagPattern, entry: Entry) -> Result<Reaction, String> {
        let (actions, timeout) =
            (vec![Action::Sls(entry.into())], self.timeout.or(Some(TIMEOUT_DEFAULT)));
        Ok(Reaction(Arc::new(ReactionSpec {
            rule: Rule::new(Kind::Reaction, name.into(), actions, None, self.concurrency, timeout)?
                .into(),
            patterns: vec![pattern.clone()],
            when: Some(Expression::bare(&format!("data.user != '{}'", Call::REACTOR))?),
            queue: self.queue.unwrap_or(QUEUE_DEFAULT),
            debounce: None,
            debounce_by: None,
            rate: self.rate,
        })))
    }

    fn worker(&self, config: &Path, user: &str) -> Worker {
        let (python, processes) =
            (self.python.clone().unwrap_or_else(salts_python), self.processes.unwrap_or(1));
        let start = format!("import os; exec(os.environ.pop('{SCRIPT_VARIABLE}'))");
        let word =
            |path: &Path| std::path::absolute(path).unwrap_or(path.into()).display().to_string();
        Worker {
            name: POOL.into(),
            command: vec![word(&python), "-c".into(), start, word(config)],
            dir: "/".into(),
            env: [(SCRIPT_VARIABLE.into(), include_str!("../sls/renderer.py").into())].into(),
            user: (uzers::get_effective_uid() == 0).then(|| user.into()),
            processes,
            max_requests: self.max_requests.unwrap_or(10_000),
            max_memory: self.max_memory.unwrap_or(MEMORY_EACH * processes),
            max_output: 128 << 20,
        }
    }
}

/// A rule is named for its entry's first file.
fn name_for(files: &[String]) -> String {
    let name = files.first().and_then(|file| file.rsplit('/').next()).filter(|it| !it.is_empty());
    let name = tagbus_service::excerpt(name.unwrap_or("sls"), 100);
    name.replace(|it| !is_in_word(it) && !"-_.".contains(it), "_")
}

/// Salt's packages keep it in `bin` beside `salt-master`, and a venv in the same directory.
fn salts_python() -> PathBuf {
    let search = std::env::var_os("PATH").unwrap_or_default();
    let master =
        std::env::split_paths(&search).find_map(|dir| dir.join("salt-master").canonicalize().ok());
    let mut beside =
        master.iter().flat_map(|it| ["bin/python3", "python3"].map(|name| it.with_file_name(name)));
    beside.find(|python| python.exists()).unwrap_or("/usr/bin/python3".into())
}
