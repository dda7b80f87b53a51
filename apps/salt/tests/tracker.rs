//! A tracker against jobs whose truth is known, seen through a stream that loses and trims events.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use tagbus_salt::internal::{Ending, JobData, JobTag, Syndics, Tracker};
use tagbus_salt::{Data, Summary};

const JID: &str = "20260229133705123456";
const SYNDIC_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Truth {
    /// In the order in which they were sent.
    events: Vec<(String, Value)>,
    targeted: BTreeSet<String>,
    returned: BTreeSet<String>,
    failed: BTreeSet<String>,
    has_syndics: bool,
    is_trimmed: bool,
}

impl Truth {
    fn make(random: &mut Rng) -> Self {
        let targeted = BTreeSet::from_iter((0..random.usize(1..6)).map(|it| format!("m{it}")));
        let (mut job, all) =
            (Self { targeted: targeted.clone(), ..Self::default() }, Vec::from_iter(targeted));
        let new = format!("salt/job/{JID}/new");
        match random.u8(..4) {
            0 => {
                job.send(&new, json!({"minions": all}));
                job.answer(&all, random);
            }
            1 => {
                job.is_trimmed = true;
                job.send(&new, json!({"minions": "VALUE_TRIMMED"}));
                job.answer(&all, random);
            }
            2 => {
                job.has_syndics = true;
                let (near, far) = all.split_at(random.usize(..all.len()));
                job.send(&new, json!({"minions": near}));
                job.answer(near, random);
                job.send(&format!("syndic/lower/{new}"), json!({"minions": far}));
                job.answer(far, random);
            }
            _ => {
                job.send(&format!("salt/batch/{JID}/new"), json!({"available_minions": all}));
                let run = random.usize(1..=all.len());
                for batch in all[..run].chunks(random.usize(1..3)) {
                    job.send(&new, json!({"minions": batch, "tgt_type": "list"}));
                    job.answer(batch, random);
                }
                let end = if run == all.len() { "complete" } else { "halted" };
                job.send(&format!("salt/batch/{JID}/{end}"), json!({}));
            }
        }
        job
    }

    fn send(&mut self, tag: &str, data: Value) {
        self.events.push((tag.into(), data));
    }

    fn answer(&mut self, minions: &[String], random: &mut Rng) {
        for minion in minions {
            let retcode = match random.u8(..8) {
                0 => continue,
                fate => u8::from(fate == 1),
            };
            self.returned.insert(minion.clone());
            self.failed.extend((retcode != 0).then(|| minion.clone()));
            self.send(&format!("salt/job/{JID}/ret/{minion}"), json!({"retcode": retcode}));
        }
    }

    fn check(&self, job: &Summary, seed: u64) {
        let said = format!("seed {seed}: {job:?} of {:?}", self.events);
        assert!(!job.complete || self.returned == self.targeted, "{said}");
        assert!(!job.is_success() || self.failed.is_empty(), "{said}");
        assert!(!job.roster_known || job.expected.iter().eq(&self.targeted), "{said}");
        assert!(job.missing.iter().all(|minion| !self.returned.contains(minion)), "{said}");
        assert!(job.failed.iter().all(|minion| self.failed.contains(minion)), "{said}");
    }
}

#[test]
fn it_never_says_more_than_it_can_know_and_says_all_that_it_can() {
    let mut successes = 0;
    for seed in 0..20_000 {
        let mut random = Rng::with_seed(seed);
        let truth = Truth::make(&mut random);
        let syndics = if truth.has_syndics { Syndics::Some(SYNDIC_WAIT) } else { Syndics::None };
        let (mut tracker, mut now, mut has_lost) =
            (Tracker::new(JID, syndics), Duration::ZERO, false);
        let loses = random.bool();
        for (tag, data) in &truth.events {
            now += Duration::from_millis(random.u64(..50));
            if loses && random.u8(..4) == 0 {
                has_lost = true;
                tracker.miss();
            } else {
                let data = Data::from_serde(data);
                tracker
                    .see(JobTag::parse(tag).unwrap(), &JobData::read(&data).unwrap(), (now, None))
                    .unwrap();
            }
            // Its follower may stop at any point.
            let so_far = tracker.summary(now, Ending::CutShort);
            assert!(so_far.missing.is_empty());
            if so_far.complete {
                truth.check(&so_far, seed);
            }
        }
        let job = tracker.summary(now + 2 * SYNDIC_WAIT, Ending::Waited);
        truth.check(&job, seed);
        if !has_lost && !truth.is_trimmed {
            let is_success = truth.returned == truth.targeted && truth.failed.is_empty();
            assert_eq!(
                (job.is_success(), job.unknown.len()),
                (is_success, 0),
                "seed {seed}: {job:?}"
            );
        }
        successes += usize::from(job.is_success());
    }
    assert!(successes > 2000);
}

#[test]
fn a_follower_that_joins_amid_batches_waits_for_word_of_them_after_each_return() {
    let mut tracker = Tracker::new(JID, Syndics::None);
    tracker.miss_start();
    for (second, tag, data) in
        [(0, "new", json!({"minions": ["a"], "tgt_type": "list"})), (9, "ret/a", json!({}))]
    {
        let (tag, data) = (format!("salt/job/{JID}/{tag}"), Data::from_serde(&data));
        let time = (Duration::from_secs(second), None);
        tracker.see(JobTag::parse(&tag).unwrap(), &JobData::read(&data).unwrap(), time).unwrap();
    }
    let is_complete_at =
        |second| tracker.summary(Duration::from_secs(second), Ending::Waited).complete;
    assert_eq!([9, 10].map(is_complete_at), [false, true]);
}
