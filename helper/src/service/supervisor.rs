//! Starts a service, says when it is ready, and stops it when its step has ended.

use std::{
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    sync::{
        OnceLock,
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

use cordon_helper::{EXIT_BROKEN, EXIT_TIMED_OUT, Report, Role, services::ServiceSettings};

use super::{readiness::Readiness, seed};
use crate::{
    disk::Gauge,
    lifeline::Lifeline,
    log::{LogSender, RELEASE_TIME},
    processes, relay,
};

/// How often a service is looked at.
pub const TICK: Duration = Duration::from_millis(20);
/// How long a service outlives its worker's deadline, and how long its report waits for the daemon.
const GRACE: Duration = Duration::from_secs(15);
/// While the step's `setup` runs, nobody reads the log. So many pieces of it can wait meanwhile.
const WAITING_PIECES: usize = 4096;
const PIECE_BYTES: usize = 4096;

/// It is set when the worker is released.
static DEADLINE: OnceLock<Instant> = OnceLock::new();
static REPORT: OnceLock<Report> = OnceLock::new();

/// What goes to the daemon, in order.
enum Message {
    Output(Vec<u8>),
    Ready,
}

/// How a service ended, and the status for the helper to exit with.
type End = (Report, i32);

/// Runs the service from the daemon's first greeting to its end. Returns the status to exit with.
pub fn run(arguments: &[String]) -> io::Result<i32> {
    let settings = ServiceSettings::from_arguments(arguments);
    let settings = settings.ok_or(io::ErrorKind::InvalidInput)?;
    processes::take_charge(Role::InSandbox)?;
    processes::catch_termination(Role::InSandbox);
    processes::forbid_core_dumps()?;

    let lifeline = (!settings.is_relayed).then(Lifeline::connect).transpose()?;
    let (log, _) = LogSender::await_release()?;
    let began = Instant::now();
    let step_has_ended = || {
        let deadline = DEADLINE.get().copied().unwrap_or(began + RELEASE_TIME);
        lifeline.as_ref().is_some_and(Lifeline::is_cut) || Instant::now() > deadline
    };

    let (output, mut input) = io::pipe()?;
    let (messages, to_send) = mpsc::sync_channel(WAITING_PIECES);
    let of_the_output = messages.clone();
    thread::Builder::new().spawn(move || read_output(output, &of_the_output))?;
    let sending = thread::Builder::new().spawn(move || send(log, to_send))?;

    let watched = start(&settings, &input)
        .and_then(|main| watch(&settings, main, step_has_ended, &input, &messages));
    let (report, status) = watched.unwrap_or_else(|error| {
        writeln!(input, "cordon: {error}").ok();
        (Report::NotStarted, EXIT_BROKEN)
    });
    processes::kill_and_reap_all(Role::InSandbox);

    // This closes the log's last writers, so the log ends and the report is sent.
    REPORT.get_or_init(|| report);
    drop((input, messages));

    // While `setup` runs, the daemon does not listen. It must still learn why the service ended.
    while !sending.is_finished() && !step_has_ended() {
        thread::sleep(TICK);
    }
    let gives_up = Instant::now() + GRACE;
    while !sending.is_finished() && Instant::now() < gives_up {
        thread::sleep(Duration::from_millis(1));
    }
    Ok(status)
}

/// Starts the service with its output in `log`, and returns the id of its process.
fn start(settings: &ServiceSettings, log: &PipeWriter) -> io::Result<u32> {
    seed::unpack().map_err(|error| io::Error::other(format!("cannot write {error}")))?;

    let [program, arguments @ ..] = &settings.command[..] else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let started = Command::new(program)
        .args(arguments)
        .current_dir(&settings.directory)
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log.try_clone()?)
        .process_group(0)
        .spawn();
    Ok(started.map_err(|error| cannot_start(program, &error))?.id())
}

/// Returns when the service has exited, or must be stopped.
fn watch(
    settings: &ServiceSettings,
    main: u32,
    step_has_ended: impl Fn() -> bool,
    mut log: &PipeWriter,
    messages: &SyncSender<Message>,
) -> io::Result<End> {
    let began = Instant::now();
    let mut gauge = Gauge::of_a_service(settings.disk_bytes, &settings.writable);
    let mut starting = Some(Readiness::new(settings, main)?);

    loop {
        // This is asked first. A service that died before its worker did is then sure to be reaped.
        let must_stop = step_has_ended();
        while let Some((pid, status)) = processes::reap_if_ended() {
            if pid == main && status != 0 && processes::ran_out_of_memory() {
                return Ok((Report::OutOfMemory, status));
            }
            if pid == main {
                return Ok((Report::Exited, status));
            }
            if let Some(readiness) = &mut starting {
                readiness.note_exit(pid, status);
            }
        }

        if must_stop {
            return Ok((Report::StepEnded, EXIT_TIMED_OUT));
        }
        if let Some(excess) = gauge.check() {
            return Ok((excess, 1));
        }

        if let Some(readiness) = &mut starting {
            let is_ready = readiness.is_ready();
            if is_ready.map_err(|error| cannot_start(&settings.ready[0], &error))? {
                if settings.is_relayed {
                    relay::serve_the_worker(readiness.ports())?;
                }
                messages.send(Message::Ready).map_err(io::Error::other)?;
                starting = None;
            } else if began.elapsed() > settings.ready_time {
                writeln!(log, "cordon: {}", readiness.explain())?;
                return Ok((Report::NeverReady, 1));
            }
        }
        thread::sleep(TICK);
    }
}

/// Makes the error for a program that cannot be started.
pub fn cannot_start(program: &str, error: &io::Error) -> io::Error {
    io::Error::other(format!("cannot start {program}: {error}"))
}

fn read_output(mut output: PipeReader, messages: &SyncSender<Message>) {
    let mut buffer = [0; PIECE_BYTES];
    loop {
        match output.read(&mut buffer) {
            Ok(length @ 1..) => {
                messages.send(Message::Output(buffer[..length].into())).ok();
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => return,
        }
    }
}

fn send(mut log: LogSender, messages: Receiver<Message>) {
    for message in messages {
        match message {
            Message::Output(bytes) => log.send(&bytes),
            Message::Ready => {
                log.end_with(Report::Ready);
                let time_of_the_worker = log.reconnect();
                DEADLINE.get_or_init(|| Instant::now() + time_of_the_worker + GRACE);
            }
        }
    }
    log.end_with(REPORT.get().copied().unwrap_or(Report::NotStarted));
}
