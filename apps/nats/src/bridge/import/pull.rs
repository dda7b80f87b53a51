//! One consumer of a stream, which is thrown away at the first sign of trouble.
//!
//! It acknowledges nothing, since the follower keeps its own place. One request is open at a time,
//! for a window of messages, so no more than that can be on its way.

use std::time::Duration;

use async_nats::{Client, Message, StatusCode, Subscriber};
use futures_util::{FutureExt, StreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::bridge::jetstream::{Failure, Time, call};
use crate::wire::Head;

const BATCH_MAX: usize = 256;

/// What a message takes in memory beside its bytes.
const MESSAGE_OVERHEAD: usize = 1024;

const HEARTBEAT: Duration = Duration::from_secs(1);
const REQUEST_LIFE: Duration = Duration::from_secs(30);

/// The server removes a consumer that has had no request for this long.
const CONSUMER_LIFE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub(super) enum Start {
    After(u64),
    At(Time),
}

pub(super) struct Delivered {
    pub(super) slot: u64,
    pub(super) time_ns: u64,
    /// How many more the stream has for this consumer.
    pub(super) behind: u64,
    pub(super) head: Option<Head>,
    pub(super) message: Message,
}

#[derive(Default)]
pub(super) struct Batch {
    pub(super) messages: Vec<Delivered>,
    /// The consumer had to wait for a request before it, so the stream may have overtaken it.
    pub(super) follows_pause: bool,
    /// After them there was nothing to deliver, up to this slot.
    pub(super) idle_at: Option<u64>,
}

pub(super) struct Pull {
    client: Client,
    subject: String,
    inbox: String,
    answers: Subscriber,
    /// The slot that it starts after.
    pub(super) start_slot: u64,
    delivered: u64,
    /// The most messages that the server lets one request ask for.
    request_max: usize,
    request: Request,
    /// The next message is larger than the window.
    is_next_large: bool,
}

#[derive(Default)]
struct Request {
    number: u64,
    messages_left: usize,
    bytes_left: usize,
    has_delivered: bool,
}

impl Pull {
    pub(super) async fn open(
        client: &Client,
        stream: &str,
        filters: &[String],
        start: Start,
    ) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Consumer {
            name: String,
            delivered: Value,
            config: Value,
        }

        let mut config = match start {
            Start::After(slot) => {
                json!({"deliver_policy": "by_start_sequence", "opt_start_seq": slot.saturating_add(1)})
            }
            Start::At(time) => {
                json!({"deliver_policy": "by_start_time", "opt_start_time": time.spell()})
            }
        };
        (config["ack_policy"], config["inactive_threshold"]) =
            ("none".into(), nanos(CONSUMER_LIFE));
        (config["num_replicas"], config["mem_storage"]) = (1.into(), true.into());
        match filters {
            // With any filter, 2.9.10 may count what is left anew for each message.
            [one] if one.split('.').nth(3) == Some(">") => {}
            [one] => config["filter_subject"] = json!(one),
            several => config["filter_subjects"] = json!(several),
        }
        let inbox = client.new_inbox();
        let answers = client.subscribe(format!("{inbox}.*")).await.map_err(Failure::other)?;
        let wanted = json!({"stream_name": stream, "config": config});
        let made: Consumer = call(client, &format!("CONSUMER.CREATE.{stream}"), wanted).await?;
        Ok(Self {
            client: client.clone(),
            subject: format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{}", made.name),
            inbox,
            answers,
            start_slot: made.delivered["stream_seq"].as_u64().unwrap_or(0),
            delivered: 0,
            request_max: made.config["max_batch"]
                .as_u64()
                .filter(|&max| max > 0)
                .map_or(usize::MAX, |max| max as usize),
            request: Request::default(),
            is_next_large: false,
        })
    }

    /// Waits for messages, or for word that there are none.
    pub(super) async fn next(
        &mut self,
        window_len: usize,
        patience: Duration,
    ) -> Result<Batch, Failure> {
        let mut batch = Batch::default();
        self.ask_if_due(window_len).await?;
        while batch.messages.is_empty() && batch.idle_at.is_none() {
            let first =
                timeout(patience, self.answers.next()).await.map_err(|_| Failure::Silence)?;
            batch.follows_pause = !self.request.has_delivered;
            self.take(first.ok_or(Failure::Interrupted)?, &mut batch)?;
            while self.request.is_open()
                && batch.messages.len() < BATCH_MAX
                && batch.idle_at.is_none()
                && let Some(Some(answer)) = self.answers.next().now_or_never()
            {
                self.take(answer, &mut batch)?;
            }
            self.ask_if_due(window_len).await?;
        }
        Ok(batch)
    }

    async fn ask_if_due(&mut self, window_len: usize) -> Result<(), Failure> {
        if self.request.is_open() {
            return Ok(());
        }
        let (messages, bytes) = match std::mem::take(&mut self.is_next_large) {
            true => (1, None),
            false => {
                (window_len.div_ceil(MESSAGE_OVERHEAD).min(self.request_max), Some(window_len))
            }
        };
        let number = self.request.number + 1;
        let bytes_left = bytes.unwrap_or(usize::MAX);
        self.request =
            Request { number, messages_left: messages, bytes_left, has_delivered: false };
        let body = json!({
            "batch": messages,
            "max_bytes": bytes.unwrap_or(0),
            "expires": nanos(REQUEST_LIFE),
            "idle_heartbeat": nanos(HEARTBEAT),
        });
        let (subject, reply) = (self.subject.clone(), format!("{}.{number}", self.inbox));
        let asking = self.client.publish_with_reply(subject, reply, body.to_string().into());
        asking.await.map_err(Failure::other)
    }

    fn take(&mut self, message: Message, batch: &mut Batch) -> Result<(), Failure> {
        // A stored message has a reply subject, whatever its own headers claim.
        let Some(reply) = &message.reply else { return self.take_status(&message, batch) };
        let [slot, delivered, time_ns, behind] =
            read_reply(reply).ok_or_else(|| Failure::other("a message came without its place"))?;
        self.delivered += 1;
        self.check_count(delivered)?;
        let Request { messages_left, bytes_left, has_delivered, .. } = &mut self.request;
        (*messages_left, *has_delivered) = (messages_left.saturating_sub(1), true);
        *bytes_left = bytes_left.saturating_sub(message.length);
        let headers = message.headers.iter().flat_map(|headers| headers.iter());
        let head = Head::read(
            headers.filter_map(|(name, it)| Some((name.as_ref(), it.first()?.as_str()))),
        );
        batch.messages.push(Delivered { slot, time_ns, behind, head, message });
        Ok(())
    }

    fn take_status(&mut self, message: &Message, batch: &mut Batch) -> Result<(), Failure> {
        let number = |name| message.headers.as_ref()?.get(name)?.as_str().parse::<u64>().ok();
        let said = message.description.as_deref().unwrap_or_default();
        let request = message.subject.rsplit('.').next().and_then(|it| it.parse().ok());
        match message.status {
            _ if request != Some(self.request.number) => {}
            Some(StatusCode::IDLE_HEARTBEAT) => {
                self.check_count(number("Nats-Last-Consumer").unwrap_or(self.delivered))?;
                batch.idle_at = Some(number("Nats-Last-Stream").unwrap_or(0));
            }
            Some(StatusCode::TIMEOUT) => self.request.messages_left = 0,
            Some(StatusCode::REQUEST_TERMINATED) if said.contains("Exceeds MaxBytes") => {
                self.is_next_large = !self.request.has_delivered;
                self.request.messages_left = 0;
            }
            // The consumer has gone, as it does when readers have held this one up for long.
            Some(StatusCode::NO_RESPONDERS) => return Err(Failure::Interrupted),
            _ if said == "Consumer Deleted" => return Err(Failure::Interrupted),
            _ => return Err(Failure::other(said)),
        }
        Ok(())
    }

    /// If the server has sent more than have come, some were lost on the way.
    fn check_count(&self, sent: u64) -> Result<(), Failure> {
        if sent == self.delivered { Ok(()) } else { Err(Failure::Interrupted) }
    }
}

impl Request {
    /// A server says nothing when either runs out exactly.
    fn is_open(&self) -> bool {
        self.messages_left > 0 && self.bytes_left > 0
    }
}

fn nanos(duration: Duration) -> Value {
    (duration.as_nanos() as u64).into()
}

/// The numbers in `$JS.ACK.<stream>.<consumer>.<times>.<slot>.<count>.<time>.<behind>`. A longer
/// form has a domain and an account before the stream.
fn read_reply(reply: &str) -> Option<[u64; 4]> {
    let is_short = reply.bytes().filter(|&byte| byte == b'.').count() == 8;
    let mut numbers = reply.split('.').skip(if is_short { 5 } else { 7 }).map(|it| it.parse().ok());
    Some([numbers.next()??, numbers.next()??, numbers.next()??, numbers.next()??])
}
