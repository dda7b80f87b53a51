//! Ending a command on Ctrl-C or a closed pipe, whatever it is stuck in.

use std::time::Duration;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;

use crate::status::Status;

/// Calls `react` at the first of `signals`, on another thread, whatever this one is stuck in.
pub fn on_signal(signals: &[i32], react: impl FnOnce() + Send + 'static) -> Result<()> {
    let mut signals = Signals::new(signals)?;
    std::thread::spawn(move || signals.forever().next().map(|_| react()));
    Ok(())
}

/// Has one Ctrl-C end the process, after `last_words`.
pub fn exit_on_interrupt(last_words: impl FnOnce() + Send + 'static) -> Result<()> {
    on_signal(&[SIGINT], || {
        // Standard error may be stuck too.
        std::thread::spawn(|| {
            std::thread::sleep(Duration::from_millis(500));
            signal_hook::low_level::exit(Status::Interrupted as i32);
        });
        last_words();
        signal_hook::low_level::exit(Status::Interrupted as i32);
    })
}

/// Ends the process when nobody reads its output any longer, though it may have none to write.
pub fn exit_on_closed_pipe() {
    std::thread::spawn(|| {
        let stdout = std::io::stdout();
        let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
        if poll(&mut watched, None).is_ok() && watched[0].revents().contains(PollFlags::ERR) {
            signal_hook::low_level::exit(Status::Done as i32);
        }
    });
}
