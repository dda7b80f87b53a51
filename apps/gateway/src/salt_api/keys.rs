//! The replies of `/keys`.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use tagbus_salt::Value;

use crate::refusal::Refusal;

/// What the one wheel function has returned.
pub(super) fn returned<'a>(results: &[Value<'a>]) -> Result<Value<'a>, Refusal> {
    let data = results.first().and_then(|result| result.get("data"));
    let data = data.ok_or_else(|| {
        Refusal::unauthorized(
            "the master does not accept these credentials, or does not allow them `key` functions",
        )
    })?;
    match data.get("return") {
        Some(value) if value.is_map() => Ok(value),
        other => Err(Refusal::new(
            StatusCode::BAD_GATEWAY,
            other.map(|it| it.to_string()).unwrap_or_default(),
        )),
    }
}

pub(super) fn archive(keys: Value<'_>) -> Result<Response, Refusal> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, field, mode) in [("minion.pub", "pub", 0o644), ("minion.pem", "priv", 0o600)] {
        let taken = || {
            Refusal::new(
                StatusCode::CONFLICT,
                "this minion has a key already; send force=true to replace it",
            )
        };
        let (key, mut entry) = (
            keys.get(field).and_then(Value::as_bytes).ok_or_else(taken)?,
            tar::Header::new_ustar(),
        );
        entry.set_size(key.len() as u64);
        entry.set_mode(mode);
        archive.append_data(&mut entry, name, key).expect("memory takes any bytes");
    }
    let headers = [
        (header::CONTENT_TYPE, "application/x-tar"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"saltkeys.tar\""),
    ];
    Ok((headers, archive.into_inner().expect("memory takes any bytes")).into_response())
}
