//! Server-sent events on axum. A client that reconnects gets what it has missed, or is told of a gap.
//!
//!     curl -d 21.5 localhost:3000/events/home/hall
//!     curl -N 'localhost:3000/events/home/+' -H 'Last-Event-ID: <the id of an earlier event>'

use std::convert::Infallible;
use std::fmt::Display;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Sse, sse};
use futures::StreamExt;
use tagbus_tokio::{Event, Limits, Pattern, Queue};

type Bus = tagbus_tokio::Bus<Event<String>>;
type Reply<T> = Result<T, (StatusCode, String)>;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bus = Bus::new(Limits::default().history_events(10_000));
    let app = axum::Router::new().route("/events/{*topic}", axum::routing::get(follow).post(fire));
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, app.with_state(bus)).await?)
}

async fn fire(bus: State<Bus>, Path(tag): Path<String>, body: String) -> Reply<String> {
    Ok(bus.publish(Event::new(tag, body)).map_err(refuse)?.to_string())
}

async fn follow(bus: State<Bus>, topic: Path<String>, head: HeaderMap) -> Reply<impl IntoResponse> {
    let mut queue = Queue::new(1000);
    if let Some(last) = head.get("last-event-id") {
        queue = queue.after(last.to_str().map_err(refuse)?.parse().map_err(refuse)?);
    }
    // The subscription lasts as long as the response, and goes when the client does.
    let events = bus.subscribe(Pattern::topic(&topic).map_err(refuse)?, queue).map_err(refuse)?;
    let messages = events.map(|item| match item {
        Ok(event) => sse::Event::default().id(event.position.to_string()).data(event.payload()),
        Err(gap) => sse::Event::default().event("gap").data(gap.to_string()),
    });
    Ok(Sse::new(messages.map(Ok::<_, Infallible>)).keep_alive(sse::KeepAlive::new()))
}

fn refuse(error: impl Display) -> (StatusCode, String) {
    (StatusCode::BAD_REQUEST, error.to_string())
}
