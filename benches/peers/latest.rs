//! A slow reader that wants the newest event of each of `size` tags. An operation is one publish.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use hashbrown::HashMap;
use tagbus_benches::{Answer, returns};
use tagbus_tokio::{Bus, Limits, Pattern, Queue};

use crate::race::{Contest, OPERATIONS_PER_ROUND, Side};

/// The reader takes all there is after each tag has had this many events.
const UPDATES: usize = 3;

fn in_bursts<T: 'static>(
    size: usize,
    mut state: T,
    publish: impl Fn(&T, Answer) + 'static,
    take: impl Fn(&mut T) -> Option<u64> + 'static,
) -> Side {
    let mut burst = returns(size).repeat(UPDATES);
    fastrand::Rng::with_seed(1).shuffle(&mut burst);
    burst.iter_mut().zip(0..).for_each(|(answer, value)| answer.value = value);
    let bursts = OPERATIONS_PER_ROUND.div_ceil(burst.len());
    Box::new(move |stopwatch| {
        stopwatch.time(bursts * burst.len(), || {
            let mut sum = 0;
            for _ in 0..bursts {
                burst.iter().for_each(|&answer| publish(&state, answer));
                sum += std::iter::from_fn(|| take(&mut state)).sum::<u64>();
            }
            sum
        })
    })
}

pub fn conflate(size: usize) -> Contest {
    let bus = Bus::new(Limits::default());
    let reader = bus.subscribe(Pattern::prefix("salt/job/"), Queue::latest(size)).unwrap();
    let ours = in_bursts(
        size,
        (bus, reader),
        |(bus, _), answer| _ = bus.publish(answer).unwrap(),
        |(_, reader)| reader.try_recv().unwrap().map(|it| it.value),
    );
    let peer = in_bursts(
        size,
        Arc::new(Mutex::new((HashMap::with_capacity(2 * size), VecDeque::with_capacity(size)))),
        |table, answer| {
            let (newest, order) = &mut *table.lock().unwrap();
            if newest.insert(answer.tag, answer).is_none() {
                order.push_back(answer.tag);
            }
        },
        |table| {
            let (newest, order) = &mut *table.lock().unwrap();
            newest.remove(order.pop_front()?).map(|it| it.value)
        },
    );
    Contest::new(ours, "Mutex<HashMap + VecDeque>", peer)
}
