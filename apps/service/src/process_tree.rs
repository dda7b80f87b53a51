//! Which processes another has started, as `/proc` tells.

use std::path::Path;
use std::sync::LazyLock;

use procfs::process::{Process, all_processes};

const MEMBERS_MAX: usize = 100_000;

/// A kernel can be built without these lists, and then every process has to be asked.
static LISTS_CHILDREN: LazyLock<bool> =
    LazyLock::new(|| Path::new("/proc/thread-self/children").exists());

/// Its children, and theirs.
pub fn descendants(pid: u32) -> Vec<u32> {
    let (mut all, mut visited) = (children(pid), 0);
    while let Some(&parent) = all.get(visited).filter(|_| visited < MEMBERS_MAX) {
        all.extend(children(parent));
        visited += 1;
    }
    all
}

/// The children of all its threads.
pub fn children(pid: u32) -> Vec<u32> {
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
    fn a_child_is_found_either_way() {
        let (mut child, me) =
            (std::process::Command::new("sleep").arg("60").spawn().unwrap(), std::process::id());
        let found = [descendants(me), children_by_search(me)].map(|all| all.contains(&child.id()));
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_eq!(found, [true; 2]);
    }
}
