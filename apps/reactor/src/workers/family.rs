//! A process's descendants, and their memory, as `/proc` tells.

use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use procfs::process::{Process, all_processes};

const MEMBERS_MAX: usize = 100_000;

/// A kernel can be built without these lists, and then every process has to be asked.
static LISTS_CHILDREN: LazyLock<bool> =
    LazyLock::new(|| Path::new("/proc/thread-self/children").exists());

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

pub(super) fn descendants(pid: u32) -> Vec<u32> {
    let (mut all, mut visited) = (children(pid), 0);
    while let Some(&parent) = all.get(visited).filter(|_| visited < MEMBERS_MAX) {
        all.extend(children(parent));
        visited += 1;
    }
    all
}

fn children(pid: u32) -> Vec<u32> {
    if !*LISTS_CHILDREN {
        return children_by_search(pid);
    }
    let threads = Process::new(pid as i32).and_then(|process| process.tasks());
    threads.into_iter().flatten().flat_map(|thread| thread?.children()).flatten().collect()
}

fn children_by_search(pid: u32) -> Vec<u32> {
    let all = all_processes().into_iter().flatten().flat_map(|process| process?.stat());
    all.filter(|other| other.ppid == pid as i32).map(|child| child.pid as u32).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_is_found_either_way_and_has_memory() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let (me, memory) = (std::process::id(), Family::default().measure(std::process::id()));
        let found = [descendants(me), children_by_search(me)].map(|all| all.contains(&child.id()));
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_eq!((found, memory > 0), ([true; 2], true));
    }
}
