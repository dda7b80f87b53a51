//! `/healthz`, and whether the master is there.

use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::json;

use crate::app::App;
use crate::format::Format;
use crate::refusal::Refusal;

/// Anyone may ask, so an answer is kept for this long.
const FRESH_TIME: Duration = Duration::from_millis(200);

/// When the master's port was last tried, and whether it answered.
#[derive(Default)]
pub(crate) struct MasterHealth(tokio::sync::Mutex<Option<(Instant, bool)>>);

pub(crate) async fn health(State(app): State<App>) -> Result<Response, Refusal> {
    let (bus, master) = (app.upstream.state().is_up, app.is_master_up().await);
    let word = |is_up| if is_up { "up" } else { "down" };
    let is_well = bus && master != Some(false);
    let health =
        json!({"status": word(is_well), "bus": word(bus), "master": master.map_or("none", word)});
    let mut response = Format::Json.reply(&app, &health)?;
    if !is_well {
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    }
    Ok(response)
}

impl App {
    /// `None` if there is no master.
    pub(super) async fn is_master_up(&self) -> Option<bool> {
        self.has_master.then_some(())?;
        let mut last = self.master_health.0.lock().await;
        if last.is_none_or(|(at, _)| at.elapsed() >= FRESH_TIME) {
            let is_up = self.master.probe().await.is_ok();
            *last = Some((Instant::now(), is_up));
        }
        last.map(|(_, is_up)| is_up)
    }

    /// For a request whose answer would then never come. A bus that is back within a second does
    /// not count.
    pub(crate) async fn until_master_is_gone(&self) {
        let mut seconds_down = 0;
        while seconds_down < 2 {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let is_up =
                self.upstream.state().is_up && Box::pin(self.is_master_up()).await != Some(false);
            seconds_down = if is_up { 0 } else { seconds_down + 1 };
        }
    }
}
