//! Keeps a quiet stream open.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderName, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};

use crate::app::App;
use crate::bus::Scope;
use crate::refusal::Refusal;

/// Ticks for as long as its scope lasts, to keep proxies from closing a quiet stream.
pub(crate) struct Heartbeat {
    timer: tagbus_tokio::Timer<tagbus_salt::Event>,
    period: Duration,
}

impl Heartbeat {
    pub(crate) fn start(app: &App, scope: &Scope) -> Result<Self, Refusal> {
        let period = app.config.heartbeat;
        Ok(Self { timer: scope.timer(period)?, period })
    }

    pub(super) fn poll_beat(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        match Pin::new(&mut self.timer).poll(cx) {
            Poll::Ready(Ok(())) if self.timer.reset(self.period).is_ok() => Poll::Ready(()),
            _ => Poll::Pending,
        }
    }

    /// A reply of `pieces`, with `beat` between them. Each piece is several runs of bytes.
    pub(crate) fn respond<P: IntoIterator<Item = Bytes, IntoIter: Send + 'static>>(
        mut self,
        content_type: &'static str,
        beat: &'static str,
        pieces: impl Stream<Item = P> + Send + 'static,
    ) -> Response {
        let (mut pieces, mut runs) = (Box::pin(pieces), None::<P::IntoIter>);
        let body = stream::poll_fn(move |cx| {
            loop {
                if let Some(run) = runs.as_mut().and_then(|runs| runs.find(|run| !run.is_empty())) {
                    return Poll::Ready(Some(run));
                }
                match pieces.as_mut().poll_next(cx) {
                    Poll::Ready(Some(piece)) => runs = Some(piece.into_iter()),
                    Poll::Ready(None) => return Poll::Ready(None),
                    Poll::Pending => return self.poll_beat(cx).map(|()| Some(beat.into())),
                }
            }
        });
        let headers = [
            (header::CONTENT_TYPE, HeaderValue::from_static(content_type)),
            (header::CACHE_CONTROL, HeaderValue::from_static("no-cache")),
            // nginx would otherwise hold the stream back.
            (HeaderName::from_static("x-accel-buffering"), HeaderValue::from_static("no")),
        ];
        (headers, Body::from_stream(body.map(Ok::<Bytes, Infallible>))).into_response()
    }
}
