//! Starts the sandboxes of a step, and watches them until the worker's has ended.

use std::{
    fs, io,
    os::unix::net::UnixListener,
    path::Path,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use cordon_helper::{
    GATEWAY_SOCKET, LOG_SOCKET,
    link::{Link, Target, Verdict},
    microvm::{Plan, WORKER, disk},
    terminal::TERMINAL_SOCKET,
};

use super::{
    cgroups::Cgroup,
    confine, disks, docker,
    reaper::{Reaper, TICK},
};
use crate::{disk::room_in, lifeline, processes, streams::relay};

const DISK_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// A file system refuses writes a little before its last block is gone.
const FULL_BELOW_BYTES: u64 = 512 << 10;
/// How long the services may take to send the ends of their logs.
const SERVICE_END_TIME: Duration = Duration::from_secs(1);
/// The helper itself makes fewer connections than these.
const MOST_GATEWAY_CALLS: usize = 128;
const MOST_OTHER_CALLS: usize = 4;

/// A step in this guest.
pub struct Step {
    link: Arc<Link>,
    plan: Plan,
    reaper: Reaper,
    lifeline: UnixListener,
}

impl Step {
    /// Does all that needs no file of the workspace. The services then wait for the daemon.
    pub fn begin(link: Arc<Link>, plan: Plan) -> io::Result<Self> {
        // An engine refuses these too. They would let a worker reach much more of the kernel.
        if plan.docker.is_none() {
            fs::write("/proc/sys/user/max_user_namespaces", "0")?;
        }

        let step = Self {
            reaper: Reaper::start(link.clone())?,
            link,
            plan,
            lifeline: lifeline::hold()?,
        };
        for sandbox in 0..step.plan.sandboxes.len() {
            step.prepare(sandbox)?;
            if sandbox != WORKER {
                step.reaper.start_sandbox(sandbox)?;
            }
        }
        Ok(step)
    }

    fn prepare(&self, sandbox: usize) -> io::Result<()> {
        let plan = &self.plan.sandboxes[sandbox];
        disks::mount_read_only(&disk::image(sandbox))?;
        confine::make_memory_file_systems(sandbox, plan)?;

        let cgroup = Cgroup::of(sandbox);
        cgroup.create()?;
        cgroup.set("memory.max", plan.memory_bytes)?;
        cgroup.delegate()?;
        cgroup.of_its_processes().create()?;
        cgroup.of_its_processes().set("pids.max", plan.pids)?;

        let directory = confine::link_directory(sandbox);
        fs::create_dir_all(&directory)?;
        let mut sockets = vec![(LOG_SOCKET, Target::Log(sandbox as u8), MOST_OTHER_CALLS)];
        if sandbox == WORKER {
            sockets.push((GATEWAY_SOCKET, Target::Gateway, MOST_GATEWAY_CALLS));
            sockets.push((TERMINAL_SOCKET, Target::Terminal, MOST_OTHER_CALLS));
        }
        for (name, target, most_at_once) in sockets {
            relay(
                &self.link,
                &Path::new(&directory).join(name),
                target,
                most_at_once,
            )?;
        }
        Ok(())
    }

    /// Starts the worker's helper, which waits for its release. The volume must be filled.
    pub fn start_the_worker(&self) -> io::Result<()> {
        // The host has written these two disks since the guest began.
        let worker = &self.plan.sandboxes[WORKER];
        for name in [disk::CONTROL, disk::GIT] {
            if worker.mounts.iter().any(|it| it.source == disk::path(name)) {
                disks::mount_read_only(name)?;
            }
        }
        if let Some(docker) = &self.plan.docker {
            docker::start(docker, worker)?;
        }
        self.reaper.start_sandbox(WORKER)
    }

    /// Returns the verdict on the worker, once its helper has exited and its services have ended.
    pub fn supervise(self) -> Verdict {
        let mut full = None;
        let mut next_disk_check = Instant::now();
        let verdict = loop {
            if let Some(verdict) = self.reaper.verdict_on_the_worker() {
                break verdict;
            }
            if Instant::now() >= next_disk_check {
                full = full.or_else(|| self.full_disk());
                next_disk_check = Instant::now() + DISK_CHECK_INTERVAL;
            }
            // A write that failed may have cut a file short, so the work must not pass for done.
            if full.is_some() {
                self.kill_all_but_the_helper();
            }
            thread::sleep(TICK);
        };
        let verdict = full.or_else(|| self.full_disk()).unwrap_or(verdict);

        Cgroup::of(WORKER).kill();
        drop(self.lifeline);
        let gives_up = Instant::now() + SERVICE_END_TIME;
        while !self.reaper.is_idle() && Instant::now() < gives_up {
            thread::sleep(TICK);
        }
        verdict
    }

    fn full_disk(&self) -> Option<Verdict> {
        let of_docker = self.plan.docker.as_ref().map(|_| disk::DOCKER);
        of_docker
            .into_iter()
            .chain([disk::VOLUME])
            .find_map(|name| {
                let room = room_in(disk::path(name).as_ref());
                match room.files {
                    0 => Some(Verdict::OutOfFiles),
                    _ => (room.bytes < FULL_BELOW_BYTES).then_some(Verdict::OutOfDisk),
                }
            })
    }

    /// The helper is left to send the rest of the log.
    fn kill_all_but_the_helper(&self) {
        let cgroup = Cgroup::of(WORKER);
        cgroup.of_docker().kill();
        for process in cgroup.of_its_processes().processes() {
            if !self.reaper.is_the_helper(process) {
                processes::kill_one(process);
            }
        }
    }
}
