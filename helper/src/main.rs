//! The first process of a sandbox: `cordon-helper ROLE WORKSPACE PROGRAM [ARGUMENT]...`
//!
//! The helper starts the worker when the daemon says so. It streams the worker's output, relays
//! the gateway and reaps orphans. It holds the deadline and the disk limit even if the daemon is
//! dead. It exits with the worker's status.
//!
//! With `--service` as its first argument, the helper runs one of a step's services instead. It is
//! also the init of a microVM's guest, the monitor of that guest on the host, and all of Cordon's
//! own programs in a pod.
//!
//! The helper is linked statically and uses only the standard library, so it runs in any image.

mod disk;
mod guest;
mod in_pod;
mod lifeline;
mod log;
mod monitor;
mod probe;
mod processes;
mod relay;
mod seccomp;
mod service;
mod shell;
mod sockets;
mod streams;
mod timers;

use std::{
    env,
    ffi::OsString,
    io::{self, PipeWriter, Write},
    os::unix::process::CommandExt,
    process::{self, Command, Stdio},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use cordon_helper::{
    DISK_VARIABLE, EXIT_BROKEN, EXIT_TIMED_OUT, GUEST_VARIABLE, PROBE, Report, Role,
    SCRATCH_VARIABLE,
    microvm::{GUEST, MONITOR, SAVE},
    pod,
    services::SERVICE,
    terminal::SHELL_VARIABLE,
};
use disk::Gauge;
use log::LogSender;

/// How long after the deadline the end of the log waits for a daemon that is away.
const GRACE: Duration = Duration::from_secs(5);
/// How long after the deadline the kernel kills the helper.
/// A daemon stops the sandbox sooner, so that it can report a timeout.
const LAST_RESORT: Duration = Duration::from_secs(12);
const TICK: Duration = Duration::from_millis(50);
/// What shells exit with for a command that cannot be started.
const EXIT_NOT_STARTED: i32 = 127;
const EXIT_KILLED: i32 = 137;

/// The first thing that went wrong with the worker, if anything did.
static FAULT: OnceLock<Report> = OnceLock::new();
static WORKER_ENDED: AtomicBool = AtomicBool::new(false);

fn main() {
    process::exit(run().unwrap_or(EXIT_BROKEN));
}

fn run() -> io::Result<i32> {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let rest = || env::args().skip(2).collect::<Vec<_>>();
    match arguments.first().and_then(|first| first.to_str()) {
        Some(PROBE) => return probe::run(&rest()),
        Some(SERVICE) => return service::run(&rest()),
        Some(GUEST) => return guest::run(),
        Some(guest::CONFINE) => return guest::confine(&rest()),
        Some(MONITOR) => return monitor::watch(&rest()),
        Some(SAVE) => return monitor::save(&rest()),
        Some(pod::KEEP) => return in_pod::keep(),
        Some(pod::WORK) => return in_pod::work(supervise_as_told),
        Some(pod::ATTACH) => return in_pod::attach(),
        Some(pod::BEACON) => return in_pod::shine(),
        Some(pod::REACH) => return in_pod::reach(&rest()),
        Some(pod::IDLE) => return Ok(in_pod::idle()),
        Some(pod::SURVEY) => return in_pod::survey(&rest()),
        Some(pod::SEED) => return Ok(in_pod::seed(&rest())),
        Some(pod::READY) => return service::await_readiness(&rest()),
        _ => {}
    }
    supervise_as_told(&arguments)
}

fn supervise_as_told(arguments: &[OsString]) -> io::Result<i32> {
    let [role, workspace, program, program_arguments @ ..] = arguments else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let role = Role::from_argument(role).ok_or(io::ErrorKind::InvalidInput)?;

    let mut worker = Command::new(program);
    worker
        .args(program_arguments)
        .current_dir(workspace)
        .env_remove(DISK_VARIABLE)
        .env_remove(GUEST_VARIABLE)
        .env_remove(SCRATCH_VARIABLE)
        .env_remove(SHELL_VARIABLE);
    supervise(role, worker)
}

/// Runs the worker from its release to its end, and returns the status to exit with.
fn supervise(role: Role, mut worker: Command) -> io::Result<i32> {
    processes::take_charge(role)?;
    let ends_the_services = role == Role::InSandbox && env::var_os(GUEST_VARIABLE).is_none();
    let lifeline = ends_the_services.then(lifeline::hold).transpose()?;
    let (log, time) = LogSender::await_release()?;
    let deadline = Instant::now() + time;

    processes::catch_termination(role);
    if role == Role::InSandbox {
        timers::set(time + LAST_RESORT)?;
        processes::forbid_core_dumps()?;
    }

    // The threads start before the worker, which may use up the process limit.
    let (output, input) = io::pipe()?;
    let sending = thread::Builder::new().spawn(move || log.send_all(output, report))?;
    thread::Builder::new().spawn(move || enforce_deadline(role, deadline))?;
    let measuring = start_measuring_disk(role)?;
    worker.envs(relay::start(role)?);
    relay::reach_the_services()?;

    let shell_output = if role == Role::InSandbox && env::var_os(SHELL_VARIABLE).is_some() {
        Some(shell::connect(&mut worker)?)
    } else {
        worker.stdin(Stdio::null()).process_group(0);
        worker.stdout(input.try_clone()?).stderr(input.try_clone()?);
        None
    };
    let status = run_worker(worker, &input)?;
    let had_no_room = status != 0 && processes::user_is_at_the_limit();
    WORKER_ENDED.store(true, Ordering::SeqCst);
    processes::kill_and_reap_all(role);
    drop(lifeline);
    if let Some(shell_output) = shell_output {
        shell_output.join().map_err(|_| io::ErrorKind::Other)?;
    }

    if let Some(measuring) = measuring {
        measuring.thread().unpark();
        measuring.join().map_err(|_| io::ErrorKind::Other)?;
    }
    if status != 0 && role == Role::InSandbox {
        if processes::ran_out_of_memory() {
            note_fault(Report::OutOfMemory);
        } else if had_no_room || processes::met_their_limit() {
            note_fault(Report::OutOfProcesses);
        }
    }

    // This closes the pipe's last writer, so the log ends and the report is sent.
    drop(input);
    let gives_up = deadline + GRACE;
    while !sending.is_finished() && Instant::now() < gives_up && !processes::told_to_stop() {
        thread::sleep(Duration::from_millis(1));
    }

    Ok(match report() {
        _ if processes::told_to_stop() => EXIT_KILLED,
        Report::TimedOut => EXIT_TIMED_OUT,
        Report::OutOfDisk | Report::OutOfFiles => status.max(1),
        _ => status,
    })
}

/// Starts the worker, and returns its exit status. If it cannot be started, `log` says why.
fn run_worker(mut worker: Command, mut log: &PipeWriter) -> io::Result<i32> {
    match worker.spawn() {
        Ok(started) => processes::reap_until(started.id()),
        Err(error) => {
            let program = worker.get_program().display();
            writeln!(log, "cordon: cannot start {program}: {error}")?;
            note_fault(Report::NotStarted);
            Ok(EXIT_NOT_STARTED)
        }
    }
}

/// Kills the worker at the deadline or on request. `supervise` then goes on to its end.
fn enforce_deadline(role: Role, deadline: Instant) {
    while !WORKER_ENDED.load(Ordering::SeqCst) {
        let is_late = Instant::now() >= deadline;
        if is_late {
            note_fault(Report::TimedOut);
        }
        if is_late || processes::told_to_stop() {
            processes::kill_all(role);
        }
        thread::sleep(TICK);
    }
}

/// Starts the thread that enforces the disk limit, if there is a limit.
fn start_measuring_disk(role: Role) -> io::Result<Option<JoinHandle<()>>> {
    let limit = env::var(DISK_VARIABLE).ok();
    let Some(bytes) = limit.and_then(|bytes| bytes.parse().ok()) else {
        return Ok(None);
    };

    let gauge = Gauge::of_a_worker(bytes, env::var_os(SCRATCH_VARIABLE).is_some());
    seccomp::install()?;
    let measuring = thread::Builder::new().spawn(move || enforce_disk_limit(role, gauge))?;
    Ok(Some(measuring))
}

/// Kills the worker once it is past its disk limit. A worker that has ended is measured once more.
fn enforce_disk_limit(role: Role, mut gauge: Gauge) {
    loop {
        let is_the_last_look = WORKER_ENDED.load(Ordering::SeqCst);
        // A walk can take long, and whoever has stopped the worker is waiting.
        if processes::told_to_stop() {
            return;
        }
        if let Some(excess) = gauge.check() {
            note_fault(excess);
            processes::kill_all(role);
            return;
        }
        if is_the_last_look {
            return;
        }
        thread::park_timeout(TICK);
    }
}

fn note_fault(fault: Report) {
    FAULT.get_or_init(|| fault);
}

fn report() -> Report {
    FAULT.get().copied().unwrap_or(Report::Exited)
}
