//! `GET /gather`: the returns of a job that someone else started.

use axum::extract::State;
use axum::response::Response;
use futures_util::stream;
use serde::Serialize;
use tagbus_salt::Summary;
use tagbus_salt::internal::{Entries, JobTag, Plain, Watch};
use tagbus_tokio::Tagged;

use crate::app::App;
use crate::auth::Caller;
use crate::format::{Format, Query, Wanted};
use crate::refusal::Refusal;
use crate::streams::Heartbeat;
use crate::streams::lines::{self, Line};
use crate::{Host, Reply, Scope};

struct Gathering {
    app: App,
    watch: Watch<Host>,
    scope: Scope,
    _caller: Caller,
}

#[derive(Serialize)]
struct Gathered<R> {
    #[serde(flatten)]
    job: Summary,
    complete: bool,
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
    app.upstream.check()?;
    let scope = caller.open("GET /gather")?;
    let watch = Watch::open(&scope, jid, &minions, timeout)?;
    let gathering = Gathering { app, watch, scope, _caller: caller };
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
        let returns =
            replies.iter().map(|reply| (reply.sender(), reply.payload().value().ok().map(Plain)));
        format.reply(&app, &self.end(Some(Entries(returns))))
    }

    fn streamed(self) -> Result<Response, Refusal> {
        self.watch.unprotect();
        let heartbeat = Heartbeat::start(&self.app, &self.scope)?;
        let lines = stream::unfold(Some(self), async |gathering| {
            let mut gathering: Self = gathering?;
            let app = gathering.app.clone();
            Some(match gathering.next().await {
                Ok(Some(reply)) => (Line::of_event(&app, &reply), Some(gathering)),
                Ok(None) => (Line::of(&app, &gathering.end(None::<()>)), None),
                Err(refusal) => (Err(refusal), None),
            })
        });
        Ok(lines::respond(heartbeat, lines))
    }

    async fn next(&mut self) -> Result<Option<Reply>, Refusal> {
        let reply = self.watch.next().await?;
        self.scope.ended().map_or(Ok(reply), |reason| Err(reason.into()))
    }

    fn end<R>(self, returns: Option<R>) -> Gathered<R> {
        let (upstream, watch) = (&self.app.upstream, self.watch);
        let (complete, is_cut, start) =
            (watch.is_complete(), watch.is_history_cut(), watch.start());
        let mut job = watch.into_summary();
        // History has no holes, so if it has a job's announcement it has all that followed.
        let has_missed_start =
            !job.announced && (is_cut || upstream.may_have_missed(&self.app.master, &job.jid));
        if has_missed_start || !upstream.is_whole_since(start) {
            job.doubt();
        }
        Gathered { job, complete, returns }
    }
}
