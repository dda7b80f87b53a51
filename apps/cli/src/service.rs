//! What the two commands that run until a signal have in common.

use std::io::Write;

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::signals;
use crate::status::Status;

/// Parsing an expression recurses as deep as it nests.
const RELOADER_STACK: usize = 8 << 20;

/// Completes at SIGINT or SIGTERM. At each SIGHUP, `on_hangup` runs on a thread of its own.
pub fn stop_signal(
    mut on_hangup: impl FnMut() + Send + 'static,
) -> Result<impl Future<Output = ()> + 'static> {
    let (stop, stopped) = tokio::sync::oneshot::channel();
    signals::on_signal(&[SIGINT, SIGTERM], || _ = stop.send(()))?;
    let mut hangups = Signals::new([SIGHUP])?;
    let reloader = std::thread::Builder::new().stack_size(RELOADER_STACK);
    reloader.spawn(move || hangups.forever().for_each(|_| on_hangup()))?;
    Ok(async { _ = stopped.await })
}

pub fn on_one_thread<T>(service: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(service);
    // A name lookup may be under way.
    runtime.shutdown_background();
    Ok(outcome)
}

pub fn report_good(as_json: bool) -> Result<Status> {
    writeln!(
        std::io::stdout(),
        "{}",
        if as_json { r#"{"ok":true}"# } else { "the settings are good" }
    )?;
    Ok(Status::Done)
}
