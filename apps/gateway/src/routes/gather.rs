//! `GET /gather`: the returns of a job that someone else started.

use axum::extract::State;
use axum::response::Response;
use futures_util::stream;
use serde::Serialize;
use tagbus_salt::Summary;
use tagbus_salt::internal::{Entries, Job, JobTag, Plain, Tracker};
use tagbus_tokio::{Queue, Tagged};

use crate::app::App;
use crate::auth::Caller;
use crate::bus::{Host, Reply, Scope};
use crate::format::{Format, Query, Wanted};
use crate::refusal::Refusal;
use crate::streams::lines;
use crate::streams::{Heartbeat, starting_at};

struct Gathering {
    app: App,
    job: Job<Host>,
    scope: Scope,
    _caller: Caller,
}

#[derive(Serialize)]
struct Gathered<R> {
    #[serde(flatten)]
    job: Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    returns: Option<R>,
}

pub(super) async fn gather(
    State(app): State<App>,
    caller: Caller,
    wanted: Wanted,
    query: Query,
) -> Result<Response, Refusal> {
    query.allow_only(&["jid", "minions", "timeout"])?;
    let jid = query.last("jid").filter(|jid| JobTag::is_jid(jid));
    let jid =
        jid.ok_or_else(|| Refusal::bad("this needs a job id, as in ?jid=20260229133705123456"))?;
    let minions = query.all("minions").iter().flat_map(|ids| ids.split(',')).map(str::trim);
    let minions: Vec<_> = minions.filter(|id| !id.is_empty()).map(String::from).collect();
    let (timeout, read) = (query.timeout()?, &caller.grant.read);
    // The summary tells of every return, and without `minions`, of the announcement.
    let (returns, new) = (JobTag::returns_prefix(jid), JobTag::prefix(jid) + "new");
    if !read.cover(&returns) || minions.is_empty() && !read.allow(&new) {
        return Err(Refusal::forbidden(format!(
            "this needs a token that may read {returns}*, and without `minions` also {new}"
        )));
    }
    let floor = app.history_floor(caller.grant.jobs_since)?;
    let scope = caller.open("GET /gather")?;
    let mut tracker = Tracker::new(jid, app.syndics);
    if !minions.is_empty() {
        tracker.choose(minions.iter().map(String::as_str));
    }
    if floor.is_some_and(|it| it.sequence > 0) || app.upstream.may_lack_start_of(&app.master, jid) {
        tracker.miss_start();
    }
    let mut job = Job::watch(&scope, tracker, starting_at(Queue::SHARED, floor), timeout)?;
    if let Some(acl) = caller.grant.acl.clone() {
        job.see_only(move |event| acl.allows(event));
    }
    let gathering = Gathering { app, job, scope, _caller: caller };
    match wanted {
        Wanted::Whole(format) => gathering.whole(format).await,
        Wanted::Lines => gathering.streamed(),
    }
}

impl Gathering {
    async fn whole(mut self, format: Format) -> Result<Response, Refusal> {
        let (app, mut replies) = (self.app.clone(), Vec::new());
        let mut room = app.buffers.shared.try_reserve(0)?;
        while let Some(reply) = self.next().await? {
            room.try_grow(reply.weight())?;
            replies.push(reply);
        }
        drop(room);
        let returns = replies
            .iter()
            .map(|reply| (JobTag::sender_of(reply.tag()), reply.payload().value().ok().map(Plain)));
        format.reply(&app.buffers, &self.end(Some(Entries(returns))))
    }

    fn streamed(self) -> Result<Response, Refusal> {
        self.job.unprotect();
        let heartbeat = Heartbeat::start(&self.app, &self.scope)?;
        let lines = stream::unfold(Some(self), async |gathering| {
            let mut gathering: Self = gathering?;
            let app = gathering.app.clone();
            Some(match gathering.next().await {
                Ok(Some(reply)) => (app.line_of(&reply).await, Some(gathering)),
                Ok(None) => (lines::line_of(&app.buffers, &gathering.end(None::<()>)), None),
                Err(refusal) => (Err(refusal), None),
            })
        });
        Ok(lines::respond(heartbeat, lines))
    }

    async fn next(&mut self) -> Result<Option<Reply>, Refusal> {
        let reply = self.job.next().await?;
        self.scope.ended().map_or(Ok(reply), |reason| Err(reason.into()))
    }

    fn end<R>(mut self, returns: Option<R>) -> Gathered<R> {
        // Whether events were lost meanwhile shows only when the bus is back.
        if !self.app.upstream.state().is_up {
            self.job.tracker.miss();
        }
        Gathered { job: self.job.summary(), returns }
    }
}
