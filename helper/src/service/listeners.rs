//! Finds the sockets on which a service listens, without connecting to any of them.
//!
//! The kernel's tables also list the sockets of the worker and of other services. Only a socket
//! that a process of this sandbox has open is the service's own.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
};

use crate::processes;

/// A process that has detached itself is a child of this one.
pub const FIRST_PROCESS: u32 = 1;

const TCP_TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];
const TCP_LISTENS: &str = "0A";
const UNIX_TABLE: &str = "/proc/net/unix";
const UNIX_LISTENS: &str = "00010000";
/// 127.0.0.1 and ::1, as those tables write them.
const LOOPBACK: [&str; 2] = ["0100007F", "00000000000000000000000001000000"];

/// What a service listens on at one moment.
#[derive(Default)]
pub struct Listeners {
    /// The TCP ports.
    pub ports: BTreeSet<u16>,
    has_a_unix_socket: bool,
    /// How the server looks that is least likely to be a temporary one.
    pub server: Option<Server>,
}

/// Who listens on a port, and where. A later variant is more likely to be the real server.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Server {
    /// A process that has detached itself keeps to the loopback address. The first server of
    /// MongoDB's image is like that.
    Detached,
    /// A child keeps to the loopback address. It may be about to detach itself.
    Child,
    /// The port is open on every address, or belongs to the service's first process.
    Real,
}

impl Listeners {
    /// Looks at the service whose first process is `main`.
    pub fn of(main: u32) -> Self {
        let mut owners = socket_owners();
        let detached: Vec<_> = processes::children_of(FIRST_PROCESS)
            .map(|child| child as u32)
            .filter(|child| *child != main)
            .collect();

        let mut listeners = Self::default();
        for row in rows(UNIX_TABLE) {
            if let [_, _, _, flags, _, _, inode, ..] = &row[..]
                && owners.remove(inode).is_some()
            {
                listeners.has_a_unix_socket |= flags == UNIX_LISTENS;
            }
        }
        // To write a TCP table, the kernel walks the connections of the whole machine.
        if owners.is_empty() {
            return listeners;
        }

        for row in TCP_TABLES.into_iter().flat_map(rows) {
            if let [_, local, _, state, _, _, _, _, _, inode, ..] = &row[..]
                && state == TCP_LISTENS
                && let Some(owners) = owners.get(inode)
                && let Some((address, port)) = local.split_once(':')
                && let Ok(port) = u16::from_str_radix(port, 16)
            {
                let server = if owners.contains(&main) || !LOOPBACK.contains(&address) {
                    Server::Real
                } else if owners.iter().any(|owner| detached.contains(owner)) {
                    Server::Detached
                } else {
                    Server::Child
                };
                listeners.server = listeners.server.max(Some(server));
                listeners.ports.insert(port);
            }
        }

        listeners
    }

    /// Returns true if no other sandbox could connect. The first server of PostgreSQL's and
    /// MySQL's images is like that.
    pub fn are_only_unix_sockets(&self) -> bool {
        self.has_a_unix_socket && self.ports.is_empty()
    }
}

/// Returns the processes that have each socket open, by the socket's inode.
fn socket_owners() -> HashMap<String, Vec<u32>> {
    let mut owners: HashMap<String, Vec<u32>> = HashMap::new();
    for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let pid = process.file_name().to_string_lossy().parse::<u32>().ok();
        let Some(pid) = pid.filter(|pid| *pid != std::process::id()) else {
            continue;
        };

        let descriptors = fs::read_dir(process.path().join("fd"));
        for descriptor in descriptors.into_iter().flatten().flatten() {
            let target = fs::read_link(descriptor.path()).unwrap_or_default();
            if let Some(inode) = target.to_string_lossy().strip_prefix("socket:[") {
                let inode = inode.trim_end_matches(']').to_owned();
                owners.entry(inode).or_default().push(pid);
            }
        }
    }
    owners
}

fn rows(table: &str) -> Vec<Vec<String>> {
    let table = fs::read(table).unwrap_or_default();
    let cells = |line: &str| line.split_whitespace().map(String::from).collect();
    String::from_utf8_lossy(&table).lines().map(cells).collect()
}
