use tagbus_std::simulated::Bus;
use tagbus_std::{
    Cause, Caused, Event, Limits, LoopBreaker, LoopLimit, Pattern, Position, Queue, Runaway,
};

fn event(tag: &str) -> Event<()> {
    Event::new(tag, ())
}

/// Answers each ping `fan_out` times until nothing is left. Returns the count and the refusals.
fn run_rule<const ROOTS: usize>(
    bus: &Bus<Event<()>>,
    breaker: &mut LoopBreaker<ROOTS>,
    fan_out: usize,
    mut between_pings: impl FnMut(&mut LoopBreaker<ROOTS>),
) -> (usize, Vec<Runaway<Event<()>>>) {
    let scope = bus.scope("rule").unwrap();
    let mut pings = scope.subscribe(Pattern::glob("ping/*"), Queue::SHARED).unwrap();
    bus.publish(event("ping/start")).unwrap();
    let (mut reactions, mut refusals) = (0, Vec::new());
    while let Some(ping) = pings.try_recv().unwrap() {
        for _ in 0..fan_out {
            match breaker.react(&ping, event("ping/again")) {
                Ok(reaction) => reactions += usize::from(bus.publish(reaction).is_ok()),
                Err(runaway) => refusals.push(runaway),
            }
        }
        between_pings(breaker);
    }
    (reactions, refusals)
}

#[test]
fn a_chain_is_refused_at_its_depth_with_its_root_named() {
    let bus = Bus::new(Limits::default());
    let (reactions, refusals) = run_rule(&bus, &mut LoopBreaker::default(), 1, |_| ());
    let [runaway] = &refusals[..] else { panic!("{refusals:?}") };
    assert_eq!((reactions, runaway.limit, runaway.root.sequence), (32, LoopLimit::Depth(32), 1));
    assert_eq!((runaway.event.tag(), runaway.event.cause()), ("ping/again", None));
    assert!(
        runaway
            .to_string()
            .contains(&format!("event {} (\"ping/start\") is more than 32 deep", runaway.root))
    );
}

#[test]
fn a_chain_that_doubles_is_refused_at_its_total_while_other_roots_come_and_go() {
    let bus = Bus::new(Limits::default());
    let scope = bus.scope("bystander").unwrap();
    let mut others = scope.subscribe("other", 1).unwrap();
    let (reactions, refusals) =
        run_rule(&bus, &mut LoopBreaker::<4>::new(32, 1000), 2, |breaker| {
            for _ in 0..3 {
                bus.publish(event("other")).unwrap();
                breaker.react(&others.try_recv().unwrap().unwrap(), event("seen")).unwrap();
            }
        });
    assert_eq!(reactions, 1000);
    assert!(
        refusals
            .iter()
            .all(|it| it.limit == LoopLimit::Total(1000) && it.root_tag() == Some("ping/start"))
    );
}

#[test]
fn one_refusal_stops_the_shallower_branches_too_and_is_the_only_first() {
    let mut breaker = LoopBreaker::<4>::new(2, 1000);
    let root = Cause { root: Position { epoch: 1, sequence: 1 }, depth: 0 };
    let first = breaker.allow(root, "start").unwrap();
    let second = breaker.allow(first, "again").unwrap();
    let refusals = [second, first, root].map(|it| breaker.allow(it, "start").unwrap_err());
    assert_eq!(refusals.each_ref().map(|it| it.is_first), [true, false, false]);
    assert!(refusals.iter().all(|it| it.limit == LoopLimit::Depth(2)));
    let other = Cause { root: Position { epoch: 1, sequence: 2 }, depth: 1 };
    assert_eq!(breaker.allow(other, "x").unwrap().depth, 2);
}

#[test]
fn an_honest_chain_is_delivered() {
    let bus = Bus::new(Limits::default());
    let scope = bus.scope("steps").unwrap();
    let [mut first, mut second] = ["step/1", "step/2"].map(|tag| scope.wait(tag, None).unwrap());
    let root = bus.publish(event("step/1")).unwrap();
    let trigger = first.try_take().unwrap().unwrap();
    bus.publish(LoopBreaker::default().react(&trigger, event("step/2")).unwrap()).unwrap();
    let cause = second.try_take().unwrap().unwrap().cause().unwrap();
    assert_eq!((cause.root, cause.depth), (root, 1));
}

#[test]
fn one_reaction_to_each_of_many_returns_is_no_loop() {
    let bus = Bus::new(Limits::default());
    let scope = bus.scope("returns").unwrap();
    let (mut returns, mut breaker) = (scope.subscribe("ret", 1).unwrap(), LoopBreaker::default());
    for _ in 0..100_000 {
        bus.publish(event("ret")).unwrap();
        assert!(breaker.react(&returns.try_recv().unwrap().unwrap(), event("seen")).is_ok());
    }
}
