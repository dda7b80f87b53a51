//! What the gateway says about itself and its bus.

mod metrics;
pub(crate) mod page;
mod page_feed;
mod stats;

use std::sync::LazyLock;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::json;
use tagbus_salt::{Data, yaml};

pub(crate) use self::metrics::{Counters, Tally, metrics};
pub(crate) use self::stats::stats;
use crate::app::App;
use crate::auth::Caller;
use crate::format::Format;
use crate::refusal::Refusal;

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

pub(crate) async fn openapi(
    State(app): State<App>,
    _: Caller,
    format: Format,
) -> Result<Response, Refusal> {
    static DESCRIPTION: LazyLock<Data> = LazyLock::new(|| {
        yaml::parse_data(include_str!("../../openapi.yaml")).expect("it is valid")
    });
    format.reply(&app, &*DESCRIPTION)
}

/// When the master's port was last tried, and whether it answered.
#[derive(Default)]
pub(crate) struct MasterHealth(tokio::sync::Mutex<Option<(std::time::Instant, bool)>>);

impl App {
    /// `None` if there is no master. Anyone may ask, so the answer is kept for a moment.
    async fn is_master_up(&self) -> Option<bool> {
        self.has_master.then_some(())?;
        let mut last = self.master_health.0.lock().await;
        if last.is_none_or(|(at, _)| at.elapsed().as_millis() >= 200) {
            let is_up = self.master.probe().await.is_ok();
            *last = Some((std::time::Instant::now(), is_up));
        }
        last.map(|(_, is_up)| is_up)
    }
}
