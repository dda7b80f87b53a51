//! The table of routes, and what every reply goes through.

mod front;
mod gather;
mod publish;
mod wait;

use std::future::poll_fn;

use axum::Router;
use axum::body::HttpBody;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{get, post};
use tokio::task::block_in_place;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use crate::app::App;
use crate::counters::Tally;
use crate::format::SMALL_BODY_LEN;
use crate::refusal::Refusal;
use crate::status::{self, page};
use crate::streams::{sse, websocket};
use crate::{auth, salt_api};

pub(crate) fn router(app: &App) -> Router {
    let minions = || get(salt_api::minions).post(salt_api::post_minions);
    let with_rest = [
        ("/minions", minions()),
        ("/jobs", get(salt_api::jobs)),
        ("/hook", post(publish::hook)),
        ("/all_events", get(websocket::all_events)),
        ("/ws", get(websocket::all_events)),
        ("/keys", get(salt_api::keys).post(salt_api::post_keys)),
    ];
    let mut router = Router::new()
        .route("/", post(salt_api::post))
        .route("/token", post(auth::tokens))
        .route("/run", post(salt_api::run))
        .route("/login", get(auth::please_log_in).post(auth::log_in))
        .route("/logout", post(auth::log_out))
        .route("/events", get(sse::events).post(publish::events))
        .route("/wait", get(wait::wait))
        .route("/gather", get(gather::gather))
        .route("/healthz", get(status::health))
        .route("/stats", get(status::stats))
        .route("/metrics", get(status::metrics))
        .route("/openapi.json", get(status::openapi))
        .merge(page::router())
        .merge(front::router(app));
    for (path, methods) in with_rest {
        for end in ["", "/", "/{*rest}"] {
            router = router.route(&format!("{path}{end}"), methods.clone());
        }
    }
    let router = router
        .fallback(async || {
            Refusal::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this route takes another method; see the Allow header",
            )
        })
        .layer(from_fn_with_state(app.clone(), finish))
        .with_state(app.clone());
    match cors(&app.config.cors_origins) {
        Some(cors) => router.layer(cors),
        None => router,
    }
}

async fn finish(State(app): State<App>, request: Request, next: Next) -> Response {
    // The route and never the URL, which may have a token in it.
    let route = request.extensions().get::<MatchedPath>().map_or("other", |path| path.as_str());
    let mut tally = Tally::new(&app.counters, route);
    let is_long = request.body().size_hint().upper().is_none_or(|len| len > SMALL_BODY_LEN as u64);
    let mut work = std::pin::pin!(next.run(request));
    // Parsing a long body, and all that is then done with it, is not to hold up other clients.
    let mut response = match is_long {
        true => poll_fn(|cx| block_in_place(|| work.as_mut().poll(cx))).await,
        false => work.await,
    };
    tally.status = Some(response.status());
    let headers = response.headers_mut();
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// Other origins' pages may send a token, but never the cookie.
fn cors(origins: &[String]) -> Option<CorsLayer> {
    let origins = match origins {
        [] => return None,
        [any] if any == "*" => AllowOrigin::any(),
        listed => AllowOrigin::list(listed.iter().filter_map(|it| it.to_lowercase().parse().ok())),
    };
    let cors = CorsLayer::new().allow_origin(origins).allow_methods([Method::GET, Method::POST]);
    let exposed = [header::RETRY_AFTER, HeaderName::from_static(auth::HEADER)];
    Some(cors.allow_headers(AllowHeaders::mirror_request()).expose_headers(exposed))
}
