//! Which process of a role is to be replaced next.

use std::time::Duration;

use tagbus_service::salt_processes::census::Identity;
use tagbus_service::salt_processes::watch::{Watch, Watched};

use crate::config::{ProcessLimit, Remedy};

/// From the signal to the next process's being ready. Each waits its turn, so it is ended early
/// enough to stay under the limit behind all the others.
const TURN_TIME: Duration = Duration::from_secs(15);
/// With these two, a limit that no new process could keep does not have them ended over and over.
const AGE_MIN: Duration = Duration::from_secs(15);
const GROWTH_MIN: u64 = 24 << 20;

/// The one that is to go, if any is, and all that are past the limit.
pub(super) fn choose(watch: &Watch, limit: &ProcessLimit) -> (Option<Identity>, Vec<Identity>) {
    let role = watch.processes().filter(|it| limit.covers(&it.member.name));
    let horizon = TURN_TIME.as_secs_f64() * role.clone().count() as f64;
    let is_due = |process: &&Watched| {
        let has_grown = process.size_when_new.is_none_or(|new| process.size() >= new + GROWTH_MIN);
        let foreseen = process.size() + (process.rate * horizon) as u64;
        limit.remedy != Remedy::Report
            && process.member.age >= AGE_MIN
            && has_grown
            && foreseen > limit.max_memory
    };
    let over =
        role.clone().filter(|it| it.size() > limit.max_memory).map(|it| it.member.id).collect();
    (role.filter(is_due).max_by_key(|it| it.size()).map(|it| it.member.id), over)
}

pub(super) fn why_kept(limit: &ProcessLimit, is_due: bool) -> &'static str {
    match limit.remedy {
        Remedy::Report => "it has neither `recycle` nor `restart`",
        _ if is_due => "it is running jobs, and is restarted once it runs none",
        _ => "a new one would be about as large; raise max_memory",
    }
}

#[cfg(test)]
mod tests {
    use tagbus_service::salt_processes::census::Member;
    use tagbus_service::salt_processes::evidence::Tally;

    use super::*;

    /// The second at which the first of two workers is due, each of a size in MiB that depends on its age.
    fn due_at(remedy: Remedy, size: impl Fn(u64) -> u64) -> Option<u64> {
        let (mut watch, limit) = (
            Watch::default(),
            ProcessLimit { name: "mworker".into(), max_memory: 150 << 20, remedy },
        );
        (0..500).find(|&second| {
            let age = Duration::from_secs(second);
            let member = |pid| Member {
                id: Identity { pid, started: 0 },
                name: "MWorker".into(),
                age,
                resident: size(second) << 20,
                swapped: 0,
            };
            watch.update(age, &[member(1), member(2)], &Tally::default());
            choose(&watch, &limit).0.is_some()
        })
    }

    #[test]
    fn a_leaking_worker_goes_early_enough_for_the_next_to_have_its_turn() {
        assert_eq!(due_at(Remedy::Recycle, |age| 80 + age), Some(41));
        assert_eq!(due_at(Remedy::Report, |age| 80 + age), None);
    }

    #[test]
    fn a_jump_under_the_limit_and_a_limit_that_none_could_keep_end_nothing() {
        assert_eq!(due_at(Remedy::Recycle, |age| if age < 30 { 80 } else { 149 }), None);
        assert_eq!(due_at(Remedy::Recycle, |age| 160 + age.min(20)), None);
    }
}
