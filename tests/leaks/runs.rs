//! Each run ends with every pool back where it began, and with as much heap in use as it had
//! after its first tenth.

use tagbus_std::simulated::{Bus, Scope};
use tagbus_std::{
    Ended, Error, Event, Gap, Limits, LoopBreaker, LoopLimit, Outcome, Pattern, Pool, Queue, Quota,
    RecvError, Schedule,
};
use tagbus_tests::{in_use, secs};

use crate::HEAP;

fn heap_in_use() -> usize {
    let stats = HEAP.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

/// Runs the rounds, which must leave the heap alike after each tenth of them.
fn run_flat(rounds: u64, mut round: impl FnMut(u64)) {
    let mut after_first_tenth = None;
    for number in 1..=rounds {
        round(number);
        if number % (rounds / 10) == 0 {
            assert_eq!(
                heap_in_use(),
                *after_first_tenth.get_or_insert(heap_in_use()),
                "after round {number}"
            );
        }
    }
}

fn event(tag: impl Into<String>) -> Event {
    Event::new(tag, vec![0; 200])
}

pub fn abandoned_request() {
    let bus = Bus::new(Limits::default().scopes(1).subscriptions(1).waits(1));
    let mut endings = [0; 3];
    run_flat(10_000, |jid| {
        let request = bus.scope("GET /minions").unwrap();
        let returns = format!("salt/job/{jid}/ret/");
        let mut job = request.gather(&returns, vec!["web-1", "db-1"], secs(5)).unwrap();
        std::mem::forget(request.wait(format!("salt/job/{jid}/done"), secs(3600)).unwrap());
        bus.publish(event(format!("{returns}web-1"))).unwrap();
        let ending = jid as usize % 3;
        let expected = match ending {
            0 => {
                bus.publish(event(format!("{returns}db-1"))).unwrap();
                Outcome::Complete
            }
            1 => Outcome::Ended(Ended::TimedOut),
            _ => {
                request.close();
                assert_eq!(
                    request.wait("again", secs(5)).unwrap_err(),
                    Error::Ended(Ended::Closed)
                );
                Outcome::Ended(Ended::Closed)
            }
        };
        bus.host().advance(secs(5));
        while job.try_next() != Ok(None) {}
        assert_eq!(job.outcome(), Some(expected));
        endings[ending] += 1;
    });
    assert_eq!((endings, in_use(&bus)), ([3333, 3334, 3333], vec![]));
}

pub fn leaking_worker() {
    let bus = Bus::<Event<String>>::new(Limits::default());
    let careless = bus.scope_with("database driver", Quota::UNLIMITED.waits(500), None).unwrap();
    let (worker, master) = (bus.scope("worker").unwrap(), bus.scope("master").unwrap());
    let mut requests = master.subscribe("pillar/refresh", 10).unwrap();
    let mut refusals = 0;
    run_flat(10_000, |round| {
        match careless.wait(format!("connection/{round}"), None) {
            Ok(wait) => std::mem::forget(wait),
            Err(Error::OverQuota { pool: Pool::Waits, quota: 500 }) => refusals += 1,
            Err(error) => panic!("{error}"),
        }
        let mut reply =
            worker.request(secs(5), |tag| Event::new("pillar/refresh", tag.into())).unwrap();
        let request = requests.try_recv().unwrap().unwrap();
        bus.publish(Event::new(request.payload(), "pillar".repeat(1000))).unwrap();
        assert_eq!(reply.try_take().unwrap().unwrap().payload().len(), 6000);
    });
    let worst = bus.usage().labels.remove(0);
    assert_eq!((worst.label.as_str(), worst.waits, refusals), ("database driver", 500, 9500));
    drop((careless, worker, master));
    assert_eq!(in_use(&bus), []);
}

pub fn flooded_publisher() {
    const SENT: u64 = 1_000_000;
    let bus = Bus::new(Limits::default().event_bytes(4 << 20));
    let scope = bus.scope("readers").unwrap();
    let [mut keen, mut stopped] =
        [(); 2].map(|()| scope.subscribe(Pattern::ALL, Queue::SHARED).unwrap());
    let (mut visitor, mut visitors) = (None::<Scope>, 0);
    run_flat(SENT, |sequence| {
        if sequence % 1000 == 1 {
            // The connection drops. Nobody unsubscribes.
            let connection = visitor.insert(bus.scope("visitor").unwrap());
            std::mem::forget(connection.subscribe("salt/auth", 100).unwrap());
            visitors += 1;
        }
        bus.publish(event("salt/auth")).unwrap();
        assert_eq!(keen.try_recv().unwrap().unwrap().position.sequence, sequence);
    });
    assert!(visitors == 1000 && bus.gauge(Pool::EventBytes).peak <= 4 << 20);

    let Err(RecvError::Gap(Gap::Lost(lost))) = stopped.try_recv() else { panic!("no gap") };
    let received = std::iter::from_fn(|| stopped.try_recv().unwrap()).count() as u64;
    assert_eq!((received + lost, keen.stats().unwrap().lost), (SENT, 0));
    drop((scope, visitor));
    assert_eq!(in_use(&bus), []);
}

pub fn scheduled_job() {
    const MINUTES: u64 = 365 * 24 * 60;
    let bus = Bus::<Event<String>>::new(Limits::default());
    let (minion, master) = (bus.scope("minion").unwrap(), bus.scope("master").unwrap());
    let mut returns = master.subscribe("_return", 10).unwrap();
    let schedule = |seed| Schedule::every(secs(60)).splay(secs(15), seed).max_running(1);
    let mut schedules: Vec<_> =
        (0..10).map(|seed| (minion.every(schedule(seed)).unwrap(), None)).collect();
    let (mut runs, mut skipped) = (0u64, 0);

    bus.host().advance(secs(15));
    run_flat(MINUTES, |minute| {
        bus.host().advance(secs(60));
        for (periodic, slow_run) in &mut schedules {
            let tick = periodic.try_tick().unwrap();
            assert_ne!(tick.is_some(), slow_run.take().is_some(), "exactly one run at a time");
            let Some(tick) = tick else { continue };
            let mut ack =
                minion.request(secs(60), |tag| Event::new("_return", tag.into())).unwrap();
            bus.publish(Event::new(returns.try_recv().unwrap().unwrap().payload(), String::new()))
                .unwrap();
            assert!(ack.try_take().transpose().unwrap().is_ok());
            (runs, skipped) = (runs + 1, skipped + tick.skipped());
            if minute % 100 == 7 {
                *slow_run = Some(tick);
            }
        }
    });
    assert_eq!((runs + skipped, skipped), (10 * MINUTES, 10 * MINUTES / 100));
    assert!(bus.gauge(Pool::Timers).peak <= 20 && bus.gauge(Pool::Waits).peak == 1);
    drop((minion, master));
    assert_eq!(in_use(&bus), []);
}

pub fn interrupted_job() {
    let minions: Vec<_> = (0..1000).map(|n| format!("minion-{n}")).collect();
    let mut breaker = LoopBreaker::default();
    let bus = Bus::new(Limits::default());
    run_flat(20, |jid| {
        let (cli, reactor) = (bus.scope("salt").unwrap(), bus.scope("reactor").unwrap());
        let returns = format!("salt/job/{jid}/ret/");
        let mut job = cli.gather(&returns, &minions, None).unwrap();
        let mut triggers = reactor.subscribe("loop", Queue::SHARED).unwrap();
        let mut refusal = None;
        let mut react_twice = || {
            let trigger = triggers.try_recv().unwrap()?;
            for _ in 0..2 {
                match breaker.react(&trigger, event("loop")) {
                    Ok(reaction) => assert!(bus.publish(reaction).is_ok()),
                    Err(runaway) => refusal = Some(runaway.limit),
                }
            }
            Some(())
        };
        let start = bus.publish(event("loop")).unwrap().sequence;
        for minion in &minions[100..] {
            bus.publish(event(format!("{returns}{minion}"))).unwrap();
            react_twice().unwrap();
        }
        assert_eq!(std::iter::from_fn(|| job.try_next().transpose()).take(450).count(), 450);

        // Ctrl-C, with half of the returns unread and the rule still going.
        drop((job, cli));
        assert_eq!((bus.gauge(Pool::Subscriptions).used, bus.gauge(Pool::Events).used), (1, 901));
        while react_twice().is_some() {}
        assert_eq!(refusal, Some(LoopLimit::Total(10_000)));
        assert_eq!(bus.position().sequence - start, 900 + 10_000);
    });
    assert_eq!(in_use(&bus), []);

    let late = bus.scope("late").unwrap();
    bus.shutdown();
    assert!(late.wait("x", None).is_err() && bus.publish(event("x")).is_err());
}
