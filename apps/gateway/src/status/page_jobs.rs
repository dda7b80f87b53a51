//! The jobs, one job, and one return, as the status page shows them to a token.

use std::io::{Cursor, Write};
use std::time::SystemTime;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Serialize;
use serde_json::json;
use tagbus_salt::internal::{JobData, Plain};
use tagbus_salt::{Data, Event, Value};
use tagbus_service::highstate::{self, Lines, Tone};
use tagbus_service::lock;
use tagbus_tokio::{Position, Tagged};
use tokio::task::block_in_place;

use crate::app::App;
use crate::auth::Caller;
use crate::format::{Format, Query};
use crate::jobs::record::{Record, Standing};
use crate::refusal::Refusal;

const NAMES_IN_A_ROW: usize = 3;

#[derive(Serialize)]
struct Row<'a> {
    jid: &'a str,
    fun: Option<&'a str>,
    started: f64,
    verdict: &'static str,
    is_scheduled: bool,

    roster_known: bool,
    /// For each standing that some minion has: how many have it, and their names.
    minions: Vec<(Standing, usize, Vec<&'a str>)>,
}

impl<'a> Row<'a> {
    fn of(job: &'a Record, names_max: usize) -> Self {
        use Standing::{Failed, Missing, Succeeded, Unknown, Waiting, Working};
        let group = |standing| {
            let names = job.minions.iter().filter(|it| it.1 == standing).map(|it| &*it.0);
            (standing, job.count(standing), names.take(names_max).collect())
        };
        let groups = [Failed, Missing, Unknown, Waiting, Working, Succeeded].map(group);
        let Record { is_scheduled, roster_known, .. } = *job;
        Self {
            jid: &job.jid,
            fun: job.fun.as_deref(),
            started: job
                .started
                .duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default()
                .as_secs_f64(),
            verdict: job.verdict(),
            is_scheduled,
            roster_known,
            minions: groups.into_iter().filter(|group| group.1 > 0).collect(),
        }
    }
}

/// Which jobs a token may see. It sees all of one or none, since a part could pass for a success.
struct Viewer {
    caller: Caller,
    /// Its history of jobs starts after the first, and that of runners after the second.
    floors: [Option<Position>; 2],
}

impl Viewer {
    fn new(app: &App, caller: Caller) -> Result<Self, Refusal> {
        let floor = |since: Option<_>| since.map_or(Ok(None), |_| app.history_floor(since));
        Ok(Self {
            floors: [floor(caller.grant.jobs_since)?, floor(caller.grant.events_since)?],
            caller,
        })
    }

    fn sees(&self, job: &Record) -> bool {
        let (grant, prefix) = (
            &self.caller.grant,
            format!("salt/{}/{}/", if job.is_runner { "run" } else { "job" }, job.jid),
        );
        let announcement = || {
            let functions = Vec::from_iter(job.fun.iter().flat_map(|fun| fun.split(',')));
            let fun = if job.is_runner { json!(job.fun) } else { json!(functions) };
            let minions = Vec::from_iter(job.minions.iter().map(|it| &*it.0));
            Event::new(
                format!("{prefix}new"),
                Data::from_serde(&json!({"fun": fun, "minions": minions})),
            )
        };
        let is_of_its_time = self.floors[usize::from(job.is_runner)]
            .is_none_or(|floor| job.sequence > floor.sequence);
        is_of_its_time
            && grant.read.cover(&prefix)
            && grant.acl.as_ref().is_none_or(|acl| job.fun.is_some() && acl.allows(&announcement()))
    }
}

pub(super) async fn jobs(State(app): State<App>, caller: Caller) -> Result<Response, Refusal> {
    let viewer = Viewer::new(&app, caller)?;
    let log = &mut *lock(&app.upstream.jobs);
    let (forgotten, timeout_s) = (log.forgotten, app.config.job_timeout.as_secs_f64());
    let rows = Vec::from_iter(
        log.all().filter(|job| viewer.sees(job)).map(|job| Row::of(job, NAMES_IN_A_ROW)),
    );
    Format::Json
        .reply(&app.buffers, &json!({"jobs": rows, "forgotten": forgotten, "timeout_s": timeout_s}))
}

pub(super) async fn job(
    State(app): State<App>,
    caller: Caller,
    query: Query,
) -> Result<Response, Refusal> {
    let viewer = Viewer::new(&app, caller)?;
    let log = &mut *lock(&app.upstream.jobs);
    let job = log
        .find(query.last("jid").unwrap_or_default())
        .filter(|job| viewer.sees(job))
        .ok_or_else(|| gone("job"))?;
    Format::Json.reply(&app.buffers, &Row::of(job, usize::MAX))
}

/// With `whole`, all of its event's data as text. Else its value, as lines with their tones.
pub(super) async fn returned(
    State(app): State<App>,
    caller: Caller,
    query: Query,
) -> Result<Response, Refusal> {
    let (viewer, jid) = (Viewer::new(&app, caller)?, query.last("jid").unwrap_or_default());
    let minion = query.all("minion").last().map_or("", String::as_str);
    let event = {
        let log = &mut *lock(&app.upstream.jobs);
        log.find(jid).filter(|job| viewer.sees(job)).ok_or_else(|| gone("job"))?;
        log.return_of(jid, minion)
            .filter(|event| viewer.caller.grant.allows(event))
            .ok_or_else(|| gone("return"))?
            .clone()
    };
    if query.last("whole").is_some() {
        return indented(&app, &event);
    }
    // Its lines take more room than it does.
    let bytes_max = 4 * event.weight() + (1 << 20);
    let _room = app.buffers.shared.try_reserve(bytes_max)?;
    block_in_place(|| {
        let value =
            JobData::read(event.payload()).map_err(|it| Refusal::bad(it.to_string()))?.returned();
        let lines = value.map_or(Some(Lines::new()), |value| lines_of(minion, value, bytes_max));
        let excuse = || vec![(Tone::Pending, TOO_LONG.into())];
        Format::Json.reply(&app.buffers, &lines.unwrap_or_else(excuse))
    })
}

const TOO_LONG: &str = "This return is too long to lay out. `salt-run jobs.lookup_jid` prints it.";

fn lines_of(minion: &str, value: Value<'_>, bytes_max: usize) -> Option<Lines> {
    // An orchestration has its states under the master's name.
    let inner =
        value.get("data").and_then(|hosts| hosts.entries().find(|it| highstate::is_states(it.1)));
    match (inner, value.as_str()) {
        (Some((host, states)), _) => highstate::lines(&host.to_string(), states, bytes_max),
        _ if highstate::is_states(value) => highstate::lines(minion, value, bytes_max),
        (_, Some(text)) => Some(vec![(Tone::Plain, text.into())]),
        _ => {
            let mut out = Cursor::new(vec![0; bytes_max].into_boxed_slice());
            serde_json::to_writer_pretty(&mut out, &Plain(value)).ok()?;
            let text = String::from_utf8_lossy(&out.get_ref()[..out.position() as usize]);
            Some(vec![(Tone::Plain, text.into())])
        }
    }
}

/// An event's data, for people.
pub(super) fn indented(app: &App, event: &Event) -> Result<Response, Refusal> {
    let text = app.buffers.write(event.weight(), |out| match event.payload().value() {
        Ok(data) => Ok(serde_json::to_writer_pretty(out, &Plain(data))?),
        Err(error) => write!(out, "{}", json!(error.to_string())),
    });
    Ok(Format::Json.respond(text?))
}

fn gone(what: &str) -> Refusal {
    let reason = format!(
        "the gateway does not have this {what}, or your token may not see it; `salt-run jobs.lookup_jid` reads the master's own copy"
    );
    Refusal::new(StatusCode::NOT_FOUND, reason)
}
