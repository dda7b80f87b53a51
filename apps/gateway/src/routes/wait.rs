//! `GET /wait`: the next event that matches.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use tagbus_tokio::{Ended, Pattern};

use crate::app::App;
use crate::auth::Caller;
use crate::format::{Format, Query};
use crate::refusal::Refusal;

pub(super) async fn wait(
    State(app): State<App>,
    caller: Caller,
    format: Format,
    query: Query,
) -> Result<Response, Refusal> {
    query.allow_only(&["tag", "timeout"])?;
    let patterns: Vec<_> = query.patterns()?.iter().map(|glob| Pattern::glob(glob)).collect();
    if patterns.is_empty() {
        return Err(Refusal::bad("this needs a pattern, as in ?tag=deploy/*"));
    }
    let timeout = query.timeout()?;
    caller.check_reader(query.patterns()?)?;
    app.upstream.check()?;
    let (scope, start) = (caller.open("GET /wait")?, app.bus.position());
    let wait = scope.wait_where(patterns, &caller.grant.filter, timeout)?;
    drop(query);
    match wait.await {
        Ok(event) => Ok(format.respond(app.renderer.render(&event, format, &app.buffers).await?)),
        Err(Ended::TimedOut) => {
            let doubt = match app.upstream.is_whole_since(start) {
                true => "",
                false => ", but the bus was down or lost events meanwhile",
            };
            let reason = format!("no matching event came in {timeout:?}{doubt}");
            Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, reason))
        }
        Err(reason) => Err(reason.into()),
    }
}
