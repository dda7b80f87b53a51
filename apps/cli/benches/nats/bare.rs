//! The peer: a publisher and a consumer written straight on async-nats, each on a thread of its own.
//!
//! It builds its messages beforehand, pipelines its publishes, and reads through an ordered
//! consumer, which acknowledges nothing.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::time::Instant;

use async_nats::jetstream::consumer::pull::OrderedConfig;
use async_nats::jetstream::{self, stream};
use async_nats::{HeaderMap, Subject};
use bytes::Bytes;
use futures::StreamExt;
use tagbus_nats::wire::subject_of;
use tagbus_salt::Event;
use tokio::runtime::{Builder, Runtime};

const IN_FLIGHT_MAX: usize = 4096;
const IN_FLIGHT_LEN_MAX: usize = 4 << 20;

pub struct Bare {
    runtime: Runtime,
    context: jetstream::Context,
    site: String,
    /// Whether its messages have the headers that keep the bridge's in order.
    has_headers: bool,
    sent: u64,
    /// When each awaited count of messages had arrived.
    arrivals: mpsc::Receiver<Instant>,
    awaited: tokio::sync::mpsc::UnboundedSender<usize>,
}

fn connect(url: &str) -> (Runtime, jetstream::Context) {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let context =
        runtime.block_on(async { jetstream::new(async_nats::connect(url).await.unwrap()) });
    (runtime, context)
}

impl Bare {
    pub fn start([from, to]: [&str; 2], site: &str, replicas: usize, has_headers: bool) -> Self {
        let (runtime, context) = connect(from);
        let config = stream::Config {
            // By this name, no daemon imports it.
            name: site.into(),
            subjects: vec![format!("tagbus.v1.{site}.>")],
            max_bytes: 256 << 20,
            max_age: std::time::Duration::from_secs(24 * 3600),
            num_replicas: replicas,
            ..Default::default()
        };
        runtime.block_on(context.create_stream(config.clone())).unwrap();
        let (arrived, arrivals) = mpsc::channel();
        let (awaited, mut counts) = tokio::sync::mpsc::unbounded_channel();
        let (reader, reading) = connect(to);
        std::thread::spawn(move || {
            reader.block_on(async {
                let stream = reading.get_stream(&config.name).await.unwrap();
                let consumer = stream.create_consumer(OrderedConfig::default()).await.unwrap();
                let mut messages = consumer.messages().await.unwrap();
                while let Some(count) = counts.recv().await {
                    for _ in 0..count {
                        std::hint::black_box(messages.next().await.unwrap().unwrap());
                    }
                    arrived.send(Instant::now()).unwrap();
                }
            })
        });
        Self { runtime, context, site: site.into(), has_headers, sent: 0, arrivals, awaited }
    }

    /// Seconds from the first publish to the last arrival.
    pub fn carry(&mut self, events: &[Event]) -> f64 {
        let messages = Vec::from_iter(events.iter().map(|event| {
            let mut headers = HeaderMap::new();
            if self.has_headers {
                headers.insert("Nats-Expected-Last-Sequence", self.sent.to_string());
                headers.insert("Tagbus-Id", format!("5be1c07a91d3f2e4-{}", self.sent + 1));
            }
            self.sent += 1;
            let body = Bytes::copy_from_slice(event.payload().as_msgpack());
            (Subject::from(subject_of(&self.site, event.tag())), headers, body)
        }));
        let in_flight_max = IN_FLIGHT_MAX.min(IN_FLIGHT_LEN_MAX / messages[0].2.len());
        self.awaited.send(messages.len()).unwrap();
        let start = Instant::now();
        self.runtime.block_on(async {
            let mut acks = VecDeque::new();
            for (subject, headers, body) in messages {
                acks.push_back(
                    self.context.publish_with_headers(subject, headers, body).await.unwrap(),
                );
                if acks.len() > in_flight_max {
                    acks.pop_front().unwrap().await.unwrap();
                }
            }
            for ack in acks {
                ack.await.unwrap();
            }
        });
        (self.arrivals.recv().unwrap() - start).as_secs_f64()
    }
}
