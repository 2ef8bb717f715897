//! The course of a guest's life, whatever the guest is for.

use std::{
    fs::File,
    io::{self, BufReader},
    process,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use cordon_helper::{
    EXIT_BROKEN, Role,
    link::{Event, Link, Verdict},
    microvm::{Plan, Purpose, STAGE, WORKER, disk},
};

use super::{boot, confine::read_plan, disks, step::Step, system};
use crate::processes;
use crate::streams::Transfer;

const BROKEN: Verdict = Verdict::Status(EXIT_BROKEN as u8);
/// How long the last bytes of the streams may take to reach the daemon.
const DRAIN_TIME: Duration = Duration::from_millis(500);

/// Runs the guest. It returns only if the guest has no link, and the kernel then stops.
pub fn run() -> io::Result<i32> {
    // What follows would wreck any machine but a guest of its own.
    if process::id() != 1 {
        return Err(io::ErrorKind::InvalidInput.into());
    }

    let port = boot::boot()?;
    let link = Link::new(port.try_clone()?);
    let of_the_thread = link.clone();
    thread::Builder::new().spawn(move || listen(&of_the_thread, port))?;

    let verdict = match follow_the_plan(&link) {
        Ok(verdict) => verdict,
        Err(error) if error.kind() == io::ErrorKind::StorageFull => Verdict::OutOfDisk,
        Err(_) => BROKEN,
    };
    let gives_up = Instant::now() + DRAIN_TIME;
    while !link.is_idle() && Instant::now() < gives_up {
        thread::sleep(Duration::from_millis(1));
    }
    end(&link, verdict)?;

    // The monitor now kills QEMU.
    loop {
        thread::park();
    }
}

fn listen(link: &Arc<Link>, port: File) -> io::Result<()> {
    let mut port = BufReader::with_capacity(1 << 16, port);
    while !matches!(link.receive(&mut port)?, Event::Stop) {}
    end(link, BROKEN)
}

/// Kills all that runs, and saves the volume. Only then does the monitor hear of the end.
fn end(link: &Link, verdict: Verdict) -> io::Result<()> {
    processes::kill_all(Role::InSandbox);
    let verdict = match system::sync(&disk::path(disk::VOLUME)) {
        // The host's disk may be full, and the work must not pass for whole.
        Err(_) if verdict == Verdict::Status(0) => BROKEN,
        Ok(()) | Err(_) => verdict,
    };
    link.send_verdict(WORKER, verdict)
}

fn follow_the_plan(link: &Arc<Link>) -> io::Result<Verdict> {
    let transfer = Transfer::open(link)?;
    let planned = transfer
        .serve(STAGE)
        .and_then(|()| get_ready(link, read_plan()?));
    let step = transfer.answer(planned)?;

    let volume = disk::path(disk::VOLUME);
    let transfer = Transfer::open(link)?;
    // A guest that dies early must leave all these files on its disk, or they would pass for
    // deleted.
    let served = transfer.serve(&volume).and_then(|()| system::sync(&volume));
    let Some(step) = step else {
        transfer.answer(served)?;
        return Ok(Verdict::Status(0));
    };

    transfer.answer(served.and_then(|()| step.start_the_worker()))?;
    Ok(step.supervise())
}

/// Mounts the volume, and begins the step if there is one.
fn get_ready(link: &Arc<Link>, plan: Plan) -> io::Result<Option<Step>> {
    boot::find_disks()?;
    match plan.purpose {
        Purpose::Read => disks::mount_read_only(disk::VOLUME).map(|()| None),
        Purpose::Fill => disks::mount_writable(disk::VOLUME).map(|()| None),
        Purpose::Step => {
            disks::mount_writable(disk::VOLUME)?;
            Step::begin(link.clone(), plan).map(Some)
        }
    }
}
