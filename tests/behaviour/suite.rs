//! What every adapter must do. That these futures can be spawned shows them `Send + 'static`.

use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::Context;
use std::time::Instant;

use futures::future::{join_all, ready};
use futures::{FutureExt, StreamExt, poll, select};
use tagbus_core::adapter::Drive;
use tagbus_core::{
    Bus, Ended, Endpoint, Event, Filter, Gap, Host, Outcome, Overflow, Pattern, Pool, Queue, Quota,
    Tagged,
};
use tagbus_tests::{OnDrop, Task, in_use, millis, secs, waker_fn};

use crate::executors::Executor;

const LONG: std::time::Duration = secs(3600);

/// `wanted`, or as many as a small bus has room for.
fn up_to(wanted: usize, pool: Pool, bus: &Bus<impl Host>) -> usize {
    bus.gauge(pool).capacity.min(wanted)
}

pub async fn a_request_is_answered_by_another_task<X: Executor>() {
    let bus = X::bus::<Event<(String, u32)>>();
    let server = bus.scope("server").unwrap();
    let mut requests = server.subscribe("double", 10).unwrap();
    let serving = X::spawn(async move {
        while let Some(request) = requests.next().await {
            let (reply_to, number) = request.unwrap().event.into_payload();
            server.send(Event::new(reply_to, (String::new(), number * 2))).await.unwrap();
        }
    });
    let client = bus.scope("client").unwrap();
    for number in 0..2000 {
        let reply = client.request(LONG, |tag| Event::new("double", (tag.into(), number))).unwrap();
        assert_eq!(reply.await.unwrap().payload().1, number * 2);
    }
    bus.shutdown();
    serving.await;
    assert_eq!(in_use(&bus), [(Pool::Scopes, 1)]);
}

pub async fn many_callers_share_a_small_server_until_it_drains<X: Executor>() {
    const DOUBLE: Endpoint<Box<u32>, u32> = Endpoint::new("double");
    let bus = X::bus::<&str>();
    let mut calls = bus.serve(DOUBLE, 4).unwrap();
    let serving = X::spawn(async move {
        let mut answering = Vec::new();
        while let Some((number, caller)) = calls.next().await {
            answering.push(X::spawn(async move { caller.reply(*number * 2) }));
        }
        join_all(answering).await;
        calls.ended()
    });
    let callers = (0..20).map(|caller| {
        let bus = bus.clone();
        X::spawn(async move {
            for number in 100 * caller..100 * caller + 100 {
                assert_eq!(bus.call(DOUBLE, Box::new(number), LONG).await, Ok(number * 2));
            }
        })
    });
    join_all(callers).await;
    bus.drain(LONG).unwrap();
    assert_eq!((serving.await, in_use(&bus)), (Some(Ended::Drained), vec![]));
}

pub async fn workers_share_every_job_once_although_some_leave<X: Executor>() {
    let bus = X::bus::<Event<u32>>();
    let scope = bus.scope("test").unwrap();
    let group = scope
        .subscribe("job", Queue::new(4).overflow(Overflow::Hold))
        .unwrap()
        .into_worker()
        .unwrap();
    let work = |jobs_max| {
        let jobs = group.try_clone().unwrap().take(jobs_max).map(|job| *job.unwrap().payload());
        X::spawn(jobs.collect::<Vec<_>>())
    };
    let workers = [1, 10, 100, usize::MAX, usize::MAX].map(work);
    for number in 0..5000 {
        scope.send(Event::new("job", number)).await.unwrap();
    }
    scope.drain(LONG).unwrap();
    let mut done = join_all(workers).await.concat();
    done.sort_unstable();
    assert!(done.into_iter().eq(0..5000));
}

pub async fn a_slow_reader_of_last_values_ends_with_the_newest<X: Executor>() {
    let bus = X::bus::<Event<u32>>();
    let producer = bus.scope("producer").unwrap();
    let producing = X::spawn(async move {
        producer.until_heard("room/0", LONG).await.unwrap();
        for number in 0..10_000 {
            producer
                .send(Event::new(format!("room/{}", number % 4), number))
                .retained()
                .await
                .unwrap();
        }
        producer.until_unheard("room/0", LONG).await.unwrap();
    });
    let mut rooms = bus.subscribe(Pattern::topic("room/+").unwrap(), Queue::latest(4)).unwrap();
    let mut newest = None;
    while newest != Some(9999) {
        let reading = Some(*rooms.recv().await.unwrap().payload());
        assert!(std::mem::replace(&mut newest, reading) < reading);
    }
    drop(rooms);
    producing.await;
    assert_eq!(*bus.retained("room/0").unwrap().payload(), 9996);
}

pub async fn a_deadline_can_be_one_of_stds_instants<X: Executor>() {
    let (bus, deadline) = (X::bus::<&str>(), Instant::now() + millis(20));
    assert_eq!(bus.wait("never", deadline).unwrap().await, Err(Ended::TimedOut));
    assert!(Instant::now() >= deadline);
    assert!(bus.gather("", ["never"], deadline).unwrap().next().await.is_none());
}

pub async fn no_deadline_fires_early<X: Executor>() {
    let scope = X::bus::<&str>().scope("test").unwrap();
    let timed = (0..up_to(200, Pool::Waits, scope.bus()) as u64).map(|n| {
        let (start, duration) = (Instant::now(), std::time::Duration::from_micros(n * 137));
        let wait = scope.wait("never", duration).unwrap();
        X::spawn(async move {
            assert_eq!(wait.await, Err(Ended::TimedOut));
            assert!(start.elapsed() >= duration);
        })
    });
    join_all(timed).await;
}

pub async fn no_deadline_fires_early_on_a_busy_bus<X: Executor>() {
    let scope = X::bus::<&str>().scope("test").unwrap();
    let start = |_| (Instant::now(), scope.wait("never", millis(120)).unwrap());
    let mut waits = Vec::from_iter((0..up_to(5000, Pool::Waits, scope.bus())).map(start));
    // The newest first, whose deadline may have been left for the driver to count.
    while let Some((start, wait)) = waits.pop() {
        assert_eq!(wait.await, Err(Ended::TimedOut));
        assert!(start.elapsed() >= millis(120));
    }
}

pub async fn replies_by_key_reach_their_callers_in_any_order<X: Executor>() {
    let connection = X::bus::<&str>().scope("connection").unwrap();
    let pending = Arc::new(connection.requests::<Box<u32>>(50).unwrap());
    let (wire, incoming) = futures::channel::mpsc::unbounded();
    let callers =
        Vec::from_iter((0..up_to(50, Pool::Waits, connection.bus()) as u32).map(|caller| {
            let (pending, wire) = (pending.clone(), wire.clone());
            X::spawn(async move {
                for number in caller..caller + 40 {
                    let (id, response) = pending.start(LONG).unwrap();
                    wire.unbounded_send((id, number)).unwrap();
                    assert_eq!(response.await, Ok(Box::new(number * 2)));
                }
            })
        }));
    drop(wire);
    let mut bursts = incoming.ready_chunks(50);
    while let Some(burst) = bursts.next().await {
        burst.into_iter().rev().for_each(|(id, n)| pending.finish(id, Box::new(n * 2)).unwrap());
    }
    join_all(callers).await;
    assert_eq!(in_use(connection.bus()), [(Pool::Scopes, 2)]);
}

pub async fn an_earlier_deadline_wakes_a_sleeping_driver<X: Executor>() {
    let scope = X::bus::<&str>().scope("test").unwrap();
    let distant = scope.wait("never", LONG).unwrap();
    for _ in 0..20 {
        scope.timer(millis(1)).unwrap().await.unwrap();
    }
    assert!(distant.set_deadline(millis(1)));
    assert_eq!(distant.await, Err(Ended::TimedOut));
}

pub async fn a_gather_streams_replies_and_names_the_missing<X: Executor>() {
    let bus = X::bus::<&str>();
    let scope = bus.scope("test").unwrap();
    let mut job = scope.gather("ret/", ["a", "b", "c"], LONG).unwrap();
    for tag in ["ret/c", "ret/a"] {
        let bus = bus.clone();
        let _minion = X::spawn(async move { bus.publish(tag).unwrap() });
        assert_eq!(job.next().await.unwrap().unwrap().event, tag);
    }
    assert!(job.set_deadline(millis(5)));
    let job = X::spawn(async move {
        assert!(StreamExt::next(&mut job).await.is_none());
        job
    });
    let job = job.await;
    assert_eq!(
        (job.outcome(), job.missing().collect()),
        (Some(Outcome::Ended(Ended::TimedOut)), vec!["b"])
    );
}

pub async fn a_holding_reader_gets_everything_in_order_from_many_publishers<X: Executor>() {
    let bus = X::bus::<Event<(usize, u32)>>();
    let scope = bus.scope("reader").unwrap();
    let mut reader = scope.subscribe("x", Queue::new(4).overflow(Overflow::Hold)).unwrap();
    let publishers = [0, 1, 2].map(|publisher| {
        let scope = bus.scope("publisher").unwrap();
        X::spawn(async move {
            for number in 0..3000 {
                scope.send(Event::new("x", (publisher, number))).await.unwrap();
            }
        })
    });
    let (mut expected, mut batch) = ([0; 3], Vec::new());
    while expected != [3000; 3] {
        reader.recv_many(&mut batch, 3).await.unwrap();
        for (publisher, number) in batch.drain(..).map(|delivery| *delivery.payload()) {
            assert_eq!(number, expected[publisher]);
            expected[publisher] += 1;
        }
    }
    join_all(publishers).await;
    assert!(bus.gauge(Pool::QueueEntries).peak <= 4);
}

pub async fn received_and_lost_add_up_under_concurrent_publishers<X: Executor>() {
    let bus = X::bus::<&str>();
    let scope = bus.scope("readers").unwrap();
    // More readers than one step serves, so that fan-outs pause and overlap.
    let reader_count = up_to(100, Pool::Subscriptions, &bus);
    let readers = (0..reader_count).map(|room| {
        let mut reader = scope.subscribe("x", 1 + room).unwrap();
        X::spawn(async move {
            let mut accounted = 0;
            while let Some(item) = reader.next().await {
                match item {
                    Ok(delivery) => assert_eq!(delivery.position.sequence, accounted + 1),
                    Err(Gap::Lost(lost)) => accounted += lost - 1,
                    Err(gap) => panic!("{gap}"),
                }
                accounted += 1;
            }
            accounted
        })
    });
    let readers: Vec<_> = readers.collect();
    let publishers = [(); 2].map(|()| {
        let scope = bus.scope("publisher").unwrap();
        X::spawn(async move {
            for _ in 0..1000 {
                scope.send("x").await.unwrap();
            }
        })
    });
    join_all(publishers).await;
    bus.shutdown();
    assert_eq!(join_all(readers).await, vec![2000; reader_count]);
}

pub async fn a_pattern_swap_leaves_no_gap<X: Executor>() {
    let bus = X::bus::<&str>();
    let scope = bus.scope("test").unwrap();
    let (crowd, events) =
        (up_to(300, Pool::Subscriptions, &bus) - 1, up_to(2000, Pool::QueueEntries, &bus) / 2);
    let _crowd: Vec<_> = (0..crowd).map(|_| scope.subscribe("a/b", 1).unwrap()).collect();
    let (mut old, mut new) = (Pattern::prefix("a/"), Pattern::suffix("/b"));
    let mut reader = scope.subscribe(old, Queue::SHARED).unwrap();
    let publisher =
        std::thread::spawn(move || (0..events).for_each(|_| assert!(bus.publish("a/b").is_ok())));
    for sequence in 1..=events as u64 {
        assert_eq!((reader.add_pattern(new), reader.remove_pattern(old)), (Ok(true), Ok(true)));
        (old, new) = (new, old);
        assert_eq!(reader.recv().await.unwrap().position.sequence, sequence);
    }
    publisher.join().unwrap();
}

pub async fn futures_that_lose_a_select_lose_no_event<X: Executor>() {
    let bus = X::bus::<&str>();
    let scope = bus.scope("test").unwrap();
    let (mut reader, mut end) =
        (scope.subscribe("x", 500).unwrap(), scope.wait("end", LONG).unwrap());
    let events = up_to(500, Pool::Events, &bus) as u64 - 1;
    let _publisher = X::spawn(async move {
        (0..events).for_each(|_| assert!(bus.publish("x").is_ok()));
        bus.publish("end").unwrap();
    });
    let (mut received, mut has_ended) = (0, false);
    while received < events || !has_ended {
        select! {
            delivery = reader.recv().fuse() => {
                received += 1;
                assert_eq!(delivery.unwrap().position.sequence, received);
            }
            outcome = end => has_ended = outcome.is_ok(),
            () = smol::future::yield_now().fuse() => {}
        }
    }
}

pub async fn a_wait_that_moves_to_another_task_wakes_that_task<X: Executor>() {
    let bus = X::bus::<&str>();
    let scope = bus.scope("test").unwrap();
    let (mut wait, moved) = (scope.wait("x", LONG).unwrap(), scope.wait("moved", LONG).unwrap());
    assert!(poll!(&mut wait).is_pending());
    let announcer = bus.clone();
    let task = X::spawn(async move {
        assert!(poll!(&mut wait).is_pending());
        announcer.publish("moved").unwrap();
        wait.await
    });
    moved.await.unwrap();
    bus.publish("x").unwrap();
    assert_eq!(task.await.unwrap().event, "x");
}

/// Starts one of each future in a task of its own, and checks what `stop` makes of them.
async fn every_task_ends_with<X: Executor>(
    reason: Ended,
    stop: fn(&tagbus_core::Scope<X::Host<&'static str>>),
) {
    let bus = X::bus::<&str>();
    let outer = bus.scope("outer").unwrap();
    let scope = outer.scope("inner").unwrap();
    let (mut reader, mut periodic) = (scope.subscribe("x", 1).unwrap(), scope.every(LONG).unwrap());
    let mut job = scope.gather("ret/", ["a"], LONG).unwrap();
    let mut tasks = vec![
        X::spawn(scope.wait("x", LONG).unwrap().map(Result::err)),
        X::spawn(scope.timer(LONG).unwrap().map(Result::err)),
        X::spawn(scope.run(pending::<()>()).unwrap().map(Result::err)),
        X::spawn(async move { reader.next().await.map_or(reader.ended(), |_| None) }),
        X::spawn(async move { periodic.tick().await.err() }),
        X::spawn(async move {
            job.next().await;
            job.outcome().and_then(|outcome| {
                if let Outcome::Ended(reason) = outcome { Some(reason) } else { None }
            })
        }),
    ];
    let can_hold = bus.gauge(Pool::HoldingPatterns).capacity > 0;
    let _holder = can_hold.then(|| {
        let holder = scope.subscribe("held", Queue::new(1).overflow(Overflow::Hold)).unwrap();
        bus.publish("held").unwrap();
        tasks.push(X::spawn(scope.send("held").map(|sent| match sent.unwrap_err().error {
            tagbus_core::Error::Ended(reason) => Some(reason),
            _ => None,
        })));
        holder
    });
    scope.timer(millis(5)).unwrap().await.unwrap();
    stop(&outer);
    assert_eq!(join_all(tasks).await, vec![Some(reason); 6 + usize::from(can_hold)]);
}

pub async fn closing_a_scope_wakes_its_tasks_with_the_reason<X: Executor>() {
    every_task_ends_with::<X>(Ended::Closed, |scope| scope.close()).await;
}

pub async fn a_shutdown_wakes_every_task<X: Executor>() {
    every_task_ends_with::<X>(Ended::Shutdown, |scope| scope.bus().shutdown()).await;
}

pub async fn a_scopes_deadline_cuts_a_future_short<X: Executor>() {
    let bus = X::bus::<&str>();
    let start = Instant::now();
    let scope = bus.scope_with("test", Quota::UNLIMITED, millis(20)).unwrap();
    // On a slow machine the deadline may pass before `run` is called.
    let outcome = match scope.run(pending::<()>()) {
        Ok(run) => run.await.map_err(Into::into),
        Err(refusal) => Err(refusal),
    };
    assert_eq!(outcome, Err(tagbus_core::Error::Ended(Ended::ScopeTimedOut)));
    assert!(start.elapsed() >= millis(20));
    assert_eq!(bus.scope("test").unwrap().run(ready(7)).unwrap().await, Ok(7));
}

pub async fn a_periodic_timer_keeps_to_its_grid<X: Executor>() {
    let bus = X::bus::<&str>();
    let scope = bus.scope("test").unwrap();
    let mut periodic = scope.every(millis(2)).unwrap();
    let mut last = periodic.tick().await.unwrap().due();
    for _ in 0..10 {
        let tick = periodic.next().await.unwrap();
        assert_eq!(bus.between(last, tick.due()), millis(2 * (1 + tick.missed())));
        assert!(bus.now() >= tick.due());
        last = tick.due();
    }
}

pub async fn a_task_that_feeds_itself_starves_nobody<X: Executor>() {
    let bus = X::bus::<&str>();
    let scope = bus.scope("test").unwrap();
    let (mut pings, echo) = (scope.subscribe(Pattern::glob("ping/*"), 10).unwrap(), bus.clone());
    let hot = X::spawn(async move {
        while pings.recv().await.is_ok() && echo.publish("ping/again").is_ok() {}
    });
    let looping = scope.wait("ping/again", LONG).unwrap();
    bus.publish("ping/start").unwrap();
    looping.await.unwrap();

    scope.timer(millis(10)).unwrap().await.unwrap();
    assert_eq!(X::spawn(ready("served")).await, "served");
    assert!(bus.gauge(Pool::Events).peak < 10);
    bus.shutdown();
    hot.await;
}

pub async fn a_panicking_waker_disturbs_nobody_else<X: Executor>() {
    let bus = X::bus::<&str>();
    let scope = bus.scope("test").unwrap();
    let panics = waker_fn(|| panic!("planted"));
    // The first are woken by a publisher, the second by the driver.
    for (tag, deadline) in [("x", LONG), ("never", millis(20))] {
        let (deadline, mut broken, mut sound) = (bus.after(deadline), Vec::new(), Vec::new());
        for _ in 0..3 {
            broken.push(scope.wait(tag, deadline).unwrap());
            _ = broken.last_mut().unwrap().poll_unpin(&mut Context::from_waker(&panics));
            sound.push(X::spawn(scope.wait(tag, deadline).unwrap()));
        }
        scope.timer(millis(2)).unwrap().await.unwrap();
        bus.publish("x").unwrap();
        assert!(join_all(sound).await.iter().all(|outcome| outcome.is_ok() == (tag == "x")));
    }
    scope.timer(millis(1)).unwrap().await.unwrap();
}

pub async fn a_panicking_filter_ends_only_its_own_listener<X: Executor>() {
    let bus = X::bus::<&str>();
    let scope = bus.scope("test").unwrap();
    let broken = Filter::from_fn(|_| panic!("planted"));
    let [before, faulty, after] = [None, Some(&broken), None].map(|filter| match filter {
        Some(filter) => scope.wait_where("x", filter, LONG).unwrap(),
        None => scope.wait("x", LONG).unwrap(),
    });
    bus.publish("x").unwrap();
    assert_eq!(faulty.await, Err(Ended::FilterPanicked));
    assert!(before.await.is_ok() && after.await.is_ok());

    let only_once = Filter::from_fn(|tag: &&str| *tag == "y/1" || panic!("planted"));
    let holding = Queue::new(1).overflow(Overflow::Hold);
    let holder = scope.subscribe_where(Pattern::prefix("y/"), &only_once, holding).unwrap();
    assert!(bus.publish("y/1").is_ok() && bus.publish("y/2").is_ok());
    assert_eq!(holder.count().await, 1);
}

pub async fn a_panicking_drop_leaves_the_bus_usable<X: Executor>() {
    let (bus, drops) = (X::bus(), Arc::new(AtomicUsize::new(0)));
    let scope = bus.scope("test").unwrap();
    let reader = scope.subscribe("x", 50).unwrap();
    for _ in 0..100 {
        let drops = drops.clone();
        bus.publish(OnDrop::event("x", move || panic!("planted {}", drops.fetch_add(1, SeqCst))))
            .unwrap();
    }
    drop(reader);
    scope.timer(millis(1)).unwrap().await.unwrap();
    assert_eq!((drops.load(SeqCst), in_use(&bus)), (100, vec![(Pool::Scopes, 1)]));
}

pub async fn a_panicking_clone_leaves_the_event_in_place<X: Executor>() {
    struct Fragile(Arc<AtomicBool>);

    impl Clone for Fragile {
        fn clone(&self) -> Self {
            assert!(!self.0.swap(false, SeqCst), "planted");
            Self(self.0.clone())
        }
    }

    impl Tagged for Fragile {
        fn tag(&self) -> &str {
            "x"
        }
    }

    let bus = X::bus();
    let scope = bus.scope("test").unwrap();
    let [mut first, mut second] = [1, 1].map(|room| scope.subscribe("x", room).unwrap());
    bus.publish(Fragile(Arc::new(AtomicBool::new(true)))).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| first.try_recv().is_ok())).is_err());
    assert!(first.recv().await.is_ok() && second.recv().await.is_ok());
}

pub async fn dropping_the_last_handle_drops_every_payload<X: Executor>() {
    let bus = X::bus_with(tagbus_core::Limits::default().history_events(1));
    let (dropped, was_dropped) = futures::channel::oneshot::channel();
    let scope = bus.scope("test").unwrap();
    let _ = scope.timer(millis(1)).unwrap().await;
    bus.publish(OnDrop::event("x", move || dropped.send(()).unwrap())).unwrap();
    drop((bus, scope));
    was_dropped.await.unwrap();
}

pub async fn an_idle_bus_wakes_nobody<X: Executor>() {
    let bus = X::bus::<&str>();
    let scope = bus.scope("test").unwrap();
    let (task, mut wait) = (Task::default(), scope.wait("x", None).unwrap());
    assert!(task.poll(&mut wait).is_pending());
    let other = X::bus::<&str>().scope("other").unwrap();
    other.timer(millis(30)).unwrap().await.unwrap();
    assert_eq!(task.wakes(), 0);
    assert_eq!(bus.drive(&task.waker()), Drive::Sleep(tagbus_core::Instant::NEVER));
}
