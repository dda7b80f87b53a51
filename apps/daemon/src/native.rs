//! Serves the daemon's own socket: one request for each connection.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, BytesMut};
use serde::Serialize;
use socket2::SockRef;
use tagbus_salt::TagPattern;
use tagbus_salt::client::Start;
use tagbus_salt::internal::loss;
use tagbus_salt::internal::native::{
    Greeting, LINE_LEN_MAX, PatternText, Request, read_line, write_line,
};
use tagbus_tokio::Pattern;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::bus::Subscription;
use crate::clients::Connection;
use crate::desk::Desk;
use crate::reader::Dialect;

/// For a request to arrive, and for an answer to be taken.
const PATIENCE: Duration = Duration::from_secs(10);

const READ_LEN: usize = 1024;

/// Requests that are longer than one read are outside the budget, so only a few are read at once.
static LONG_REQUESTS: Semaphore = Semaphore::const_new(4);

/// Compiled regexes are outside it too.
static REGEX_BYTES: Semaphore = Semaphore::const_new(32 << 20);

pub(crate) async fn serve(desk: Arc<Desk>, mut connection: Connection) -> io::Result<()> {
    let mut input = BytesMut::new();
    let request = tokio::select! {
        biased;
        request = timeout(PATIENCE, read_request(&mut connection.socket, &mut input)) => {
            request.unwrap_or_else(|_| Err(format!("no request came in {PATIENCE:?}")))
        }
        () = desk.tasks.stopping.cancelled() => Err("the daemon is shutting down".into()),
    };
    match request {
        Err(reason) => refuse(&connection.socket, &reason),
        Ok(Request::Hello) => greet(&desk, &mut connection).await?,
        Ok(Request::Stats) => {
            greet(&desk, &mut connection).await?;
            answer(&mut connection.socket, &desk.reporter.stats()).await?;
        }
        Ok(Request::Publish) => {
            let mut writer = desk.writer(connection);
            greet(&desk, &mut writer.connection).await?;
            writer.run(input).await;
            answer(&mut writer.connection.socket, &writer.receipt).await?;
        }
        Ok(Request::Subscribe { patterns, start }) => {
            match subscribe(&connection, &patterns, start, desk.imports) {
                Err(error) => refuse(&connection.socket, &format!("cannot subscribe: {error}")),
                Ok((events, regex_room)) => {
                    greet(&desk, &mut connection).await?;
                    let reader = desk.reader(connection, events, Dialect::Native);
                    desk.tasks.outbound.spawn(async move {
                        reader.run().await;
                        drop(regex_room);
                    });
                }
            }
        }
    }
    Ok(())
}

/// It is the first that is written, so the socket has room for it.
pub(crate) fn refuse(socket: &UnixStream, reason: &str) {
    _ = SockRef::from(socket).send(&write_line::<()>(Err(reason)));
}

/// Leaves whatever follows the line in `input`.
async fn read_request(socket: &mut UnixStream, input: &mut BytesMut) -> Result<Request, String> {
    let mut permit = None;
    loop {
        let searched = input.len();
        if searched > LINE_LEN_MAX {
            return Err(format!("the request is longer than the limit of {LINE_LEN_MAX} bytes"));
        } else if searched >= READ_LEN && permit.is_none() {
            permit = LONG_REQUESTS.acquire().await.ok();
        }
        input.reserve(READ_LEN);
        if !matches!(socket.read_buf(&mut input.limit(READ_LEN)).await, Ok(1..)) {
            return Err("the request does not end with a newline".into());
        } else if let Some(end) = memchr::memchr(b'\n', &input[searched..]) {
            let rest = BytesMut::from(&input[searched + end + 1..]);
            return read_line(&std::mem::replace(input, rest)[..searched + end]);
        }
    }
}

fn subscribe(
    connection: &Connection,
    texts: &[PatternText],
    start: Start,
    imports: bool,
) -> Result<(Subscription, SemaphorePermit<'static>), Box<dyn Error + Send + Sync>> {
    let (mut compiled, mut room) = (Vec::new(), REGEX_BYTES.try_acquire_many(0)?);
    for PatternText { match_type, text } in texts {
        let pattern = TagPattern::new(match_type.parse()?, text)?;
        let more = REGEX_BYTES.try_acquire_many(pattern.regex_bytes().try_into()?);
        room.merge(
            more.map_err(|_| "the clients' regexes would take more than the limit of 32 MiB")?,
        );
        compiled.push(pattern);
    }
    let mut patterns: Vec<_> = compiled.iter().map(TagPattern::as_pattern).collect();
    if patterns.is_empty() {
        patterns.push(Pattern::ALL);
    } else if imports {
        patterns.push(Pattern::exact(loss::TAG));
    }
    let queue = connection.client.policy.queue();
    let queue = match start {
        Start::History => queue.with_history(),
        Start::After(position) => queue.after(position),
        _ => queue,
    };
    Ok((connection.scope.subscribe(patterns, queue)?, room))
}

async fn greet(desk: &Desk, connection: &mut Connection) -> io::Result<()> {
    let (position, uptime_ms) =
        (connection.scope.bus().position(), desk.reporter.started.elapsed().as_millis() as u64);
    answer(&mut connection.socket, &Greeting { position, uptime_ms, ..desk.greeting.clone() }).await
}

async fn answer(socket: &mut UnixStream, message: &impl Serialize) -> io::Result<()> {
    timeout(PATIENCE, socket.write_all(&write_line(Ok(message)))).await?
}
