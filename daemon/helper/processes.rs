//! Reaping and killing the worker's processes.

#![allow(unsafe_code, reason = "the standard library has none of these calls")]

use std::{
    ffi::{c_int, c_ulong},
    fs, io,
    os::unix::process::ExitStatusExt,
    process::{self, ExitStatus},
    sync::atomic::{AtomicBool, Ordering},
};

const PR_SET_DUMPABLE: c_int = 4;
const PR_SET_CHILD_SUBREAPER: c_int = 36;
const SIGKILL: c_int = 9;
const SIGTERM: c_int = 15;
/// HUP, INT, QUIT, USR1, USR2 and TERM: what a careless `pkill` sends.
const USUAL_SIGNALS: [c_int; 6] = [1, 2, 3, 10, 12, SIGTERM];
const RLIMIT_CORE: c_int = 4;
const ANY: c_int = -1;

// SAFETY: these are the C library's signatures. `kill` takes numbers only, `waitpid` writes one
// integer through a reference, `setrlimit` reads two of 64 bits at most, and the handler that `signal`
// takes is a function that lives for ever.
unsafe extern "C" {
    fn prctl(option: c_int, ...) -> c_int;
    fn signal(signal: c_int, handler: extern "C" fn(c_int)) -> usize;
    safe fn kill(pid: c_int, signal: c_int) -> c_int;
    safe fn setrlimit(resource: c_int, limits: &[u64; 2]) -> c_int;
    safe fn waitpid(pid: c_int, status: &mut c_int, options: c_int) -> c_int;
}

static STOP: AtomicBool = AtomicBool::new(false);

/// Adopts every orphan, and keeps the worker, which has the same user, from freezing us with ptrace.
pub fn take_charge() -> io::Result<()> {
    for (option, value) in [(PR_SET_DUMPABLE, 0 as c_ulong), (PR_SET_CHILD_SUBREAPER, 1)] {
        // SAFETY: both options take one integer and touch no memory.
        if unsafe { prctl(option, value) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

/// The engine is asked for this too, but rootless Podman ignores ulimits.
pub fn forbid_core_dumps() -> io::Result<()> {
    match setrlimit(RLIMIT_CORE, &[0, 0]) {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// On the host, SIGTERM is how the daemon kills a run. In a container the engine does that, and PID 1 is
/// deaf to the worker's signals. Under gVisor that takes a handler, which the worker does not inherit.
pub fn catch_termination() {
    extern "C" fn note(_: c_int) {
        STOP.store(true, Ordering::SeqCst);
    }
    extern "C" fn overlook(_: c_int) {}
    if process::id() != 1 {
        // SAFETY: the handler only stores to an atomic, which is allowed during a signal.
        unsafe { signal(SIGTERM, note) };
        return;
    }
    for number in USUAL_SIGNALS {
        // SAFETY: the handler does nothing.
        unsafe { signal(number, overlook) };
    }
}

/// Whether the container has met its process limit, under either version of cgroups.
pub fn were_refused() -> bool {
    let mut counts = [
        "/sys/fs/cgroup/pids.events",
        "/sys/fs/cgroup/pids/pids.events",
    ]
    .into_iter()
    .filter_map(|file| fs::read_to_string(file).ok());
    process::id() == 1
        && counts.any(|counts| {
            counts
                .lines()
                .any(|line| line.starts_with("max ") && line != "max 0")
        })
}

pub fn told_to_stop() -> bool {
    STOP.load(Ordering::SeqCst)
}

/// Reaps children until `worker` is among them, and returns its status as a shell would.
pub fn reap_until(worker: u32) -> io::Result<i32> {
    loop {
        let (pid, status) = reap()?;
        if pid == worker {
            return Ok(status
                .code()
                .unwrap_or_else(|| 128 + status.signal().unwrap_or(0)));
        }
    }
}

/// The children of a killed process become ours, so this ends only when the whole tree is gone.
pub fn kill_and_reap_all() {
    kill_all();
    while reap().is_ok() {
        kill_all();
    }
}

pub fn kill_all() {
    if process::id() == 1 {
        kill(ANY, SIGKILL);
        return;
    }
    for child in children() {
        kill(child, SIGKILL);
    }
}

fn reap() -> io::Result<(u32, ExitStatus)> {
    loop {
        let mut status = 0;
        if let Ok(pid) = u32::try_from(waitpid(ANY, &mut status, 0)) {
            return Ok((pid, ExitStatus::from_raw(status)));
        }
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
}

fn children() -> impl Iterator<Item = c_int> {
    fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let stat = fs::read(entry.path().join("stat")).ok()?;
            // The program's name comes first, in brackets, and may hold anything.
            let stat = String::from_utf8_lossy(&stat);
            let parent: u32 = stat
                .rsplit_once(')')?
                .1
                .split_whitespace()
                .nth(1)?
                .parse()
                .ok()?;
            (parent == process::id()).then_some(pid)
        })
}
