//! What a job is to do, and on which minions.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tagbus_core::{Pattern, Regex};

use super::error::Error;
use super::login::Credentials;
use crate::arguments::{Arguments, KEYWORDS_MARK};
use crate::data::{Data, Value};

/// Nodegroups that name each other may not grow a target past this many words.
const WORDS_MAX: usize = 100_000;
const NESTING_MAX: usize = 32;
/// What the master reads from a job's further options. The others are for its syndics.
const OPTIONS: [&str; 8] = [
    "delimiter",
    "executor_opts",
    "metadata",
    "module_executors",
    "nocache",
    "ret_config",
    "ret_kwargs",
    "start_event",
];

/// How a target is read: Salt's `tgt_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TargetType {
    /// A glob over minion ids.
    Glob,
    /// Ids with commas between them.
    List,
    /// A regular expression over ids.
    Pcre,
    /// `grain:glob`.
    Grain,
    /// `grain:regex`.
    GrainPcre,
    /// `key:glob` in the pillar.
    Pillar,
    /// `key:regex` in the pillar.
    PillarPcre,
    /// `key:text` in the pillar.
    PillarExact,
    /// An address or a subnet.
    Ipcidr,
    /// An expression over the others.
    Compound,
    /// The same, with no globs over the pillar.
    CompoundPillarExact,
    /// A name from the master's `nodegroups`.
    Nodegroup,
}

/// The minions that a job is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    kind: TargetType,
    /// The ids of a list, or else one expression.
    parts: Vec<String>,
}

/// Salt's `tgt` and `fun` each hold one value or a list.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(super) enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

impl Target {
    /// A target as it is typed.
    pub fn new(kind: TargetType, text: &str) -> Self {
        match kind {
            TargetType::List => Self::list(text.split([',', ' ']).filter(|id| !id.is_empty())),
            _ => Self { kind, parts: vec![text.into()] },
        }
    }

    /// The minions whose ids match a glob.
    pub fn glob(glob: &str) -> Self {
        Self::new(TargetType::Glob, glob)
    }

    /// Exactly these minions.
    pub fn list<'a>(ids: impl IntoIterator<Item = &'a str>) -> Self {
        Self { kind: TargetType::List, parts: ids.into_iter().map(String::from).collect() }
    }

    /// Whether it takes in a minion of which only the id is known.
    pub(super) fn matches_id(&self, id: &str) -> bool {
        self.parts.iter().any(|part| match self.kind {
            TargetType::Glob => Pattern::glob(part).matches(id),
            TargetType::List => part == id,
            TargetType::Pcre => {
                Regex::new(&format!("(?:{part})")).is_ok_and(|it| Pattern::regex(&it).matches(id))
            }
            _ => false,
        })
    }

    /// Whether it can match none but `ids`.
    pub(super) fn is_within(&self, ids: &[String]) -> bool {
        matches!(self.kind, TargetType::Glob | TargetType::List)
            && self.parts.iter().all(|part| ids.contains(part))
    }

    /// Its `tgt` and `tgt_type`. Minions do not know the master's nodegroups, so those are
    /// spelled out.
    pub(super) fn resolve(
        &self,
        groups: &Groups,
    ) -> Result<(OneOrMany<String>, TargetType), Error> {
        let text = self.parts.concat();
        let words = match self.kind {
            TargetType::List => return Ok((OneOrMany::Many(self.parts.clone()), self.kind)),
            TargetType::Nodegroup => vec![format!("N@{text}")],
            TargetType::Compound => text.split_whitespace().map(String::from).collect(),
            _ => return Ok((OneOrMany::One(text), self.kind)),
        };
        let mut expanded = Vec::new();
        expand(&words, groups, NESTING_MAX, &mut expanded)?;
        Ok((OneOrMany::One(expanded.join(" ")), TargetType::Compound))
    }
}

type Groups = BTreeMap<String, Vec<String>>;

fn expand(
    words: &[String],
    groups: &Groups,
    depth_left: usize,
    out: &mut Vec<String>,
) -> Result<(), Error> {
    for word in words {
        let Some(name) = word.strip_prefix("N@") else {
            out.push(word.clone());
            continue;
        };
        let refusal = |problem| Error::Order(format!("the nodegroup {name:?} {problem}"));
        let group = groups.get(name).ok_or_else(|| refusal("is not in the master's config"))?;
        if depth_left == 0 || out.len() > WORDS_MAX {
            return Err(refusal("contains itself, or is too large"));
        }
        let is_expression = group.iter().any(|word| {
            ["and", "or", "not", "(", ")"].contains(&word.as_str())
                || word.contains('*')
                || matches!(word.as_bytes(), [b'A'..=b'Z', b'@', ..])
        });
        if is_expression {
            out.push("(".into());
            expand(group, groups, depth_left - 1, out)?;
            out.push(")".into());
        } else {
            let is_regex =
                group.iter().any(|word| word.contains(['(', '[', '{', '\\', '?', '}', ']', ')']));
            out.push(format!("{}@{}", if is_regex { 'E' } else { 'L' }, group.join(",")));
        }
    }
    Ok(())
}

/// A job to publish.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub(super) jid: String,
    pub(super) target: Target,
    pub(super) fun: OneOrMany<String>,
    pub(super) arg: Vec<Data>,
    /// Returners, with commas between them.
    pub(super) ret: String,
    /// These two stand in for the master's settings.
    pub(super) timeout: Option<Duration>,
    pub(super) gather_job_timeout: Option<Duration>,
    /// Without one, the job is sent with the key of this process's user.
    pub(super) sender: Option<Sender>,
    pub(super) options: BTreeMap<&'static str, Data>,
}

/// A user of `external_auth`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Sender {
    pub(super) name: String,
    pub(super) credentials: Credentials,
}

impl Order {
    /// An order from a command line, with a fresh job id. `words` are read as `salt` reads
    /// them: `3` is a number, `[a, b]` a list, and `name=value` a keyword argument.
    ///
    /// Several functions are joined by commas, and so are their groups of words: by lone ones if
    /// there are enough, and else by every comma.
    ///
    /// # Errors
    /// If several functions do not have as many groups of words.
    pub fn new(target: Target, function: &str, words: &[&str]) -> Result<Self, Error> {
        let parse = |words: &[&str]| Arguments::parse(words.iter().copied());
        let (fun, arg) = if function.contains(',') {
            let functions: Vec<_> = function.split(',').map(String::from).collect();
            let mut groups: Vec<_> = words.split(|&word| word == ",").map(parse).collect();
            if groups.len() != functions.len() {
                let pieces = words
                    .iter()
                    .flat_map(|word| word.split(',').flat_map(|piece| [",", piece]).skip(1));
                let pieces: Vec<_> = pieces.filter(|piece| !piece.is_empty()).collect();
                groups = pieces.split(|&piece| piece == ",").map(parse).collect();
            }
            if groups.len() != functions.len() {
                return Err(Error::Order(format!(
                    "{} functions need as many groups of arguments, with a lone comma between each two",
                    functions.len()
                )));
            }
            (OneOrMany::Many(functions), groups.iter().map(Data::from_serde).collect())
        } else {
            (OneOrMany::One(function.into()), parse(words).into_items())
        };
        Ok(Self::of(target, fun, arg))
    }

    /// An order for one function, with a fresh job id, whose arguments are sent as they are. A
    /// minion still reads a text such as `name=value` among `args` as a keyword argument.
    pub fn with_values(
        target: Target,
        function: &str,
        mut args: Vec<Data>,
        mut kwargs: BTreeMap<String, Data>,
    ) -> Self {
        if !kwargs.is_empty() {
            kwargs.insert(KEYWORDS_MARK.into(), Data::from_serde(&true));
            args.push(Data::from_serde(&kwargs));
        }
        Self::of(target, OneOrMany::One(function.into()), args)
    }

    fn of(target: Target, fun: OneOrMany<String>, arg: Vec<Data>) -> Self {
        let jid = crate::stamp::new_jid();
        let (ret, timeout, gather_job_timeout, sender, options) = Default::default();
        Self { jid, target, fun, arg, ret, timeout, gather_job_timeout, sender, options }
    }

    /// A job with no arguments from the same sender to the same minions, to find out about them.
    pub(super) fn survey(&self, function: &str) -> Self {
        let mut survey = Self::of(self.target.clone(), OneOrMany::One(function.into()), Vec::new());
        survey
            .options
            .extend(self.options.get_key_value("delimiter").map(|(&key, it)| (key, it.clone())));
        let Self { timeout, gather_job_timeout, .. } = *self;
        Self { timeout, gather_job_timeout, sender: self.sender.clone(), ..survey }
    }

    /// Sets how long minions have before they are asked whether they are still working, in place
    /// of the master's `timeout`.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// The same order for other minions, with a fresh job id.
    #[must_use]
    pub fn retargeted(&self, target: Target) -> Self {
        Self { jid: crate::stamp::new_jid(), target, ..self.clone() }
    }

    /// The id that the job will have.
    pub fn jid(&self) -> &str {
        &self.jid
    }
}

/// Gives an order the returners in `ret`, and the further options that a master reads, from the map `fields`.
pub fn with_options(order: Order, fields: Value<'_>) -> Order {
    let field = |key| fields.get(key).filter(|value| !value.is_null());
    let options = OPTIONS.into_iter().filter_map(|key| Some((key, Data::from_serde(&field(key)?))));
    let ret = field("ret").map(|ret| ret.to_string()).unwrap_or_default();
    Order { ret, options: options.collect(), ..order }
}
