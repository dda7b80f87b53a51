//! The memory of a process's descendants, as `/proc` tells.

use std::time::{Duration, Instant};

use procfs::process::Process;
use tagbus_service::process_tree::descendants;

/// Listing a process's children reads a file for each of its threads. So with more threads than
/// this, a family's list of members is kept for `KEEPING_TIME` for each.
const THREADS_FEW: u32 = 8;
const KEEPING_TIME: Duration = Duration::from_micros(500);

/// The processes under one keeper.
#[derive(Default)]
pub(super) struct Family {
    members: Vec<u32>,
    kept_until: Option<Instant>,
    /// At the last measuring.
    pub(super) memory: usize,
}

impl Family {
    /// What is resident, and what is swapped out, as leaked memory soon is.
    pub(super) fn measure(&mut self, keeper: u32) -> usize {
        let (now, mut threads) = (Instant::now(), 0);
        let is_stale = self.kept_until < Some(now);
        if is_stale {
            self.members = descendants(keeper);
        }
        let memory = |process: Process| {
            // A process can make its status unreadable, with a name that is not UTF-8.
            let (count, swapped) = process.status().map_or((0, None), |it| (it.threads, it.vmswap));
            threads += count as u32;
            process.statm().map_or(0, |pages| pages.resident * procfs::page_size())
                + (swapped.unwrap_or(0) << 10)
        };
        self.memory =
            self.members.iter().flat_map(|&pid| Process::new(pid as i32)).map(memory).sum::<u64>()
                as usize;
        if is_stale && threads > THREADS_FEW {
            self.kept_until = Some(now + KEEPING_TIME * threads);
        }
        self.memory
    }
}
