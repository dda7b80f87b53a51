//! `/all_events` and `/ws`, as WebSockets.

use std::future::poll_fn;

use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State};
use axum::response::Response;
use bytes::{Buf, Bytes};
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::events::{Events, Item};
use crate::app::App;
use crate::auth::Caller;
use crate::format::{Query, path_after};
use crate::refusal::Refusal;

const READY: &str = "websocket client ready";

/// The library keeps a buffer as long as the longest frame, so a long message goes in several.
const FRAME_LEN_MAX: usize = 16 << 10;

/// Messages between two looks at what the client has sent.
const BATCH_LEN_MAX: usize = 256;

type Socket = WebSocketStream<TokioIo<Upgraded>>;
/// What a message has before and after its event.
type Wrapping = [&'static str; 2];

pub(crate) async fn all_events(
    State(app): State<App>,
    query: Query,
    request: Request,
) -> Result<Response, Refusal> {
    let (mut parts, body) = request.into_parts();
    let (route, what, wrapping) = match parts.uri.path().starts_with("/ws") {
        true => ("/ws/", "GET /ws", ["data: ", "\n\n"]),
        false => ("/all_events/", "GET /all_events", ["", ""]),
    };
    let caller = match path_after(&parts.uri, route)?.as_str() {
        "" => Caller::from_request_parts(&mut parts, &app).await?,
        token => Caller::of(&app, token).await?,
    };
    let mut request = Request::from_parts(parts, body);
    let response = create_response_with_body(&request, Body::empty)
        .map_err(|error| Refusal::bad(format!("this route is a WebSocket: {error}")))?;
    let events = Events::open(app.clone(), caller, what, &query, None)?;
    let upgrade = hyper::upgrade::on(&mut request);
    app.tasks.spawn(async move {
        let config = WebSocketConfig::default()
            .read_buffer_size(512)
            .write_buffer_size(FRAME_LEN_MAX)
            .max_write_buffer_size(8 * FRAME_LEN_MAX)
            .max_frame_size(Some(FRAME_LEN_MAX))
            .max_message_size(Some(FRAME_LEN_MAX));
        if let Ok(stream) = upgrade.await {
            let socket = Socket::from_raw_socket(TokioIo::new(stream), Role::Server, Some(config));
            // An error here is the client's going away.
            _ = serve(socket.await, events, wrapping).await;
        }
    });
    Ok(response)
}

async fn serve(mut socket: Socket, mut events: Events, wrapping: Wrapping) -> Result<(), Error> {
    let mut heartbeat = events.heartbeat.take().expect("it has only just been opened");
    let patience = events.app.config.send_timeout;
    let mut is_open = timeout(patience, until_ready(&mut socket)).await.unwrap_or(false);
    while is_open {
        tokio::select! {
            message = socket.next() => is_open = message.transpose()?.is_some(),
            () = poll_fn(|cx| heartbeat.poll_beat(cx)) => socket.send(Message::Ping(Bytes::new())).await?,
            item = events.next() => match item {
                Some(item) => send_batch(item, &mut events, &mut socket, wrapping).await?,
                None => is_open = false,
            },
        }
    }
    drop(events);
    socket.close(None).await
}

async fn until_ready(socket: &mut Socket) -> bool {
    while let Some(Ok(message)) = socket.next().await {
        if message.to_text().is_ok_and(|text| text.trim() == READY) {
            return true;
        }
    }
    false
}

async fn send_batch(
    first: Item,
    events: &mut Events,
    socket: &mut Socket,
    [head, tail]: Wrapping,
) -> Result<(), Error> {
    let (mut next, mut left) = (Some(first), BATCH_LEN_MAX);
    while let Some(item) = next {
        let (json, mut kind) = (item.render(&events.app).await.1, Data::Text);
        drop(item);
        // After a large one, the token is checked again.
        left = if json.len() > FRAME_LEN_MAX { 0 } else { left - 1 };
        let mut rest = head.as_bytes().chain(json).chain(tail.as_bytes());
        while rest.has_remaining() {
            let part = rest.copy_to_bytes(rest.remaining().min(FRAME_LEN_MAX));
            let opcode = OpCode::Data(std::mem::replace(&mut kind, Data::Continue));
            socket
                .feed(Message::Frame(Frame::message(part, opcode, !rest.has_remaining())))
                .await?;
        }
        next = (left > 0).then(|| events.try_next()).flatten();
    }
    socket.flush().await
}
