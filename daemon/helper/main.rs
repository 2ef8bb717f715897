//! The first process of a sandbox: `cordon-helper WORKSPACE PROGRAM [ARGUMENT]...`
//!
//! It starts the worker when the daemon says so, streams its output, relays the gateway, reaps orphans, holds the
//! deadline and the disk limit even if the daemon is dead, and exits with the worker's status. It is linked statically
//! and uses the standard library alone, so that it runs in any Linux image.

mod alarms;
mod disk;
mod filter;
mod link;
mod probe;
mod processes;
mod relay;
mod wire;

use std::{
    env,
    io::{self, Write},
    os::unix::process::CommandExt,
    process::{self, Command, Stdio},
    sync::atomic::{AtomicBool, AtomicU8, Ordering},
    thread,
    time::{Duration, Instant},
};

use disk::Gauge;
use link::Link;

/// How long after the deadline the end of the log waits for a daemon that is away.
const GRACE: Duration = Duration::from_secs(5);
/// Later than a daemon would stop the sandbox, so that one which is there reports a timeout.
const LAST_RESORT: Duration = Duration::from_secs(12);
const TICK: Duration = Duration::from_millis(50);
/// What shells exit with for a command that cannot be started.
const EXIT_NOT_STARTED: i32 = 127;
const EXIT_KILLED: i32 = 137;

static END: AtomicU8 = AtomicU8::new(wire::END_EXITED);
static WORKER_ENDED: AtomicBool = AtomicBool::new(false);

fn main() {
    process::exit(run().unwrap_or(wire::EXIT_BROKEN));
}

fn run() -> io::Result<i32> {
    let mut arguments = env::args_os().skip(1);
    let (Some(workspace), Some(program)) = (arguments.next(), arguments.next()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    if workspace == wire::PROBE {
        return probe::run(&env::args().skip(2).collect::<Vec<_>>());
    }
    processes::take_charge()?;
    let (link, time) = Link::await_release()?;
    let deadline = Instant::now() + time;
    processes::catch_termination();
    if process::id() == 1 {
        alarms::set(time + LAST_RESORT)?;
        processes::forbid_core_dumps()?;
    }

    // The threads come first: the worker may use up the process limit.
    let (output, mut input) = io::pipe()?;
    let pump = thread::Builder::new().spawn(move || link.pump(output, &END))?;
    thread::Builder::new().spawn(move || watch(deadline))?;
    let gauge = env::var(wire::DISK_VARIABLE)
        .ok()
        .and_then(|bytes| bytes.parse().ok())
        .map(Gauge::new);
    let gauge = gauge
        .map(|gauge| {
            filter::install().and_then(|()| thread::Builder::new().spawn(move || weigh(gauge)))
        })
        .transpose()?;

    let gateway = relay::start()?;

    let worker = Command::new(&program)
        .envs(gateway)
        .env_remove(wire::DISK_VARIABLE)
        .args(arguments)
        .current_dir(workspace)
        .stdin(Stdio::null())
        .stdout(input.try_clone()?)
        .stderr(input.try_clone()?)
        .process_group(0)
        .spawn();
    let status = match worker {
        Ok(worker) => processes::reap_until(worker.id())?,
        Err(error) => {
            writeln!(input, "cordon: cannot start {}: {error}", program.display())?;
            end_with(wire::END_NOT_STARTED);
            EXIT_NOT_STARTED
        }
    };
    WORKER_ENDED.store(true, Ordering::SeqCst);
    processes::kill_and_reap_all();
    if let Some(gauge) = gauge {
        gauge.thread().unpark();
        gauge.join().map_err(|_| io::ErrorKind::Other)?;
    }
    if status != 0 && processes::were_refused() {
        end_with(wire::END_PROCESSES);
    }
    drop(input);

    let status = match END.load(Ordering::SeqCst) {
        wire::END_TIMED_OUT => wire::EXIT_TIMED_OUT,
        wire::END_DISK | wire::END_FILES => status.max(1),
        _ => status,
    };
    let gives_up = deadline + GRACE;
    while !pump.is_finished() && Instant::now() < gives_up && !processes::told_to_stop() {
        thread::sleep(Duration::from_millis(1));
    }
    Ok(if processes::told_to_stop() {
        EXIT_KILLED
    } else {
        status
    })
}

/// Kills the worker at the deadline or on request, which lets `run` go on to its end.
fn watch(deadline: Instant) {
    while !WORKER_ENDED.load(Ordering::SeqCst) {
        let late = Instant::now() >= deadline;
        if late {
            end_with(wire::END_TIMED_OUT);
        }
        if late || processes::told_to_stop() {
            processes::kill_all();
        }
        thread::sleep(TICK);
    }
}

/// Kills the worker once it is past its disk limit. One that ends by itself is weighed a last time.
fn weigh(mut gauge: Gauge) {
    loop {
        let is_the_last = WORKER_ENDED.load(Ordering::SeqCst);
        if let Some(end) = gauge.check() {
            end_with(end);
            return processes::kill_all();
        }
        if is_the_last {
            return;
        }
        thread::park_timeout(TICK);
    }
}

/// The first cause stands.
fn end_with(end: u8) {
    END.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |now| {
        (now == wire::END_EXITED).then_some(end)
    })
    .ok();
}
