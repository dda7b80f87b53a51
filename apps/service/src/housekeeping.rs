//! The one loop that a service runs beside its work.

use std::time::Duration;

use sd_notify::NotifyState;

use crate::{log, process};

/// Runs `chores` each second, until they return something. Only one service in a process may be
/// `in_charge` of the watchdog, or it would answer for another that hangs.
pub async fn keep_house<T>(in_charge: bool, mut chores: impl FnMut() -> Option<T>) -> T {
    let (has_watchdog, mut seconds) = (in_charge && sd_notify::watchdog_enabled().is_some(), 0u64);
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        log::report_suppressed();
        if has_watchdog {
            _ = sd_notify::notify(&[NotifyState::Watchdog]);
        }
        if seconds % 60 == 0 {
            process::trim();
        }
        seconds += 1;
        if let Some(end) = chores() {
            return end;
        }
    }
}
