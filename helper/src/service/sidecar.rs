//! Waits for a service that the cluster has started, from inside that service's container.

use std::{
    io::{self, Write},
    thread,
    time::Instant,
};

use cordon_helper::{Report, services::ServiceSettings};

use super::{
    listeners::FIRST_PROCESS,
    readiness::Readiness,
    supervisor::{TICK, cannot_start},
};
use crate::processes;

/// The node counts this over all the services that have one user, so it is far above `pids`.
const MOST_PROCESSES: u32 = 8192;

/// Prints the report, and then the reason if the service is not ready.
pub fn await_readiness(arguments: &[String]) -> io::Result<i32> {
    let settings = ServiceSettings::from_arguments(arguments);
    let settings = settings.ok_or(io::ErrorKind::InvalidInput)?;

    let (report, text) = match watch(&settings) {
        Ok(None) => (Report::Ready, String::new()),
        Ok(Some(reason)) => (Report::NeverReady, format!("cordon: {reason}\n")),
        Err(error) => (Report::NotStarted, format!("cordon: {error}\n")),
    };
    processes::limit_the_user_of(FIRST_PROCESS, MOST_PROCESSES);

    let mut output = io::stdout();
    output.write_all(&[&[report as u8], text.as_bytes()].concat())?;
    output.flush()?;
    Ok(0)
}

/// Returns what the service was still waited for, unless it got ready in time.
fn watch(settings: &ServiceSettings) -> io::Result<Option<String>> {
    let began = Instant::now();
    let mut readiness = Readiness::new(settings, FIRST_PROCESS)?;
    while began.elapsed() < settings.ready_time {
        while let Some((pid, status)) = processes::reap_if_ended() {
            readiness.note_exit(pid, status);
        }
        let is_ready = readiness.is_ready();
        if is_ready.map_err(|error| cannot_start(&settings.ready[0], &error))? {
            return Ok(None);
        }
        thread::sleep(TICK);
    }
    Ok(Some(readiness.explain()))
}
