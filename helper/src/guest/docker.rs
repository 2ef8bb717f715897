//! Starts the guest's Docker daemon, and loads its images.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    thread,
    time::Duration,
};

use cordon_helper::{
    microvm::{DockerPlan, SandboxPlan, WORKER, disk},
    wire::copy_exactly,
};

use super::{
    cgroups::Cgroup,
    confine::{self, DOCKER_LOG, DOCKER_RUN},
    disks,
};

const PAUSE: Duration = Duration::from_millis(50);
/// How many of the daemon's last lines go into a message.
const QUOTED_LINES: usize = 3;

/// Returns when Docker answers and has its images. The host gives up if that takes too long.
pub fn start(plan: &DockerPlan, worker: &SandboxPlan) -> io::Result<()> {
    disks::mount_writable(disk::DOCKER)?;
    fs::create_dir(DOCKER_RUN)?;
    let cgroup = Cgroup::of(WORKER).of_docker();
    cgroup.create()?;
    cgroup.set("pids.max", worker.pids)?;

    let daemon = confine::start_docker().map_err(|error| {
        io::Error::other(format!(
            "{error}. With docker = true, the image must have Docker's daemon, as Debian's package \
             docker.io does"
        ))
    })?;
    while ask("GET /_ping", 0, io::empty()).is_err() {
        if !cgroup.child("daemon").processes().contains(&daemon) {
            return Err(io::Error::other(format!(
                "dockerd has ended: {}",
                last_output()
            )));
        }
        thread::sleep(PAUSE);
    }

    if plan.archive_bytes > 0 {
        let archive = File::open(disks::device(disk::DOCKER_IMAGES)?)?;
        ask("POST /images/load?quiet=1", plan.archive_bytes, archive)
            .map_err(|error| io::Error::other(format!("cannot load `docker_images`: {error}")))?;
    }
    Ok(())
}

/// Makes one request of Docker's API, and fails with the reply if that reports an error.
fn ask(request: &str, length: u64, body: impl Read) -> io::Result<()> {
    let mut socket = UnixStream::connect(format!("{DOCKER_RUN}/docker.sock"))?;
    write!(
        socket,
        "{request} HTTP/1.0\r\nContent-Length: {length}\r\n\r\n"
    )?;
    // Docker may stop reading early. Its reply then says why.
    let sent = copy_exactly(body, &mut socket, length);

    let reply = io::read_to_string(socket)?;
    let (head, body) = reply.split_once("\r\n\r\n").unwrap_or_default();
    if head.split(' ').nth(1) != Some("200") || body.contains("\"errorDetail\"") {
        return Err(io::Error::other(body.trim().to_owned()));
    }
    sent
}

fn last_output() -> String {
    let log = fs::read_to_string(DOCKER_LOG).unwrap_or_default();
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(QUOTED_LINES)..].join(" | ")
}
