//! Finds the token in a request.

use std::borrow::Cow;

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, header};

use crate::refusal::Refusal;

pub(super) const COOKIE: &str = "session_id";
const HEADER: &str = "x-auth-token";

/// The second is what Salt's other API, rest_cherrypy, reads.
pub(crate) const QUERY_KEYS: [&str; 2] = ["token", "salt_token"];

pub(crate) fn carries_credentials(name: &HeaderName) -> bool {
    [HEADER, "authorization", "proxy-authorization", "cookie"].contains(&name.as_str())
}

/// The token from a header, else from the query if that is allowed, else from the cookie.
pub(crate) fn presented(request: &Parts, in_query: bool) -> Result<Option<Cow<'_, str>>, Refusal> {
    let headers = &request.headers;
    let bearer = || {
        let (scheme, token) = text(headers, "authorization")?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    };
    let queried = || {
        let mut fields =
            form_urlencoded::parse(request.uri.query().filter(|_| in_query)?.as_bytes());
        fields.find(|(key, _)| QUERY_KEYS.contains(&&**key)).map(|(_, token)| token)
    };
    if let Some(token) = text(headers, HEADER).or_else(bearer).map(Cow::from).or_else(queried) {
        return Ok(Some(token));
    }
    let cookies =
        headers.get_all(header::COOKIE).iter().flat_map(|it| it.as_bytes().split(|&it| it == b';'));
    let cookie = cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='));
    match cookie.into_iter().find(|(name, _)| *name == COOKIE) {
        Some(_) if is_from_elsewhere(headers) => Err(Refusal::forbidden(
            "the cookie counts only on the gateway's own pages; send the token as X-Auth-Token",
        )),
        cookie => Ok(cookie.map(|(_, token)| token.trim_matches('"').into())),
    }
}

/// Whether a browser says that another origin's page made the request. `SameSite` alone would
/// let in other ports and subdomains.
pub(super) fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    if let Some(site) = text(headers, "sec-fetch-site") {
        return !matches!(site, "same-origin" | "none");
    }
    headers.contains_key(header::ORIGIN) && {
        let origin = text(headers, "origin").and_then(|origin| origin.split_once("://"));
        origin
            .zip(text(headers, "host"))
            .is_none_or(|((_, origin), host)| !origin.eq_ignore_ascii_case(host))
    }
}

pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim()).filter(|text| !text.is_empty())
}
