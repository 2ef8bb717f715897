//! Restores a guest, joins its streams to the daemon's sockets, and holds its deadline.
//!
//! All that comes from the guest is hostile. The monitor goes on while the daemon is dead, so no
//! byte of the link is lost in a restart.

use std::{
    fs::{self, File},
    io::{self, BufReader, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
    thread,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use cordon_helper::{
    GATEWAY_SOCKET, LOG_SOCKET,
    link::{Event, Link, Stream, Target, Verdict},
    microvm::{
        BEGUN, FILES_SOCKET, REPORTS, SAVED_GUEST, SEED_BYTES, SERVICE_LINKS, STOP_FILE, TIME_FILE,
        WAITING, WORKER,
    },
    terminal::TERMINAL_SOCKET,
    wire::{ReadWire, invalid},
};

use super::qemu::Qemu;
use crate::log::RELEASE_TIME;

const TICK: Duration = Duration::from_millis(20);
/// How long after the deadline the guest is stopped. The helper in an honest guest has ended by
/// then, and the daemon has not yet given up.
const GRACE: Duration = Duration::from_secs(7);
/// How long a guest that is being stopped gets, to write its files to its disk.
const STOP_TIME: Duration = Duration::from_secs(2);
/// The verdict on a guest that was stopped on request. A container that is killed has this status.
const KILLED: Verdict = Verdict::Status(137);

/// Watches the guest to its end, writes the verdict as a report, and returns the status to exit
/// with.
pub fn watch(command: &[String]) -> io::Result<i32> {
    let mut command = command.to_vec();
    command.extend(["-incoming".into(), "fd:0".into()]);

    let mut qemu = Qemu::start(&command)?;
    let verdict = restore_and_watch(&mut qemu);
    qemu.kill();
    report(WORKER, verdict?)?;
    Ok(0)
}

fn restore_and_watch(qemu: &mut Qemu) -> io::Result<Verdict> {
    let mut input = qemu.process.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let mut saved = File::open(SAVED_GUEST)?;
    thread::Builder::new().spawn(move || io::copy(&mut saved, &mut input))?;

    let port = qemu.accept_the_port()?;
    let link = Link::new(port.try_clone()?);
    let (sender, ends) = mpsc::channel();
    let of_the_thread = link.clone();
    thread::Builder::new().spawn(move || sender.send(follow(&of_the_thread, port)))?;

    let verdict = match wait_for_the_end(&ends) {
        Ok(Ok(verdict)) => return Ok(verdict),
        Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidData => Verdict::Nonsense,
        Ok(Err(error)) => return blame(qemu, error),
        Err(verdict) => verdict,
    };

    // A hostile guest may have stopped reading, so the request must not hold this thread up.
    thread::Builder::new().spawn(move || link.send_stop())?;
    ends.recv_timeout(STOP_TIME).ok();
    Ok(verdict)
}

/// Returns how the link ended. An error is the verdict for which the guest must be stopped first.
fn wait_for_the_end(ends: &Receiver<io::Result<Verdict>>) -> Result<io::Result<Verdict>, Verdict> {
    let began = Instant::now();
    let mut deadline = None;
    loop {
        if let Ok(end) = ends.recv_timeout(TICK) {
            return Ok(end);
        }
        if Path::new(STOP_FILE).exists() {
            return Err(KILLED);
        }

        deadline = deadline.or_else(|| {
            let milliseconds = fs::read_to_string(TIME_FILE).ok()?.parse().ok()?;
            Some(Instant::now() + Duration::from_millis(milliseconds) + GRACE)
        });
        if Instant::now() > deadline.unwrap_or(began + RELEASE_TIME) {
            return Err(Verdict::TimedOut);
        }
    }
}

/// Says why the port has closed. QEMU exits with status 0 when a guest halts or its kernel panics.
fn blame(qemu: &mut Qemu, error: io::Error) -> io::Result<Verdict> {
    let gives_up = Instant::now() + STOP_TIME;
    while Instant::now() < gives_up {
        match qemu.process.try_wait()? {
            Some(status) if status.success() => return Ok(Verdict::Crashed),
            Some(_) => break,
            None => thread::sleep(TICK),
        }
    }
    Err(error)
}

/// Reads the link until the guest says how the worker ended.
fn follow(link: &Arc<Link>, port: UnixStream) -> io::Result<Verdict> {
    let mut port = BufReader::with_capacity(1 << 16, port);
    begin(&mut port)?;

    let mut ended = Vec::new();
    loop {
        match link.receive(&mut port)? {
            Event::Opened(stream, target) => {
                let socket = socket_of(target)?;
                thread::Builder::new().spawn(move || connect(stream, &socket))?;
            }
            Event::Ended(WORKER, verdict) => return Ok(verdict),
            Event::Ended(service, verdict) if !ended.contains(&service) => {
                link_directory(service)?;
                ended.push(service);
                report(service, verdict)?;
            }
            Event::Ended(..) | Event::Stop => return Err(invalid("a guest cannot say that")),
        }
    }
}

/// Gives a guest that was just restored the time, and a seed of its own.
fn begin(port: &mut BufReader<UnixStream>) -> io::Result<()> {
    port.array::<1>()?;

    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    let mut start = Vec::from((now.unwrap_or_default().as_nanos() as u64).to_be_bytes());
    let mut random = File::open("/dev/urandom")?.take(SEED_BYTES as u64);
    random.read_to_end(&mut start)?;
    port.get_mut().write_all(&start)?;

    loop {
        match port.array()? {
            [WAITING] => {}
            [BEGUN] => return Ok(()),
            _ => return Err(invalid("the guest does not begin")),
        }
    }
}

/// A guest names only a target, and never a path.
fn socket_of(target: Target) -> io::Result<PathBuf> {
    Ok(match target {
        Target::Files => FILES_SOCKET.into(),
        Target::Gateway => GATEWAY_SOCKET.into(),
        Target::Terminal => TERMINAL_SOCKET.into(),
        Target::Log(sandbox) => link_directory(sandbox.into())?.join(LOG_SOCKET),
    })
}

fn link_directory(sandbox: usize) -> io::Result<PathBuf> {
    let directory = match sandbox {
        WORKER => PathBuf::from("."),
        service => Path::new(SERVICE_LINKS).join(service.to_string()),
    };
    if !directory.exists() {
        return Err(invalid("the guest has no such sandbox"));
    }
    Ok(directory)
}

/// Joins the stream to a socket, as soon as a daemon listens there.
fn connect(stream: Stream, socket: &Path) -> io::Result<()> {
    let mut pause = Duration::from_millis(1);
    loop {
        if let Ok(daemon) = UnixStream::connect(socket) {
            return stream.join(&daemon, Shutdown::Write);
        }
        thread::sleep(pause);
        pause = TICK.min(pause + pause / 4);
    }
}

fn report(sandbox: usize, verdict: Verdict) -> io::Result<()> {
    let file = Path::new(REPORTS).join(Verdict::report_name(sandbox));
    fs::write(file, verdict.to_bytes())
}
