//! Does what a system service must: it reloads at SIGHUP, and reports to systemd.
//!
//! Without systemd, no report is sent.

use std::{env, process, time::Duration};

use sd_notify::NotifyState;
use tokio::signal::unix::Signal;

use crate::{runner::Runner, store::Actor};

/// Reports that the daemon is ready, and then handles reloads and the watchdog until dropped.
pub async fn serve(runner: &Runner, hang_up: Signal) {
    notify_systemd(&[NotifyState::Ready]);
    tokio::join!(reload_at_each(runner, hang_up), feed_watchdog(runner));
}

/// Tells systemd about the daemon's state. A failure is only logged.
pub fn notify_systemd(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(false, states) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}

async fn reload_at_each(runner: &Runner, mut hang_up: Signal) {
    while hang_up.recv().await.is_some() {
        let mut reloading = vec![NotifyState::Reloading];
        reloading.extend(NotifyState::monotonic_usec_now().ok());
        notify_systemd(&reloading);

        let status = match runner.decisions.reload(Actor::Daemon).await {
            Ok(_) => "",
            Err(_) => "The new config was refused",
        };
        notify_systemd(&[NotifyState::Ready, NotifyState::Status(status)]);
    }
}

/// Tells the watchdog that the daemon is alive, for as long as the scheduler answers.
async fn feed_watchdog(runner: &Runner) {
    let Some(limit) = watchdog_limit() else {
        return;
    };
    while runner.scheduler.is_responsive().await {
        notify_systemd(&[NotifyState::Watchdog]);
        tokio::time::sleep(limit / 4).await;
    }
}

/// Returns how long systemd waits for a sign of life, if it watches this process.
fn watchdog_limit() -> Option<Duration> {
    let number = |name| env::var(name).ok()?.parse::<u64>().ok();
    let is_for_another = number("WATCHDOG_PID").is_some_and(|pid| pid != u64::from(process::id()));
    if is_for_another {
        return None;
    }
    number("WATCHDOG_USEC").map(Duration::from_micros)
}
