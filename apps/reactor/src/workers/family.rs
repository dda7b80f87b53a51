//! A process's descendants, and their memory, as `/proc` tells.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

const MEMBERS_MAX: usize = 100_000;

/// A kernel can be built without these lists, and then every process has to be asked.
static LISTS_CHILDREN: LazyLock<bool> =
    LazyLock::new(|| Path::new("/proc/thread-self/children").exists());

pub(super) fn descendants(pid: u32) -> Vec<u32> {
    let (mut all, mut visited) = (children(pid), 0);
    while let Some(&parent) = all.get(visited).filter(|_| visited < MEMBERS_MAX) {
        all.extend(children(parent));
        visited += 1;
    }
    all
}

/// What is resident, and what is swapped out, as leaked memory soon is.
pub(super) fn memory_under(pid: u32) -> usize {
    let memory = |pid| status(pid, &["VmRSS:", "VmSwap:"]) << 10;
    descendants(pid).into_iter().map(memory).sum()
}

fn children(pid: u32) -> Vec<u32> {
    if !*LISTS_CHILDREN {
        return children_by_search(pid);
    }
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children")));
    lists
        .flat_map(|list| Vec::from_iter(list.split_whitespace().flat_map(str::parse::<u32>)))
        .collect()
}

fn children_by_search(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let all = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    all.filter(|&other| status(other, &["PPid:"]) == pid as usize).collect()
}

/// The sum of these fields. A process may give itself a name that is not UTF-8.
fn status(pid: u32, fields: &[&str]) -> usize {
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let number = |line: &str| {
        fields
            .iter()
            .find_map(|it| line.strip_prefix(it))?
            .split_whitespace()
            .next()?
            .parse::<usize>()
            .ok()
    };
    String::from_utf8_lossy(&status).lines().filter_map(number).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_is_found_either_way_and_has_memory() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let (me, memory) = (std::process::id(), memory_under(std::process::id()));
        let found = [descendants(me), children_by_search(me)].map(|all| all.contains(&child.id()));
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_eq!((found, memory > 0), ([true; 2], true));
    }
}
