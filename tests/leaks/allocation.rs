//! After construction, neither the router, the futures nor the drivers allocate.
//!
//! The count covers every thread, and starts before the bus is first used.

use std::future::pending;

use tagbus_core::adapter::Launch;
use tagbus_core::roster::Member;
use tagbus_core::{
    Bus, Ended, Endpoint, Filter, GatherOptions, InlineEvent, Limits, Outcome, Overflow, Pattern,
    Pool, Queue, Quota, Regex, Schedule,
};
use tagbus_std::Block;
use tagbus_tests::{in_use, millis, secs};

use crate::HEAP;

type Event = InlineEvent<48, 48>;

const DOUBLE: Endpoint<u32, u32> = Endpoint::new("double");

pub fn on_std() {
    use_everything::<tagbus_std::Threaded<Event>>().block();
}

pub fn on_tokio() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async {
        // The runtime's own lists grow when they are first used.
        tokio::spawn(tokio::time::sleep(millis(1))).await.unwrap();
        tokio::task::yield_now().await;
        use_everything::<tagbus_tokio::Tokio<Event>>().await;
    });
}

/// Each of these opens more branches at once than it has of any other kind.
pub fn in_wide_regexes() {
    let alternatives = Vec::from_iter(('a'..='z').map(|letter| format!("{letter}[0-9]")));
    for source in [alternatives.join("|"), "z??".repeat(26) + "7"] {
        let bus = tagbus_std::simulated::Bus::<&str>::new(Limits::SMALL.filters(1));
        let (scope, regex) = (bus.scope("test").unwrap(), Regex::new(&source).unwrap());
        let before = allocations();
        let mut wait = scope.wait(&regex, None).unwrap();
        bus.publish("z7").unwrap();
        assert!(wait.try_take().unwrap().is_some());
        assert_eq!(allocations() - before, 0, "{source}");
    }
}

fn allocations() -> usize {
    let stats = HEAP.stats();
    stats.allocations + stats.reallocations
}

async fn use_everything<H: Launch<Event = Event>>() {
    let event = |tag: &str| Event::new(tag, &[]).unwrap();
    let regex = Regex::new(r"job/(\d+|[a-f]x|y*z|(u|v?)w|é)/(a*)*(ret|new)\b").unwrap();
    let least = 1;
    let filter = Filter::new(move |event: &Event| event.tag().len() > least);
    let bus = Bus::<H>::new(Limits::default().events(300).history_events(100));
    let client = bus.scope("client").unwrap();
    let (table, mut batch) = (client.requests(100).unwrap(), Vec::with_capacity(100));
    let mut calls = bus.serve(DOUBLE, 2).unwrap();
    let before = allocations();

    for number in 0..100 {
        let serve = async { calls.next().await.map(|(number, caller)| caller.reply(2 * number)) };
        assert_eq!(futures::join!(bus.call(DOUBLE, number, secs(60)), serve).0, Ok(2 * number));

        let (rooms, scope) = (Pattern::topic("home/+/#").unwrap(), bus.scope("display").unwrap());
        let join =
            async { scope.subscribe(rooms, Queue::latest(9).with_retained())?.into_worker() };
        let (heard, worker) = futures::join!(scope.until_heard("home/hall", None), join);
        for tag in ["home/hall", "home/attic", "home/attic", "home/hall"] {
            bus.publish_retained(event(tag)).unwrap();
        }
        assert!(heard.and(scope.set_deadline(secs(60))).and(scope.drain(None)).is_ok());
        assert_eq!(rooms.captures(worker.unwrap().recv().await.unwrap().tag()).count(), 2);
    }
    drop(calls);

    for _ in 0..20 {
        let requests = [(); 100].map(|()| table.start(secs(60)).unwrap());
        for (id, response) in requests {
            table.finish(id, id).unwrap();
            assert_eq!(response.await, Ok(id));
        }
        let mut readers = [(); 3].map(|()| client.subscribe("shared", 50).unwrap());
        batch.extend((0..100).map(|_| event("shared")));
        assert!(bus.would_hear("shared") && bus.publish_many(&mut batch).is_ok());
        assert!(readers.iter_mut().all(|reader| reader.try_recv().is_err()));
    }
    client.close();

    for _ in 0..20 {
        let connection =
            bus.scope_with("connection", Quota::UNLIMITED.waits(2000), secs(3600)).unwrap();
        let scope = connection.scope("request").unwrap();
        for _ in 0..1000 {
            std::mem::forget(
                scope
                    .wait([Pattern::glob("job/*/ret/?"), Pattern::contains("1/r")], secs(60))
                    .unwrap(),
            );
        }
        let by_regex = scope.wait_where(&regex, &filter, secs(60)).unwrap();
        let mut stalled = scope.subscribe(Pattern::ALL, Queue::SHARED.with_history()).unwrap();
        let mut places = [Member::new("a"), Member::VACANT];
        let options = GatherOptions::new(secs(60)).unsealed().stall(secs(60));
        let mut job = scope.gather("job/1/ret/", &mut places[..], options).unwrap();
        for tag in ["job/1/ret/b", "job/1/ret/a"] {
            bus.publish(event(tag)).unwrap();
        }
        assert!(by_regex.await.is_ok() && job.next().await.is_some() && job.add("b").is_ok());
        job.seal();
        while job.next().await.is_some() {}
        assert_eq!(job.outcome(), Some(Outcome::Complete));

        let mut holder = scope.subscribe("ask", Queue::new(1).overflow(Overflow::Hold)).unwrap();
        let reply =
            scope.request(secs(60), |tag| Event::new("ask", tag.as_bytes()).unwrap()).unwrap();
        let (sent, request) = futures::join!(scope.send(event("ask")), holder.recv());
        bus.publish(event(str::from_utf8(request.unwrap().payload()).unwrap())).unwrap();
        assert!(sent.is_ok() && reply.await.is_ok() && holder.add_pattern("more").is_ok());

        let (permit, read) = futures::join!(scope.permit("ask", 0), holder.recv());
        assert!(read.is_ok() && permit.unwrap().send(event("ask")).await.is_ok());
        bus.publish_gap(tagbus_core::Gap::Uncounted).unwrap();

        (0..400).for_each(|_| assert!(bus.publish(event("flood")).is_ok()));
        assert!(
            stalled.recv().await.is_err() && stalled.recv_many(&mut Discard, 100).await != Ok(0)
        );

        assert_eq!(scope.wait("never", millis(1)).unwrap().await, Err(Ended::TimedOut));
        assert!(
            scope.every(Schedule::every(millis(1)).max_running(1)).unwrap().tick().await.is_ok()
        );
        let cut_short = scope.run(pending::<()>()).unwrap();
        let mut holdings = 0;
        bus.for_each_occupant(|_| holdings += 1);
        assert!(holdings > 1000 && bus.gauge(Pool::Events).peak == 300);
        drop(connection);
        assert_eq!(cut_short.await, Err(Ended::Closed));
    }
    bus.shutdown();

    assert_eq!(allocations() - before, 0);
    assert_eq!(in_use(&bus), []);
}

struct Discard;

impl<T> Extend<T> for Discard {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(drop);
    }
}
