//! The process's own memory and file descriptors.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Tells how much memory is resident. It keeps its file open, since descriptors may run out.
#[derive(Debug)]
pub struct Memory(Option<File>);

impl Default for Memory {
    fn default() -> Self {
        Self(File::open("/proc/self/statm").ok())
    }
}

impl Memory {
    /// In bytes, where the system tells.
    pub fn resident(&self) -> Option<usize> {
        let mut line = [0; 128];
        let len = self.0.as_ref()?.read_at(&mut line, 0).ok()?;
        let pages: usize = str::from_utf8(&line[..len]).ok()?.split(' ').nth(1)?.parse().ok()?;
        Some(pages * rustix::param::page_size())
    }
}

/// Raises the limit on open files as far as it goes, and returns it. The usual soft limit of
/// 1,024 is for programs that use `select`.
pub fn raise_file_limit() -> u64 {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Gives the pages of what has been freed back to the system, which glibc does not do by itself.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn trim() {
    // SAFETY: this is glibc's signature. It takes no pointer, and locks what it changes.
    #[expect(unsafe_code)]
    unsafe extern "C" {
        safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
    }
    malloc_trim(0);
}

/// Other allocators return free pages by themselves.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn trim() {}
