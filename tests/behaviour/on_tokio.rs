use tagbus_tests::{millis, secs};
use tagbus_tokio::{Bus, Ended, Error, Event, GatherOptions, Limits, Outcome, StartError};
use tokio::runtime::{Builder, Handle};
use tokio::time::{Instant, sleep};

#[tokio::test(start_paused = true)]
async fn deadlines_follow_the_paused_clock_exactly() {
    let (bus, start) = (Bus::<&str>::new(Limits::default()), Instant::now());
    let scope = bus.scope("test").unwrap();
    // Enough to crowd a bucket, so that the driver has to cascade.
    let durations = (1..=50).map(|n| secs(30 * 86_400) + millis(n));
    let waits: Vec<_> =
        durations.map(|duration| (duration, scope.wait("x", duration).unwrap())).collect();
    for (duration, wait) in waits {
        assert_eq!(wait.await, Err(Ended::TimedOut));
        assert_eq!(start.elapsed(), duration);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_after_an_idle_hour_counts_from_the_clock() {
    let scope = Bus::<&str>::new(Limits::default()).scope("test").unwrap();
    sleep(secs(3600)).await;
    let mut wait = scope.wait("x", secs(10)).unwrap();
    let mut rounds = 0;
    loop {
        tokio::select! {
            outcome = &mut wait => break assert_eq!(outcome, Err(Ended::TimedOut)),
            () = sleep(secs(3)) => rounds += 1,
        }
    }
    assert_eq!(rounds, 3);
}

#[tokio::test(start_paused = true)]
async fn there_is_one_task_however_many_waits_and_it_ends_with_the_bus() {
    let tasks = async || {
        sleep(secs(1)).await;
        Handle::current().metrics().num_alive_tasks()
    };
    let scope = Bus::<&str>::new(Limits::default()).scope("test").unwrap();
    let waits: Vec<_> = (0..1000).map(|n| scope.wait("x", secs(60 + n)).unwrap()).collect();
    assert_eq!(tasks().await, 1);
    drop((waits, scope));
    assert_eq!(tasks().await, 0);

    let bus = Bus::<&str>::new(Limits::default());
    assert_eq!(tasks().await, 1);
    bus.shutdown();
    assert_eq!(tasks().await, 0);
}

#[test]
fn an_idle_bus_does_not_wake_its_runtime() {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap();
    let scope =
        runtime.block_on(async { Bus::<&str>::new(Limits::default()) }).scope("test").unwrap();
    let _waits = (scope.wait("x", None), scope.wait("x", secs(3600)));
    assert!(crate::settles(|| runtime.metrics().worker_park_unpark_count(0)));
}

#[test]
fn when_the_runtime_goes_everything_ends_with_a_reason() {
    for has_run in [false, true] {
        let runtime = Builder::new_current_thread().enable_time().build().unwrap();
        let bus = {
            let _inside = runtime.enter();
            Bus::<&str>::new(Limits::default())
        };
        let scope = bus.scope("test").unwrap();
        let wait = scope.wait("x", secs(3600)).unwrap();
        let waiting = std::thread::spawn(|| futures::executor::block_on(wait));
        if has_run {
            runtime.block_on(scope.timer(millis(5)).unwrap()).unwrap();
        }
        drop(runtime);
        assert_eq!(waiting.join().unwrap(), Err(Ended::DriverGone));
        assert_eq!(scope.timer(secs(1)).unwrap_err(), Error::Ended(Ended::DriverGone));
    }
}

#[test]
fn starting_outside_a_runtime_is_an_error() {
    assert_eq!(Bus::<&str>::try_new(Limits::default()).unwrap_err(), StartError::NoRuntime);
}

#[test]
fn a_driver_that_never_runs_blurs_no_stall_and_a_publisher_still_expires_waits() {
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    let _inside = runtime.enter();
    let bus = Bus::<&str>::new(Limits::default());
    let scope = bus.scope("test").unwrap();
    let mut job = scope.gather("ret/", ["a"], GatherOptions::new(None).stall(millis(5))).unwrap();
    std::thread::sleep(millis(5));
    bus.publish("ret/a").unwrap();
    assert!(job.try_next() == Ok(None) && job.outcome() == Some(Outcome::Stalled));

    let mut wait = scope.wait("x", millis(5)).unwrap();
    std::thread::sleep(millis(5));
    (0..32).for_each(|_| assert!(bus.publish("y").is_ok()));
    assert_eq!(wait.try_take(), Err(Ended::TimedOut));
}

#[tokio::test(start_paused = true)]
async fn a_deadline_can_be_an_instant_of_the_paused_clock() {
    tokio::time::sleep(secs(1000)).await;
    let (bus, deadline) =
        (Bus::<&str>::new(Limits::default()), tokio::time::Instant::now() + secs(60));
    assert_eq!(bus.wait("never", deadline).unwrap().await, Err(Ended::TimedOut));
    assert_eq!(tokio::time::Instant::now(), deadline);

    let (endpoint, deadline) = (tagbus_tokio::Endpoint::<(), ()>::new("x"), deadline + secs(60));
    let (_server, polled_late) = (bus.serve(endpoint, 1), bus.call(endpoint, (), deadline));
    sleep(secs(50)).await;
    assert!(polled_late.await.is_err() && tokio::time::Instant::now() == deadline);
}

#[tokio::test(start_paused = true)]
async fn all_replies_from_before_a_stall_count_though_reading_them_takes_several_turns() {
    let scope = Bus::<Event>::new(Limits::default()).scope("test").unwrap();
    let names = Vec::from_iter((0..300).map(|number| number.to_string()));
    let mut job = scope.gather("", &names, GatherOptions::new(None).stall(secs(5))).unwrap();
    names[1..]
        .iter()
        .for_each(|name| assert!(scope.bus().publish(Event::new(name, Vec::new())).is_ok()));
    sleep(secs(9)).await;
    while job.next().await.is_some() {}
    assert_eq!((job.answered().count(), job.outcome()), (299, Some(Outcome::Stalled)));
}
