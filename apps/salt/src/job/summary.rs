//! What became of a job.

use serde::Serialize;

use super::names::Names;

/// What became of a job. Its fields are the JSON format, and each list is sorted.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The job's id.
    pub jid: String,
    /// Its function. Several are joined by commas.
    pub fun: Option<String>,
    /// Whether its `new` event was seen. If not, those who returned count as expected.
    pub announced: bool,
    /// Whether `expected` has all who were to answer. If not, it has those who are known of.
    pub roster_known: bool,
    /// Whether it is known that all of them have returned.
    pub complete: bool,
    /// Who was to answer.
    pub expected: Names,
    /// Those of `expected` who did.
    pub returned: Names,
    /// Those who reported a failure.
    pub failed: Names,
    /// Those of `expected` who did not.
    pub missing: Names,
    /// In place of `missing`, if their returns may have gone unseen or may yet come.
    pub unknown: Names,
    /// Those of `unknown` who have lately said that they are still working.
    pub working: Names,
    /// Those who returned without being expected.
    pub unexpected: Names,
    /// From the announcement to the last return.
    pub duration_s: Option<f64>,
}

impl Summary {
    /// Whether it is complete, and nobody has failed.
    pub fn is_success(&self) -> bool {
        self.complete && self.failed.is_empty()
    }
}

/// One summary for the jobs of several batches. `ping` is that of the ping that found their minions.
#[cfg(feature = "client")]
pub(crate) fn sum_of_batches(ping: Summary, batches: &[Summary]) -> Summary {
    use std::collections::BTreeSet;

    let all = |pick: fn(&Summary) -> &Names| {
        BTreeSet::from_iter(batches.iter().flat_map(|it| pick(it).iter()))
    };
    let (returned, mut unknown) = (all(|it| &it.returned), all(|it| &it.unknown));
    unknown.extend(ping.unknown.iter());
    let expected = &all(|it| &it.expected) | &ping.expected.iter().collect();
    let missing = &(&expected - &returned) - &unknown;
    let names = |set: BTreeSet<&str>| Names::sorted(set.into_iter());
    let first = batches.first().unwrap_or(&ping);
    Summary {
        jid: first.jid.clone(),
        fun: first.fun.clone(),
        announced: true,
        roster_known: ping.roster_known,
        complete: ping.roster_known && returned == expected,
        expected: names(expected),
        returned: names(returned),
        failed: names(all(|it| &it.failed)),
        missing: names(missing),
        unknown: names(unknown),
        working: names(all(|it| &it.working)),
        unexpected: names(all(|it| &it.unexpected)),
        duration_s: None,
    }
}
