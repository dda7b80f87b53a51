//! The status page's files, which are in the binary.

use axum::Router;
use axum::http::header;
use axum::response::Redirect;
use axum::routing::get;

use super::{page_feed, page_jobs};
use crate::app::App;

const HTML: &str = "text/html; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &str); 11] = [
    ("/ui", HTML, include_str!("../../ui/index.html")),
    ("/ui/style.css", "text/css; charset=utf-8", include_str!("../../ui/style.css")),
    ("/ui/main.js", SCRIPT, include_str!("../../ui/main.js")),
    ("/ui/api.js", SCRIPT, include_str!("../../ui/api.js")),
    ("/ui/chart.js", SCRIPT, include_str!("../../ui/chart.js")),
    ("/ui/dom.js", SCRIPT, include_str!("../../ui/dom.js")),
    ("/ui/events.js", SCRIPT, include_str!("../../ui/events.js")),
    ("/ui/format.js", SCRIPT, include_str!("../../ui/format.js")),
    ("/ui/jobs.js", SCRIPT, include_str!("../../ui/jobs.js")),
    ("/ui/memory.js", SCRIPT, include_str!("../../ui/memory.js")),
    ("/ui/sites.js", SCRIPT, include_str!("../../ui/sites.js")),
];

/// Nothing from elsewhere, and no text can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

pub(crate) fn router() -> Router<App> {
    let router = Router::new()
        .route("/ui/", get(async || Redirect::to("../ui")))
        .route("/ui/feed", get(page_feed::feed))
        .route("/ui/event", get(page_feed::event))
        .route("/ui/jobs", get(page_jobs::jobs))
        .route("/ui/job", get(page_jobs::job))
        .route("/ui/return", get(page_jobs::returned));
    FILES.into_iter().fold(router, |router, (path, kind, text)| {
        let headers = [(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, POLICY)];
        router.route(path, get(async move || (headers, text)))
    })
}
