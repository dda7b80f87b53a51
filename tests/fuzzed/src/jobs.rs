use std::collections::BTreeSet;
use std::time::Duration;

use tagbus_salt::internal::{
    Acl, Board, BoardLimits, JobData, JobTag, Syndics, without_credentials,
};
use tagbus_salt::{Event, Summary, json};
use tagbus_service::highstate;

const LIMITS: BoardLimits = BoardLimits { timeout: Duration::from_secs(3), jobs: 3, minions: 12 };

/// All that reads the events of jobs: the tracker, users' permissions, and the layout of states.
///
/// Each line is a tag, a space, and data as JSON. An empty line lets a second pass, and any other
/// line with no space is a gap. The first byte says whether there are syndics.
pub fn jobs(input: &[u8]) {
    let Some((syndics, Ok(lines))) = input.split_first().map(|it| (it.0, str::from_utf8(it.1)))
    else {
        return;
    };
    let wait = Duration::from_secs(1);
    let syndics = [Syndics::None, Syndics::Maybe(wait), Syndics::Some(wait)][*syndics as usize % 3];
    let (mut board, mut acl) = (Board::new(LIMITS, syndics), Acl::default());
    let mut returns = BTreeSet::new();
    for line in lines.lines() {
        let Some((tag, data)) = line.split_once(' ') else {
            if line.is_empty() {
                board.advance(board.now() + wait)
            } else {
                board.miss()
            }
            continue;
        };
        let Ok(data) = json::parse_data(data.as_bytes()) else { continue };
        let event = Event::new(tag, data);
        let Ok(value) = event.payload().value() else { continue };
        if tag == "acl" {
            acl = Acl::new(value);
        }
        assert!(!Acl::default().allows(&event), "a user with no entries sees {tag}");
        acl.allows(&event);
        if let Some(redacted) = without_credentials(&event) {
            assert!(without_credentials(&Event::new(tag, redacted)).is_none());
        }
        if let (Some(tag), Ok(data)) = (JobTag::parse(tag), JobData::read(event.payload())) {
            returns.extend(tag.sender().map(|sender| (tag.jid(), sender)));
            _ = board.see(tag, &data, data.stamp());
            let states = data.returned().filter(|&it| highstate::is_states(it));
            let lines = states.and_then(|it| highstate::lines("web-1", it, 1 << 16));
            assert!(lines.iter().flatten().all(|(_, line)| !line.contains('\n')));
        }
        let totals = board.totals();
        assert!(totals.jobs.used <= LIMITS.jobs && totals.minions.used <= LIMITS.minions);
    }
    board.finish_all();
    assert_eq!((board.totals().jobs.used, board.totals().minions.used), (0, 0));
    while let Some((_, job)) = board.take_finished() {
        check_summary(&job, &returns);
    }
}

/// Each expected minion is in one list, and none counts as returned without a return.
fn check_summary(job: &Summary, returns: &BTreeSet<(&str, &str)>) {
    let mut sorted = Vec::from_iter(
        [&job.returned, &job.missing, &job.unknown].into_iter().flat_map(|names| names.iter()),
    );
    sorted.sort_unstable();
    assert!(job.expected.iter().eq(sorted), "{job:?}");
    assert!(job.returned.iter().all(|minion| returns.contains(&(&job.jid, minion))), "{job:?}");
    assert!(!job.complete || job.returned == job.expected, "{job:?}");
}
