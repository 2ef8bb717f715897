//! The keeper, which holds a pod's end of the link, and outlives both the worker and the daemon.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    net::Shutdown,
    os::{
        fd::AsFd,
        unix::net::{UnixListener, UnixStream},
    },
    path::Path,
    process,
    sync::{Arc, Mutex, OnceLock},
    thread,
    time::Duration,
};

use cordon_helper::{
    GATEWAY_SOCKET, LOG_SOCKET,
    link::{Event, Link, Session, Target, Verdict},
    lock::lock,
    microvm::WORKER,
    pod::{FILES, PLAN_FILE, WINDOW_FOR_FILES},
    terminal::TERMINAL_SOCKET,
    wire::ReadWire,
};

use super::worker::TETHER_SOCKET;
use crate::{
    processes, relay, sockets,
    streams::{Transfer, relay_from},
};

/// No other container has the directory of this socket, so only the daemon can call.
const DAEMON_SOCKET: &str = "/.pod/keeper.sock";
const TICK: Duration = Duration::from_millis(100);
/// The sockets at which the worker's helper calls, each with how many calls are carried at once.
const RELAYS: [(&str, Target, usize); 3] = [
    (LOG_SOCKET, Target::Log(WORKER as u8), 4),
    (GATEWAY_SOCKET, Target::Gateway, 128),
    (TERMINAL_SOCKET, Target::Terminal, 1),
];

/// The link to the latest daemon that has called.
static LINE: Mutex<Option<Line>> = Mutex::new(None);
static TETHER: OnceLock<UnixStream> = OnceLock::new();
/// The worker's plan, once all its files are here.
static PLAN: OnceLock<Vec<u8>> = OnceLock::new();
/// The worker's exit status, once all its processes are dead.
static STATUS: OnceLock<u8> = OnceLock::new();

#[derive(Clone)]
struct Line {
    name: u64,
    session: Arc<Session>,
    link: Arc<Link>,
}

/// Runs the keeper until the cluster ends it.
pub fn keep() -> io::Result<i32> {
    processes::stop_on_termination();
    for (name, target, most_at_once) in RELAYS {
        let listener = sockets::listen_as_the_keeper(name)?;
        relay_from(listener, link_that_works, target, most_at_once)?;
    }
    let tether = sockets::listen_as_the_keeper(TETHER_SOCKET)?;
    thread::Builder::new().spawn(move || hold_the_tether(tether))?;

    let daemons = UnixListener::bind(DAEMON_SOCKET)?;
    thread::Builder::new().spawn(move || {
        for daemon in daemons.incoming().flatten() {
            thread::Builder::new().spawn(move || answer(daemon)).ok();
        }
    })?;

    while !processes::told_to_stop() {
        thread::sleep(TICK);
    }
    if PLAN.get().is_none() {
        return Ok(0);
    }

    // The pod is being deleted or evicted. The daemon can fetch the work until the grace is over.
    cut_the_tether();
    tell_the_news();
    loop {
        thread::park();
    }
}

/// Joins this process's input and output to the keeper, until either has ended.
pub fn attach() -> io::Result<i32> {
    let keeper = relay::dial(DAEMON_SOCKET);
    // The standard output would hold back whatever does not end a line.
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);

    let mut to_the_keeper = keeper.try_clone()?;
    thread::Builder::new().spawn(move || {
        pass_on(&mut io::stdin(), &mut to_the_keeper).ok();
        process::exit(0);
    })?;
    pass_on(&mut &keeper, &mut output)?;
    Ok(0)
}

/// With `dyn`, this only reads and writes. It could otherwise use `splice`, and hold a pipe up.
fn pass_on(from: &mut dyn Read, to: &mut dyn Write) -> io::Result<u64> {
    io::copy(from, to)
}

fn hold_the_tether(listener: UnixListener) -> io::Result<()> {
    // The worker does not exist before its helper has the plan, so this caller is that helper.
    let (tether, _) = listener.accept()?;
    drop(listener);
    let mut tether = TETHER.get_or_init(|| tether);
    tether.write_all(PLAN.wait())?;

    let [status] = tether.array()?;
    STATUS.get_or_init(|| status);
    tell_the_news();
    Ok(())
}

fn cut_the_tether() {
    if let Some(tether) = TETHER.get() {
        tether.shutdown(Shutdown::Write).ok();
    }
}

/// Tells the latest daemon what has happened so far. It may have heard some of that already.
fn tell_the_news() {
    let Some(Line { link, .. }) = lock(&LINE).clone() else {
        return;
    };
    if processes::told_to_stop() {
        link.send_stop().ok();
    }
    if let Some(status) = STATUS.get() {
        link.send_verdict(WORKER, Verdict::Status(*status)).ok();
    }
}

/// While the daemon is away, a new connection waits. It would not outlast that daemon's restart.
fn link_that_works() -> Arc<Link> {
    loop {
        match lock(&LINE).as_ref() {
            Some(line) if line.session.is_connected() => return line.link.clone(),
            Some(_) | None => {}
        }
        thread::sleep(TICK / 5);
    }
}

fn answer(mut daemon: UnixStream) -> io::Result<()> {
    let name = u64::from_be_bytes(daemon.array()?);
    let mut latest = lock(&LINE);
    if let Some(earlier) = latest.take_if(|line| line.name != name) {
        earlier.session.close();
    }
    let line = match latest.clone() {
        Some(line) => line,
        None => latest.insert(open_a_line(name)?).clone(),
    };
    drop(latest);
    line.session.carry_on(daemon)
}

fn open_a_line(name: u64) -> io::Result<Line> {
    let session = Arc::<Session>::default();
    let link = Link::with_window_for_files(session.port(), WINDOW_FOR_FILES);

    let mut port = session.port();
    let listening = link.clone();
    thread::Builder::new().spawn(move || {
        while let Ok(Event::Stop) = listening.receive(&mut port) {
            cut_the_tether();
        }
        listening.close();
    })?;

    let serving = link.clone();
    thread::Builder::new().spawn(move || {
        tell_the_news();
        while let Ok(transfer) = Transfer::open(&serving) {
            let served = transfer.serve(FILES).and_then(|()| take_the_plan());
            transfer.answer(served).ok();
        }
    })?;
    Ok(Line {
        name,
        session,
        link,
    })
}

fn take_the_plan() -> io::Result<()> {
    let plan = fs::read(Path::new(FILES).join(PLAN_FILE))?;
    PLAN.get_or_init(|| plan);
    Ok(())
}
