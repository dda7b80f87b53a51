//! Runs an expression in a process of its own, which the system holds to its limits.
//!
//! MiniJinja can bound neither the time nor the memory of a filter, and a failed allocation ends
//! the whole process. An evaluator reads a `Question` and the event's data from its standard input,
//! and writes an `Answer` and the value to its standard output.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use minijinja::{Error, ErrorKind, Value};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tagbus_salt::internal::Origin;
use tagbus_salt::{Data, Event};
use tagbus_service::lock;
use tagbus_service::units::show_size;

use super::context::{Context, FILLED_LEN_MAX, to_data};
use super::program::{Missing, Program, describe};

const NAME: &str = "tagbus-evaluator";

/// Of processor time. The system counts whole seconds, so it may get up to one more.
const SECONDS_MAX: u64 = 2;

/// These two grow with the event, so that a large one can still be read and copied.
fn memory_max(data_len: usize) -> usize {
    (128 << 20) + 8 * data_len
}

fn value_len_max(data_len: usize) -> usize {
    FILLED_LEN_MAX.min((4 << 20) + 8 * data_len)
}

/// Whether this program becomes an evaluator when it is asked to.
static IS_ON_OFFER: AtomicBool = AtomicBool::new(false);
static IDLE: Mutex<Vec<Evaluator>> = Mutex::new(Vec::new());

#[derive(Serialize, Deserialize)]
struct Question {
    source: String,
    missing: Missing,
    wants_only_truth: bool,
    tag: String,
    site: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    has_missed: bool,
    outcome: Outcome,
}

#[derive(Serialize, Deserialize)]
enum Outcome {
    Value { is_safe: bool },
    Undefined,
    UsedUndefined,
    Failed(String),
}

struct Evaluator(Child, BufReader<ChildStdout>);

pub(super) fn is_on_offer() -> bool {
    IS_ON_OFFER.load(Relaxed)
}

/// It blocks until the evaluator has answered, or the system has ended it.
pub(super) fn ask(
    source: &str,
    missing: Missing,
    wants_only_truth: bool,
    context: &Context,
) -> Result<Value, Error> {
    let failure = |problem: String| Error::new(ErrorKind::InvalidOperation, problem);
    let (event, data) = (context.event(), context.event().payload());
    let (source, tag, site) = (source.into(), event.tag().into(), data.site().map(String::from));
    let question = Question { source, missing, wants_only_truth, tag, site };
    context.note_missed(false);
    let idle = std::iter::from_fn(|| lock(&IDLE).pop()).find_map(Evaluator::if_alive);
    let mut evaluator = idle
        .map_or_else(Evaluator::start, Ok)
        .map_err(|it| failure(format!("cannot start its process: {it}")))?;
    let Evaluator(child, answers) = &mut evaluator;
    let sent = send(child.stdin.as_mut().expect("it is piped"), &question, data);
    let Ok((Answer { has_missed, outcome }, value)) = sent.and_then(|()| receive(answers)) else {
        return Err(failure(match child.wait().ok().and_then(|status| status.signal()) {
            Some(signal_hook::consts::SIGXCPU) => {
                format!("it takes more than the limit of {SECONDS_MAX}s")
            }
            Some(signal_hook::consts::SIGABRT) => format!(
                "it takes more than the limit of {} of memory",
                show_size(memory_max(data.as_msgpack().len()) as u64)
            ),
            _ => "its process has been ended".into(),
        }));
    };
    lock(&IDLE).push(evaluator);
    context.spend(value.as_msgpack().len()).map_err(failure)?;
    context.note_missed(has_missed);
    let value = Context::of(&Event::new("", value)).variables().get_attr("data");
    match outcome {
        Outcome::Value { is_safe: true } => Ok(Value::from_safe_string(value?.to_string())),
        Outcome::Value { is_safe: false } => value,
        Outcome::Undefined => Ok(Value::UNDEFINED),
        Outcome::UsedUndefined => Err(ErrorKind::UndefinedError.into()),
        Outcome::Failed(problem) => Err(failure(problem)),
    }
}

impl Evaluator {
    /// By way of `/proc`, since an upgrade may have replaced the file. It ends with its input.
    fn start() -> io::Result<Self> {
        let mut command = Command::new("/proc/self/exe");
        command.arg0(NAME).env_clear().process_group(0);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        Ok(Self(child, answers))
    }

    fn if_alive(mut self) -> Option<Self> {
        matches!(self.0.try_wait(), Ok(None)).then_some(self)
    }
}

/// Returns at once unless the process is an evaluator.
pub(crate) fn become_evaluator_if_asked() {
    IS_ON_OFFER.store(cfg!(target_os = "linux"), Relaxed);
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        // Passing a limit is no crash, and is to leave no core file.
        #[cfg(target_os = "linux")]
        let _ =
            rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
        let mut last = None;
        while answer_one(&mut last).is_ok() {}
        std::process::exit(0);
    }
}

/// `last` keeps a program compiled.
fn answer_one(last: &mut Option<Program>) -> io::Result<()> {
    let limit = |resource, current| setrlimit(resource, Rlimit { current, ..getrlimit(resource) });
    let (question, data): (Question, _) = receive(&mut io::stdin().lock())?;
    let (data_len, used) =
        (data.as_msgpack().len(), clock_gettime(ClockId::ProcessCPUTime).tv_sec as u64);
    limit(Resource::Cpu, Some(used + 1 + SECONDS_MAX))?;
    limit(Resource::Data, Some(memory_max(data_len) as u64))?;

    let context =
        Context::of(&Origin::event(question.site.as_deref().map(Origin::at), question.tag, data));
    let program = Program::compile(&question.source, question.missing);
    let (outcome, value) = match program.and_then(|it| last.insert(it).run(context.variables())) {
        Ok(value) if value.is_undefined() => (Outcome::Undefined, Data::empty()),
        Ok(value) => {
            let value = if question.wants_only_truth { value.is_true().into() } else { value };
            match to_data(&value, value_len_max(data_len)) {
                Ok(data) => (Outcome::Value { is_safe: value.is_safe() }, data),
                Err(problem) => (Outcome::Failed(problem), Data::empty()),
            }
        }
        Err(error) if error.kind() == ErrorKind::UndefinedError => {
            (Outcome::UsedUndefined, Data::empty())
        }
        Err(error) => {
            (Outcome::Failed(crate::text::excerpt(&describe(&error)).into()), Data::empty())
        }
    };
    send(&mut io::stdout().lock(), &Answer { has_missed: context.has_missed(), outcome }, &value)?;
    drop((context, value));
    if data_len > crate::aside::LIGHT_LEN_MAX {
        tagbus_service::process::trim();
    }
    Ok(limit(Resource::Data, getrlimit(Resource::Data).maximum)?)
}

/// A line of JSON with the length of the data, and then the data.
fn send(out: &mut impl Write, head: &impl Serialize, data: &Data) -> io::Result<()> {
    let line = serde_json::to_string(&(head, data.as_msgpack().len()))? + "\n";
    out.write_all(line.as_bytes())?;
    out.write_all(data.as_msgpack())?;
    out.flush()
}

fn receive<T: DeserializeOwned>(input: &mut impl BufRead) -> io::Result<(T, Data)> {
    let mut line = String::new();
    input.read_line(&mut line)?;
    let (head, len) = serde_json::from_str(&line)?;
    let mut data = vec![0; len];
    input.read_exact(&mut data).map(|()| (head, Data::from_msgpack(data)))
}
