//! `[[process]]`: a limit on the memory of one role of Salt's processes.

use serde::Deserialize;
use tagbus_service::salt_processes::census::MINION;
use tagbus_service::texts::Texts;
use tagbus_service::units::read::size;

/// Salt starts each of these again, and no other process depends on one.
const RECYCLABLE: [&str; 3] = ["MWorker", "Maintenance", "FileServerUpdate"];
/// No process of Salt's is smaller.
const MEMORY_MIN: usize = 16 << 20;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Table")]
pub(crate) struct ProcessLimit {
    pub(crate) name: String,
    pub(crate) max_memory: u64,
    pub(crate) remedy: Remedy,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Remedy {
    Report,
    Recycle,
    Restart(Vec<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    name: String,
    #[serde(deserialize_with = "size")]
    max_memory: usize,
    #[serde(default)]
    recycle: bool,
    restart: Option<Texts>,
}

impl ProcessLimit {
    pub(crate) fn covers(&self, role: &str) -> bool {
        self.name.eq_ignore_ascii_case(role)
    }
}

impl TryFrom<Table> for ProcessLimit {
    type Error = String;

    fn try_from(Table { name, max_memory, recycle, restart }: Table) -> Result<Self, String> {
        let limit = Self {
            name: name.trim().into(),
            max_memory: max_memory as u64,
            remedy: Remedy::Report,
        };
        let refusal = |problem: &str| format!("in the process {name:?}, {problem}");
        let is_role = !limit.name.is_empty()
            && limit.name.chars().all(|it| it.is_ascii_alphabetic() || it == '_');
        let remedy = match restart.map(Texts::into_command).transpose().map_err(refusal)? {
            _ if !is_role => Err("the name must be a role as `tagbus stats` shows it, such as \"MWorker\", with no number".into()),
            _ if max_memory < MEMORY_MIN => Err("max_memory must be at least 16MiB; give its unit, as in \"150MiB\"".into()),
            Some(command) if limit.covers(MINION) && !command.is_empty() => Ok(Remedy::Restart(command)),
            _ if recycle && limit.covers(MINION) => Err("nothing would start it again; give it restart = \"systemctl restart salt-minion\"".into()),
            Some(_) => Err(format!("`restart` is a command, and only for the name {MINION:?}")),
            None if recycle && RECYCLABLE.iter().any(|role| limit.covers(role)) => Ok(Remedy::Recycle),
            None if recycle => Err(format!("only these can be recycled: {}", RECYCLABLE.join(", "))),
            None => Ok(Remedy::Report),
        };
        Ok(Self { remedy: remedy.map_err(|problem: String| refusal(&problem))?, ..limit })
    }
}
