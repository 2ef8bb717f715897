//! Reaps and kills the worker's processes.

#![allow(unsafe_code, reason = "the standard library has none of these calls")]

use std::{
    ffi::{c_int, c_ulong},
    fs, io,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{self, ExitStatus},
    sync::{
        RwLock,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use cordon_helper::Role;

const PR_SET_DUMPABLE: c_int = 4;
const PR_SET_CHILD_SUBREAPER: c_int = 36;
const SIGKILL: c_int = 9;
const SIGTERM: c_int = 15;
/// HUP, INT, QUIT, USR1, USR2 and TERM, which are what a careless `pkill` sends.
const USUAL_SIGNALS: [c_int; 6] = [1, 2, 3, 10, 12, SIGTERM];
const WNOHANG: c_int = 1;
const RLIMIT_CORE: c_int = 4;
const RLIMIT_NPROC: c_int = 6;
/// A worker that fails for want of a process leaves no more room than this.
const LITTLE_ROOM: usize = 4;
/// As a process id, this means every process that the caller can reach.
const ANY: c_int = -1;

// SAFETY: these are the C library's signatures. `kill` takes only numbers. `waitpid` writes one
// integer through a reference. `setrlimit` and `prlimit` read two integers of at most 64 bits, and
// `prlimit` may write two. The handler that `signal` takes is a function, which lives for ever.
unsafe extern "C" {
    fn prctl(option: c_int, ...) -> c_int;
    fn signal(signal: c_int, handler: extern "C" fn(c_int)) -> usize;
    safe fn kill(pid: c_int, signal: c_int) -> c_int;
    safe fn prlimit(pid: c_int, resource: c_int, new: &[u64; 2], old: &mut [u64; 2]) -> c_int;
    safe fn setrlimit(resource: c_int, limits: &[u64; 2]) -> c_int;
    safe fn waitpid(pid: c_int, status: &mut c_int, options: c_int) -> c_int;
}

static STOP: AtomicBool = AtomicBool::new(false);
static IS_IN_A_POD: AtomicBool = AtomicBool::new(false);

/// Makes the helper the parent of every orphan, and closes its memory to the worker.
///
/// The worker has the same user id. It could otherwise read the helper's key, or freeze the helper
/// with ptrace.
pub fn take_charge(role: Role) -> io::Result<()> {
    // In that role the helper kills every process that it can reach, which would be a disaster
    // anywhere but in a process namespace of its own.
    if role == Role::InSandbox && process::id() != 1 {
        return Err(io::ErrorKind::InvalidInput.into());
    }

    for (option, value) in [(PR_SET_DUMPABLE, 0 as c_ulong), (PR_SET_CHILD_SUBREAPER, 1)] {
        // SAFETY: both options take one integer and touch no memory.
        if unsafe { prctl(option, value) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

/// Turns core dumps off. The engine is asked for this too, but rootless Podman ignores ulimits.
pub fn forbid_core_dumps() -> io::Result<()> {
    match setrlimit(RLIMIT_CORE, &[0, 0]) {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Limits the processes and threads of the helper's user. A pod's spec has no such limit.
pub fn limit_the_user(count: u32) {
    // This fails only if the limit is lower already.
    setrlimit(RLIMIT_NPROC, &[count.into(); 2]);
    IS_IN_A_POD.store(true, Ordering::SeqCst);
}

/// Sets such a limit for a process of the helper's user, and for all its descendants.
pub fn limit_the_user_of(process: u32, count: u32) {
    prlimit(
        process as c_int,
        RLIMIT_NPROC,
        &[count.into(); 2],
        &mut [0; 2],
    );
    for child in children_of(process).collect::<Vec<_>>() {
        limit_the_user_of(child as u32, count);
    }
}

/// Returns true if the user is at that limit now. The kernel does not count the refusals.
pub fn user_is_at_the_limit() -> bool {
    if !IS_IN_A_POD.load(Ordering::SeqCst) {
        return false;
    }
    let gate = RwLock::new(());
    thread::scope(|scope| {
        let _closed = gate.write();
        let start_one = || thread::Builder::new().spawn_scoped(scope, || drop(gate.read()));
        (0..LITTLE_ROOM).any(|_| start_one().is_err())
    })
}

/// Makes [`told_to_stop`] true.
pub fn tell_to_stop() {
    STOP.store(true, Ordering::SeqCst);
}

/// Has SIGTERM do that.
pub fn stop_on_termination() {
    extern "C" fn note(_: c_int) {
        tell_to_stop();
    }
    // SAFETY: the handler only stores to an atomic, which is allowed during a signal.
    unsafe { signal(SIGTERM, note) };
}

/// Sets up the helper's answer to signals. The worker does not inherit the handlers.
pub fn catch_termination(role: Role) {
    extern "C" fn ignore(_: c_int) {}

    match role {
        // On the host, the daemon kills a run by sending SIGTERM.
        Role::OnHost => stop_on_termination(),
        // Linux shields a sandbox's first process from the worker's signals. gVisor does not.
        Role::InSandbox => {
            for number in USUAL_SIGNALS {
                // SAFETY: the handler does nothing.
                unsafe { signal(number, ignore) };
            }
        }
    }
}

/// Returns true if the sandbox was ever refused a process, under either version of cgroups.
pub fn met_their_limit() -> bool {
    const COUNTERS: [&str; 2] = [
        "/sys/fs/cgroup/pids.events",
        "/sys/fs/cgroup/pids/pids.events",
    ];

    let counts_a_refusal = |line: &str| line.starts_with("max ") && line != "max 0";
    COUNTERS
        .into_iter()
        .filter_map(|file| fs::read_to_string(file).ok())
        .any(|counts| counts.lines().any(counts_a_refusal))
}

/// Returns true if the kernel has killed a process of the sandbox for lack of memory.
///
/// Podman and containerd do not always say so. The counter of cgroup v1 is read only in a pod,
/// since under Podman it may be the host's.
pub fn ran_out_of_memory() -> bool {
    let of_version_1 = Path::new("/sys/fs/cgroup/memory/memory.oom_control");
    has_killed_for_memory(Path::new("/sys/fs/cgroup"))
        || (IS_IN_A_POD.load(Ordering::SeqCst) && counts_a_kill(of_version_1))
}

/// Returns true if the kernel has done so in or below this cgroup of version 2.
pub fn has_killed_for_memory(cgroup: &Path) -> bool {
    counts_a_kill(&cgroup.join("memory.events"))
}

fn counts_a_kill(counters: &Path) -> bool {
    let events = fs::read_to_string(counters).unwrap_or_default();
    let mut counts = events.lines().filter_map(|it| it.strip_prefix("oom_kill "));
    counts.any(|count| count != "0")
}

/// Returns true if the helper has been told to stop. That happens only on the host and in a pod.
pub fn told_to_stop() -> bool {
    STOP.load(Ordering::SeqCst)
}

/// Reaps children until `worker` is among them, and returns its status as a shell would.
pub fn reap_until(worker: u32) -> io::Result<i32> {
    loop {
        let (pid, status) = reap()?;
        if pid == worker {
            return Ok(as_a_shell_would(status));
        }
    }
}

/// Reaps one child that has ended, if there is one. Returns its id, and its status as a shell would.
pub fn reap_if_ended() -> Option<(u32, i32)> {
    let mut status = 0;
    let pid = waitpid(ANY, &mut status, WNOHANG);
    (pid > 0).then(|| (pid as u32, as_a_shell_would(ExitStatus::from_raw(status))))
}

/// Kills one process.
pub fn kill_one(process: u32) {
    kill(process as c_int, SIGKILL);
}

/// Kills a child that leads a process group, and the rest of that group.
pub fn kill_group(leader: u32) {
    kill(-(leader as c_int), SIGKILL);
}

fn as_a_shell_would(status: ExitStatus) -> i32 {
    let of_a_signal = || 128 + status.signal().unwrap_or(0);
    status.code().unwrap_or_else(of_a_signal)
}

/// Kills the worker's processes, and returns when the whole tree is gone.
pub fn kill_and_reap_all(role: Role) {
    kill_all(role);
    // The children of a killed process become the helper's own children.
    while reap().is_ok() {
        kill_all(role);
    }
}

/// Sends SIGKILL to the worker's processes. On the host that reaches only the helper's children.
pub fn kill_all(role: Role) {
    match role {
        Role::InSandbox => {
            kill(ANY, SIGKILL);
        }
        Role::OnHost => {
            for child in children() {
                kill(child, SIGKILL);
            }
        }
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

/// Returns the helper's own children. A process that has detached itself is among them.
pub fn children() -> impl Iterator<Item = c_int> {
    children_of(process::id())
}

/// Returns the children of any process.
pub fn children_of(wanted: u32) -> impl Iterator<Item = c_int> {
    fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(move |entry| {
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
            (parent == wanted).then_some(pid)
        })
}
