//! A whole call: a client asks, the server's task is woken and answers, and the client is woken.

use std::cell::Cell;
use std::task::Poll;

use tagbus_benches::{TIMEOUT, poll, task_waker};
use tagbus_tokio::{Bus, Endpoint, Limits, Tagged};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::race::{Contest, Side, repeat};

const PEER: &str = "mpsc + oneshot + timeout";
const SERVICE: &str = "math/square";
const QUEUE: usize = 100;

/// Runs the two as tasks that take turns. An operation is one call.
fn in_turns(
    mut call: impl AsyncFnMut(u64) -> u64 + 'static,
    server: impl Future<Output = ()> + 'static,
) -> Side {
    let last = &*Box::leak(Box::new(Cell::new(0)));
    let client = async move {
        for number in 0.. {
            last.set(call(number % 1000).await);
        }
    };
    let (mut client, mut server) = (Box::pin(client), Box::pin(server));
    let wakers = [task_waker(), task_waker()];
    repeat(move || {
        assert_eq!(poll(server.as_mut(), &wakers[0]), Poll::Pending);
        assert_eq!(poll(client.as_mut(), &wakers[1]), Poll::Pending);
        last.take()
    })
}

fn by_hand() -> Side {
    let (calls, mut incoming) = mpsc::channel::<(u64, oneshot::Sender<u64>)>(QUEUE);
    let call = async move |number| {
        let (sender, receiver) = oneshot::channel();
        calls.try_send((number, sender)).unwrap();
        timeout(TIMEOUT, receiver).await.unwrap().unwrap()
    };
    in_turns(call, async move {
        while let Some((number, caller)) = incoming.recv().await {
            caller.send(number * number).unwrap();
        }
    })
}

/// A question with the tag to reply to, or the reply under that tag.
#[derive(Clone)]
struct Message {
    reply_tag: heapless::String<40, u8>,
    is_reply: bool,
    number: u64,
}

impl Tagged for Message {
    #[inline]
    fn tag(&self) -> &str {
        if self.is_reply { &self.reply_tag } else { SERVICE }
    }
}

/// The reply is an event, under the tag that `Scope::request` has made.
pub fn by_tag(_size: usize) -> Contest {
    let scope = &*Box::leak(Box::new(Bus::new(Limits::default()).scope("calls").unwrap()));
    let mut incoming = scope.subscribe(SERVICE, QUEUE).unwrap();
    let call = async move |number| {
        let ask =
            |tag: &str| Message { reply_tag: tag.try_into().unwrap(), is_reply: false, number };
        scope.request(TIMEOUT, ask).unwrap().await.unwrap().number
    };
    let ours = in_turns(call, async move {
        while let Ok(question) = incoming.recv().await {
            let Message { reply_tag, number, .. } = question.event;
            let reply = Message { reply_tag, is_reply: true, number: number * number };
            scope.bus().publish(reply).unwrap();
        }
    });
    Contest::new(ours, PEER, by_hand())
}

#[derive(Clone)]
struct Question {
    id: u64,
    number: u64,
}

impl Tagged for Question {
    #[inline]
    fn tag(&self) -> &str {
        SERVICE
    }
}

/// The question is an event, and the reply goes through a table of requests.
pub fn by_key(_size: usize) -> Contest {
    let scope = &*Box::leak(Box::new(Bus::new(Limits::default()).scope("calls").unwrap()));
    let pending = &*Box::leak(Box::new(scope.requests(QUEUE).unwrap()));
    let mut incoming = scope.subscribe(SERVICE, QUEUE).unwrap();
    let call = async move |number| {
        let (id, response) = pending.start(TIMEOUT).unwrap();
        scope.bus().publish(Question { id, number }).unwrap();
        response.await.unwrap()
    };
    let ours = in_turns(call, async move {
        while let Ok(question) = incoming.recv().await {
            pending.finish(question.id, question.number * question.number).unwrap();
        }
    });
    Contest::new(ours, PEER, by_hand())
}

/// Neither the question nor the reply is an event.
pub fn typed(_size: usize) -> Contest {
    const SQUARE: Endpoint<u64, u64> = Endpoint::new(SERVICE);
    let bus: Bus = Bus::new(Limits::default());
    let mut calls = bus.serve(SQUARE, QUEUE).unwrap();
    let call = async move |number| bus.call(SQUARE, number, TIMEOUT).await.unwrap();
    let ours = in_turns(call, async move {
        while let Some((number, caller)) = calls.next().await {
            caller.reply(number * number);
        }
    });
    Contest::new(ours, PEER, by_hand())
}
