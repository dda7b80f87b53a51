//! One job with `size` minions, from its roster to its last return. An operation is one return.
//!
//! The job's task is waiting when each return comes, and is woken.

use std::pin::pin;
use std::sync::Mutex;
use std::task::Poll;

use hashbrown::{HashMap, HashSet};
use tagbus_benches::{Answer, TIMEOUT, answers, jid, minion, poll, ready, task_waker};
use tagbus_tokio::{Bus, Limits};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::race::{Contest, OPERATIONS_PER_ROUND, Side};

fn in_jobs(
    returns: &'static [Answer],
    job: impl AsyncFn() -> u64 + 'static,
    publish: impl Fn(Answer) + 'static,
) -> Side {
    let (jobs, waker) = (OPERATIONS_PER_ROUND.div_ceil(returns.len()), task_waker());
    let run_job = move || {
        let mut task = pin!(job());
        for &answer in returns {
            assert_eq!(poll(task.as_mut(), &waker), Poll::Pending);
            publish(answer);
        }
        ready(poll(task, &waker))
    };
    Box::new(move |stopwatch| {
        stopwatch.time(jobs * returns.len(), || (0..jobs).map(|_| run_job()).sum())
    })
}

pub fn job(size: usize) -> Contest {
    let id = &*jid(1).leak();
    let prefix = &*format!("salt/job/{id}/ret/").leak();
    let roster = &*Vec::from_iter((0..size).map(minion)).leak();
    let mut order = Vec::from_iter(roster);
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    let returns = answers(size, |n| format!("{prefix}{}", order[n]));

    let bus = Bus::new(Limits::default());
    let scope = bus.scope("jobs").unwrap();
    let gather = async move || {
        let (mut gather, mut sum) = (scope.gather(prefix, roster, TIMEOUT).unwrap(), 0);
        while let Some(reply) = gather.next().await {
            let answer: &Answer = &reply.unwrap();
            sum += answer.value;
        }
        sum
    };
    let ours = in_jobs(returns, gather, move |answer| _ = bus.publish(answer).unwrap());

    type Jobs = Mutex<HashMap<Box<str>, mpsc::UnboundedSender<Answer>>>;
    let jobs = &*Box::leak(Box::new(Jobs::default()));
    let by_hand = async move || {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        jobs.lock().unwrap().insert(id.into(), sender);
        let (mut missing, mut sum) =
            (HashSet::<_>::from_iter(roster.iter().map(String::as_str)), 0);
        let collect = async {
            while !missing.is_empty() {
                let answer: Answer = receiver.recv().await.unwrap();
                if missing.remove(&answer.tag[prefix.len()..]) {
                    sum += answer.value;
                }
            }
        };
        timeout(TIMEOUT, collect).await.unwrap();
        jobs.lock().unwrap().remove(id);
        sum
    };
    let route = move |answer: Answer| {
        let (id, rest) = answer.tag.strip_prefix("salt/job/").unwrap().split_once('/').unwrap();
        assert!(rest.starts_with("ret/"));
        jobs.lock().unwrap()[id].send(answer).unwrap();
    };
    Contest::new(
        ours,
        "Mutex<HashMap> + mpsc + HashSet + timeout",
        in_jobs(returns, by_hand, route),
    )
}
