//! What the gateway says about itself and its bus.

mod health;
mod metrics;
pub(crate) mod page;
mod page_feed;
mod page_jobs;
mod stats;

use std::sync::LazyLock;

use axum::extract::State;
use axum::response::Response;
use tagbus_salt::Data;
use tagbus_salt::internal::yaml;

pub(crate) use self::health::health;
pub(crate) use self::metrics::metrics;
pub(crate) use self::stats::stats;
use crate::app::App;
use crate::auth::Caller;
use crate::format::Format;
use crate::refusal::Refusal;

pub(crate) async fn openapi(
    State(app): State<App>,
    _: Caller,
    format: Format,
) -> Result<Response, Refusal> {
    static DESCRIPTION: LazyLock<Data> = LazyLock::new(|| {
        yaml::parse_data(include_str!("../../openapi.yaml")).expect("it is valid")
    });
    format.reply(&app.buffers, &*DESCRIPTION)
}
