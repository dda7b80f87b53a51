//! `GET /`, and the files of a web app such as SaltGUI.

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, get_service};
use tower_http::services::{ServeDir, ServeFile};
use tower_service::Service;

use crate::app::App;
use crate::auth::Caller;
use crate::format::Format;
use crate::salt_api::welcome;

pub(super) fn router(app: &App) -> Router<App> {
    let (mut router, public) = (Router::new(), app.config.dialect.public_welcomes());
    let front = match public.contains(&"/") {
        true => get(welcome),
        false => get(async |app: State<App>, _: Caller, format: Format| welcome(app, format).await),
    };
    for path in public.iter().filter(|&&path| path != "/") {
        router = router.route(path, get(welcome));
    }
    if let Some(page) = &app.config.app {
        router = router.nest_service("/app", get_service(ServeFile::new(page)));
    }
    if let Some(dir) = &app.config.static_dir {
        router = router.nest_service("/static", ServeDir::new(dir));
    }
    router.route("/", front.route_layer(from_fn_with_state(app.clone(), show_app_to_browsers)))
}

async fn show_app_to_browsers(State(app): State<App>, request: Request, next: Next) -> Response {
    let accepted = request.headers().get(header::ACCEPT).and_then(|it| it.to_str().ok());
    match app.config.app.as_ref().filter(|_| accepted.is_some_and(|it| it.contains("text/html"))) {
        Some(page) => ServeFile::new(page).call(request).await.into_response(),
        None => next.run(request).await,
    }
}
