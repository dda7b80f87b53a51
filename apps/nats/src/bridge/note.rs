//! A small file beside the sockets, which outlives the process but need not outlive the machine.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use rustix::fs::OFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::warn;

use super::shared::Shared;

/// Each write covers the last, in one call that a kill cannot cut short.
const LEN: usize = 256;

pub(super) struct Note(Option<File>);

impl Note {
    /// This site's note on `origin`, or on itself.
    pub(super) fn on(origin: &str, shared: &Shared) -> Self {
        let path = shared.home.dir.join(format!("tagbus_nats.{}.{origin}", shared.config.site));
        let mut options = OpenOptions::new();
        // The directory may be a lesser user's.
        options.custom_flags(OFlags::NOFOLLOW.bits() as i32).mode(0o600);
        let file = options.read(true).write(true).create(true).open(&path);
        Self(file.inspect_err(|error| complain(&format!("{}: {error}", path.display()))).ok())
    }

    pub(super) fn read<T: DeserializeOwned>(&self) -> Option<T> {
        let mut bytes = [0; LEN];
        self.0.as_ref()?.read_exact_at(&mut bytes, 0).ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    pub(super) fn write(&mut self, value: &impl Serialize) {
        let mut bytes = [b' '; LEN];
        serde_json::to_writer(&mut bytes[..], value).expect("a note is a few numbers");
        if let Some(Err(error)) = self.0.as_ref().map(|file| file.write_all_at(&bytes, 0)) {
            complain(&error.to_string());
            _ = self.0.take().map(|file| file.set_len(0));
        }
    }
}

fn complain(problem: &str) {
    warn!(problem, "NATS: cannot keep a note beside the sockets, so a crash may repeat events");
}
