//! `/healthz`, and whether the master is there.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::json;

use crate::app::App;
use crate::format::Format;
use crate::refusal::Refusal;

pub(crate) async fn health(State(app): State<App>) -> Result<Response, Refusal> {
    let (bus, master) = tokio::join!(app.upstream.is_bus_up(), app.upstream.is_master_up());
    let word = |is_up| if is_up { "up" } else { "down" };
    let is_well = bus && master != Some(false);
    let health =
        json!({"status": word(is_well), "bus": word(bus), "master": master.map_or("none", word)});
    let mut response = Format::Json.reply(&app.buffers, &health)?;
    if !is_well {
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    }
    Ok(response)
}
