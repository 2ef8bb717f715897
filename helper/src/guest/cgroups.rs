//! Divides the guest's memory and processes among its sandboxes.
//!
//! The host limits the guest as a whole. These limits keep the init alive, so that it can name the
//! limit that a worker met.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::system;
use crate::processes;

const ROOT: &str = "/sys/fs/cgroup";
const CONTROLLERS: &str = "+cpu +cpuset +io +memory +pids";

/// One cgroup of version 2.
pub struct Cgroup(PathBuf);

/// Mounts the cgroups.
pub fn mount() -> io::Result<()> {
    system::mount("cgroup2", ROOT, "cgroup2", 0, "")?;
    Cgroup(ROOT.into()).delegate()
}

impl Cgroup {
    /// Names the cgroup of a sandbox, which has its limit on memory.
    pub fn of(sandbox: usize) -> Self {
        Self(Path::new(ROOT).join(sandbox.to_string()))
    }

    /// Names the part of this cgroup that has the sandbox's own processes.
    pub fn of_its_processes(&self) -> Self {
        self.child("own")
    }

    /// Names the part of this cgroup that has the Docker daemon and its containers.
    pub fn of_docker(&self) -> Self {
        self.child("docker")
    }

    /// Names a cgroup inside this one.
    pub fn child(&self, name: &str) -> Self {
        Self(self.0.join(name))
    }

    /// Makes the cgroup.
    pub fn create(&self) -> io::Result<()> {
        fs::create_dir(&self.0)
    }

    /// Sets one of the cgroup's files.
    pub fn set(&self, name: &str, value: impl ToString) -> io::Result<()> {
        fs::write(self.0.join(name), value.to_string())
    }

    /// Lets the cgroups inside this one have limits. This one must have no process.
    pub fn delegate(&self) -> io::Result<()> {
        self.set("cgroup.subtree_control", CONTROLLERS)
    }

    /// Moves the calling process into the cgroup.
    pub fn enter(&self) -> io::Result<()> {
        self.set("cgroup.procs", 0)
    }

    /// Kills every process in and below the cgroup, if the cgroup exists.
    pub fn kill(&self) {
        self.set("cgroup.kill", 1).ok();
    }

    /// Returns the ids of the processes that are directly in the cgroup.
    pub fn processes(&self) -> Vec<u32> {
        let list = fs::read_to_string(self.0.join("cgroup.procs")).unwrap_or_default();
        list.lines().flat_map(str::parse).collect()
    }

    /// Returns true if the kernel has killed a process in or below the cgroup for lack of memory.
    pub fn ran_out_of_memory(&self) -> bool {
        processes::has_killed_for_memory(&self.0)
    }
}
