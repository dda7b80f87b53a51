//! Finds the token in a request.

use std::borrow::Cow;

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, header};
use cookie::Cookie;

use crate::refusal::Refusal;

pub(super) const COOKIE: &str = "session_id";
pub(crate) const HEADER: &str = "x-auth-token";

/// The second is what Salt's other API, rest_cherrypy, reads.
pub(crate) const QUERY_KEYS: [&str; 2] = ["token", "salt_token"];

pub(crate) fn carries_credentials(name: &HeaderName) -> bool {
    [HEADER, "authorization", "proxy-authorization", "cookie"].contains(&name.as_str())
}

/// The token from a header, else from the query if that is allowed, else from the cookie.
pub(crate) fn presented<'a>(
    request: &'a Parts,
    page_cookie: &str,
    in_query: bool,
) -> Result<Option<Cow<'a, str>>, Refusal> {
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
    let lines =
        headers.get_all(header::COOKIE).iter().map(|it| String::from_utf8_lossy(it.as_bytes()));
    let cookies = lines.flat_map(Cookie::split_parse).flatten();
    let wanted = if is_from_page(headers) { page_cookie } else { COOKIE };
    let ours = cookies.filter(|cookie| [page_cookie, COOKIE].contains(&cookie.name()));
    match ours.min_by_key(|cookie| cookie.name() != wanted) {
        Some(_) if is_from_elsewhere(headers) => Err(Refusal::forbidden(
            "the cookie counts only on the gateway's own pages; send the token as X-Auth-Token",
        )),
        cookie => Ok(cookie.map(|cookie| cookie.value_trimmed().to_owned().into())),
    }
}

/// Whether the status page has made the request.
pub(super) fn is_from_page(headers: &HeaderMap) -> bool {
    text(headers, "x-requested-with") == Some("tagbus-page")
}

/// Whether a browser says that another origin's page made the request. `SameSite` alone would
/// let in other ports and subdomains.
pub(super) fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    if let Some(site) = text(headers, "sec-fetch-site") {
        return !matches!(site, "same-origin" | "none");
    }
    // A proxy may have rewritten `Host`. No other origin's page can set a header and use the cookie.
    if headers.contains_key("x-requested-with") || !headers.contains_key(header::ORIGIN) {
        return false;
    }
    let origin = text(headers, "origin").and_then(|origin| origin.split_once("://"));
    let mut hosts = ["host", "x-forwarded-host"].into_iter().filter_map(|name| text(headers, name));
    !origin.is_some_and(|(_, origin)| hosts.any(|host| origin.eq_ignore_ascii_case(host)))
}

pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim()).filter(|text| !text.is_empty())
}
