//! What the daemon and the helpers in a Kubernetes pod agree on.
//!
//! A step's pod has the worker's container, one for each service, and the **keeper**. The keeper
//! runs none of the job's code, and outlives the worker. It holds the pod's end of the
//! [link](crate::link), and it takes the files in and gives them out.
//!
//! 1. The daemon writes the helper's program into the pod, with the image's shell.
//! 2. The keeper's container becomes the helper with [`KEEP`], and the worker's with [`WORK`]. That
//!    one calls the keeper. This connection is its **tether**, and no later call is taken.
//! 3. The daemon runs the helper with [`ATTACH`] beside the keeper, which joins the two. It sends a
//!    `u64` that names its [session](crate::link::Session). A new name ends the earlier session.
//! 4. The daemon [transfers](crate::transfer) the files and a [`WorkerPlan`]. The keeper passes the
//!    plan down the tether. The worker's helper then goes on as in any container.
//! 5. Once the worker is dead, its helper sends the exit status up the tether. The keeper passes
//!    that on, and the daemon fetches the files. A tether that is cut stops the worker.
//!
//! A pod outlives an upgrade of the daemon, so steps 3 and 5 must work with earlier helpers.

mod survey;

use std::io::{self, Read, Write};

pub use survey::{Place, Survey};

use crate::wire::{ReadWire, WriteWire, list, put_texts, text};

/// The first argument that makes the helper a keeper.
pub const KEEP: &str = "--keep";
/// The first argument that makes the helper wait for a [`WorkerPlan`], and carry it out.
pub const WORK: &str = "--work";
/// The first argument that makes the helper join its input and its output to the keeper.
pub const ATTACH: &str = "--attach";
/// The first argument that makes the helper listen on [`BEACON_PORT`].
pub const BEACON: &str = "--beacon";
/// The first argument that makes the helper try beacons. Milliseconds and addresses follow.
///
/// It prints a line for each address: the microseconds that a connection took, or [`UNREACHED`].
pub const REACH: &str = "--reach";
/// The first argument that makes the helper wait to be stopped.
pub const IDLE: &str = "--idle";
/// The first argument that makes the helper write a [`Survey`]. More paths to look at follow.
pub const SURVEY: &str = "--survey";
/// The first argument that makes the helper copy each directory that follows into [`SEEDS`].
pub const SEED: &str = "--seed";
/// The first argument that makes the helper wait until its container's service is ready.
///
/// The service's [settings](crate::services::ServiceSettings) follow. It prints the byte of a
/// [`Report`](crate::Report), and then any text for the service's log.
pub const READY: &str = "--ready";

/// The port at which a beacon listens.
pub const BEACON_PORT: u16 = 8788;
/// What [`REACH`] prints for an address that gave no connection.
pub const UNREACHED: &str = "unreached";

/// The directory in which the keeper has the step's files.
pub const FILES: &str = "/.pod";
/// The name of the worker's plan in that directory.
pub const PLAN_FILE: &str = "plan";
/// The directory that gets the copies of a service's directories. Each is named by its number.
pub const SEEDS: &str = "/.seeds";

/// How many bytes of files may be on their way. The API server may be far from the daemon.
pub const WINDOW_FOR_FILES: usize = 1 << 20;

/// All that the worker's helper is told. None of it is in the pod's spec, which the cluster stores.
#[derive(Clone, Debug)]
pub struct WorkerPlan {
    /// The limit on processes and threads.
    pub pids: u32,
    /// The arguments that the helper would have in a container.
    pub arguments: Vec<String>,
    /// Each variable as `NAME=value`. A later one replaces an earlier one of the same name.
    pub environment: Vec<String>,
}

impl WorkerPlan {
    /// Writes the plan.
    pub fn write_to(&self, stream: &mut impl Write) -> io::Result<()> {
        stream.put_number(self.pids)?;
        put_texts(stream, &self.arguments)?;
        put_texts(stream, &self.environment)
    }

    /// Reads what [`Self::write_to`] wrote.
    pub fn read_from(stream: &mut impl Read) -> io::Result<Self> {
        Ok(Self {
            pids: stream.number()?,
            arguments: list(stream, text)?,
            environment: list(stream, text)?,
        })
    }
}
