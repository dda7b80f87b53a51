//! A service that answers many concurrent requests, with a payload type of its own.

use std::time::Duration;

use tagbus_tokio::{Ended, Error, Event, Limits, RecvError, Weigh};
use tokio::task::{JoinHandle, JoinSet};

#[derive(Clone, Debug)]
enum Message {
    Square { number: u64, reply_to: String },
    Answer(u64),
}

impl Weigh for Message {
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Square { reply_to, .. } => reply_to.capacity(),
            Self::Answer(_) => 0,
        }
    }
}

type Bus = tagbus_tokio::Bus<Event<Message>>;

fn start_service(bus: &Bus) -> Result<JoinHandle<()>, Error> {
    let scope = bus.scope("service")?;
    // Before the task starts, so that no request can come too early.
    let mut requests = scope.subscribe("math/square", 1000)?;
    // The scope goes with it. Left here, it would be dropped and end the subscription.
    Ok(tokio::spawn(async move {
        loop {
            match requests.recv().await {
                Ok(request) => {
                    if let Message::Square { number, reply_to } = request.payload() {
                        _ = scope
                            .send(Event::new(reply_to, Message::Answer(number * number)))
                            .await;
                    }
                }
                // Their senders time out.
                Err(RecvError::Gap(gap)) => eprintln!("{gap}"),
                Err(RecvError::Ended(_)) => return,
            }
        }
    }))
}

async fn ask(bus: Bus, tag: &str, number: u64) -> Result<Message, Error> {
    let scope = bus.scope("client")?;
    let question =
        |reply_to: &str| Event::new(tag, Message::Square { number, reply_to: reply_to.into() });
    let reply = scope.request_if_heard(Duration::from_secs(5), question)?;
    Ok(reply.await?.event.into_payload())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bus = Bus::new(Limits::default());
    let service = start_service(&bus)?;

    let clients =
        JoinSet::from_iter((1..=100).map(|number| ask(bus.clone(), "math/square", number)));
    let mut sum = 0;
    for reply in clients.join_all().await {
        if let Message::Answer(square) = reply? {
            sum += square;
        }
    }
    println!("the squares add up to {sum}");

    if let Err(Error::Ended(Ended::Unheard)) = ask(bus.clone(), "math/cube", 2).await {
        println!("nobody serves math/cube");
    }
    println!("\n{}", bus.usage());

    // After the clients, since a shutdown refuses replies too.
    bus.shutdown();
    Ok(service.await?)
}
