//! What the daemon and the helpers agree on about a step's services.
//!
//! A service's helper speaks the same protocol as a worker's, in two parts. The first greeting
//! starts the service, and that connection ends with the report `Ready`. The helper then calls
//! again. The second greeting comes when the worker is released, and sets the service's deadline.
//!
//! A service usually shares the worker's loopback. Where the runtime cannot share it, each
//! connection is relayed through the daemon:
//!
//! 1. The service's helper dials [`SERVICE_SOCKET`], and sends a `u16` count and so many ports.
//! 2. The daemon writes all ports to the worker's [`PORTS_FILE`], before it releases the worker.
//! 3. The worker's helper listens on those ports. For each connection it dials its own
//!    [`SERVICE_SOCKET`], and sends the port.
//! 4. The daemon passes the port on to the service's helper, and joins the two streams. That helper
//!    connects to the port, and dials again for the next connection.

use std::time::Duration;

/// The first argument that makes the helper run a service.
pub const SERVICE: &str = "--service";

/// The name of the socket for relayed connections, in a helper's working directory.
pub const SERVICE_SOCKET: &str = "service.sock";

/// The name of the file with the relayed ports, one on each line, in the worker's helper's working
/// directory.
pub const PORTS_FILE: &str = "ports";

/// The file in a service's sandbox that has what its writable directories start with.
///
/// It is a row of [records](crate::transfer::FileRecord), each followed by its content.
pub const SEED_FILE: &str = "/.cordon/seed";

/// How a helper is to run a service.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServiceSettings {
    /// The service's program and its arguments.
    pub command: Vec<String>,
    /// The directory that the service starts in.
    pub directory: String,
    /// The command that succeeds once the service is ready. Without it, the ports decide.
    pub ready: Vec<String>,
    /// How long the service may take to become ready.
    pub ready_time: Duration,
    /// The TCP ports that the image exposes.
    pub ports: Vec<u16>,
    /// The directories that the service can write.
    pub writable: Vec<String>,
    /// How much those directories may hold together.
    pub disk_bytes: u64,
    /// The service has a loopback of its own, so connections come through the daemon.
    pub is_relayed: bool,
}

impl ServiceSettings {
    /// Returns the arguments that follow [`SERVICE`]. Each is a name, `=` and a value.
    pub fn to_arguments(&self) -> Vec<String> {
        let mut arguments = vec![
            format!("directory={}", self.directory),
            format!("ready-time={}", self.ready_time.as_millis()),
            format!("disk={}", self.disk_bytes),
            format!("relayed={}", self.is_relayed),
        ];
        arguments.extend(self.ports.iter().map(|port| format!("port={port}")));
        arguments.extend(self.writable.iter().map(|path| format!("writable={path}")));
        arguments.extend(self.ready.iter().map(|word| format!("ready={word}")));
        arguments.extend(self.command.iter().map(|word| format!("command={word}")));
        arguments
    }

    /// Reads what [`Self::to_arguments`] wrote.
    pub fn from_arguments(arguments: &[String]) -> Option<Self> {
        let mut settings = Self::default();
        for argument in arguments {
            match argument.split_once('=')? {
                ("directory", path) => settings.directory = path.into(),
                ("ready-time", time) => {
                    settings.ready_time = Duration::from_millis(time.parse().ok()?);
                }
                ("disk", bytes) => settings.disk_bytes = bytes.parse().ok()?,
                ("relayed", flag) => settings.is_relayed = flag.parse().ok()?,
                ("port", port) => settings.ports.push(port.parse().ok()?),
                ("writable", path) => settings.writable.push(path.into()),
                ("ready", word) => settings.ready.push(word.into()),
                ("command", word) => settings.command.push(word.into()),
                _ => return None,
            }
        }
        Some(settings)
    }
}
