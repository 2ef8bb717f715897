//! Being a service: SIGHUP, and systemd's notifications and watchdog. Without systemd, nothing is sent.

use std::{env, process, time::Duration};

use sd_notify::NotifyState;
use tokio::signal::unix::Signal;

use crate::{runner::Runner, store::Actor};

/// Goes on until it is dropped.
pub async fn serve(runner: &Runner, mut hang_up: Signal) {
    tell(&[NotifyState::Ready]);
    let reload = async {
        while hang_up.recv().await.is_some() {
            tell(
                &[NotifyState::Reloading]
                    .into_iter()
                    .chain(NotifyState::monotonic_usec_now().ok())
                    .collect::<Vec<_>>(),
            );
            let outcome = runner.decisions.reload(Actor::Daemon).await;
            tell(&[
                NotifyState::Ready,
                NotifyState::Status(if outcome.is_ok() {
                    ""
                } else {
                    "The new config was refused"
                }),
            ]);
        }
    };
    let watchdog = async {
        let number = |name| env::var(name).ok()?.parse::<u64>().ok();
        let is_for_us = number("WATCHDOG_PID").is_none_or(|pid| pid == u64::from(process::id()));
        while let Some(microseconds) = number("WATCHDOG_USEC").filter(|_| is_for_us)
            && runner.scheduler.is_responsive().await
        {
            tell(&[NotifyState::Watchdog]);
            tokio::time::sleep(Duration::from_micros(microseconds / 4)).await;
        }
    };
    tokio::join!(reload, watchdog);
}

pub fn tell(states: &[NotifyState<'_>]) {
    sd_notify::notify(false, states)
        .unwrap_or_else(|error| tracing::warn!("cannot notify systemd: {error}"));
}
