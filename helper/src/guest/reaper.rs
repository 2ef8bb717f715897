//! Reaps the guest's processes, and notices when a sandbox ends.
//!
//! It has a thread of its own, since a service can end while the init waits for the step's files.

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use cordon_helper::{
    link::{Link, Verdict},
    microvm::WORKER,
};

use super::{cgroups::Cgroup, confine};
use crate::processes;

/// How often the guest looks at its processes.
pub const TICK: Duration = Duration::from_millis(10);

/// The sandboxes of this guest.
#[derive(Clone, Default)]
pub struct Reaper(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The first process of each sandbox that runs, with the sandbox's number.
    running: Vec<(u32, usize)>,
    of_the_worker: Option<Verdict>,
}

impl Reaper {
    /// Starts the thread. It reports the end of each service on `link`.
    pub fn start(link: Arc<Link>) -> io::Result<Self> {
        let reaper = Self::default();
        let of_the_thread = reaper.clone();
        thread::Builder::new().spawn(move || {
            while of_the_thread.reap(&link).is_ok() {
                thread::sleep(TICK);
            }
        })?;
        Ok(reaper)
    }

    /// Starts a sandbox. Nothing is reaped meanwhile, so its end cannot be missed.
    pub fn start_sandbox(&self, sandbox: usize) -> io::Result<()> {
        let mut state = self.lock();
        state
            .running
            .push((confine::start_sandbox(sandbox)?, sandbox));
        Ok(())
    }

    /// Returns how the worker's sandbox ended, once it has.
    pub fn verdict_on_the_worker(&self) -> Option<Verdict> {
        self.lock().of_the_worker
    }

    /// Returns true if this is the first process of the worker's sandbox.
    pub fn is_the_helper(&self, process: u32) -> bool {
        self.lock().running.contains(&(process, WORKER))
    }

    /// Returns true if no sandbox runs.
    pub fn is_idle(&self) -> bool {
        self.lock().running.is_empty()
    }

    fn reap(&self, link: &Link) -> io::Result<()> {
        let mut state = self.lock();
        while let Some((process, status)) = processes::reap_if_ended() {
            let Some(index) = state
                .running
                .iter()
                .position(|(first, _)| *first == process)
            else {
                continue;
            };
            let (_, sandbox) = state.running.swap_remove(index);

            let verdict = match status {
                1.. if Cgroup::of(sandbox).ran_out_of_memory() => Verdict::OutOfMemory,
                _ => Verdict::Status(status as u8),
            };
            match sandbox {
                WORKER => state.of_the_worker = Some(verdict),
                service => link.send_verdict(service, verdict)?,
            }
        }
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
