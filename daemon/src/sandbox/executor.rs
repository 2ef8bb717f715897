//! What every way to run a step must be able to do.

use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;

use super::{
    ending::Exit,
    link::Link,
    terminal::{Keyboard, Screen},
    volume::Volume,
};
use crate::{
    domain::{
        ids::{RunId, StepId},
        sandbox::{Confinement, ServiceName, StepSpec},
    },
    os::files::Owner,
};

/// Runs steps on one backend.
///
/// A step goes through the methods in the order in which they stand here. Every method may be
/// called again with the same arguments, and may be cancelled. Every error is the infrastructure's
/// fault, and never the worker's.
#[async_trait]
pub trait Executor: Send + Sync {
    /// Returns the facts about this executor that its callers must adapt to.
    fn capabilities(&self) -> Capabilities;

    /// Returns an error if a step with this confinement could not start now.
    async fn check(&self, confinement: &Confinement) -> Result<()>;

    /// Makes an empty volume, and the directories on the host that the daemon fills for it.
    async fn create_volume(&self, volume: &Volume) -> Result<()>;

    /// Starts the step's sandbox. The worker waits for `connect`, so the volume may still be empty.
    ///
    /// The step's services get their sandboxes too, and each waits for `connect_to_service`.
    ///
    /// The worker gets `model_token`, which opens the step's model route and nothing else.
    async fn start(
        &self,
        step: StepId,
        spec: &StepSpec,
        volume: &Volume,
        model_token: Option<&str>,
    ) -> Result<()>;

    /// Waits until the step's sandbox runs, where `start` only asks for it. That can take minutes.
    async fn until_started(&self, _step: StepId) -> Result<()> {
        Ok(())
    }

    /// Makes the volume hold what its directories on the host hold.
    ///
    /// An executor that mounts those directories has nothing to do.
    async fn upload(&self, volume: &Volume) -> Result<()>;

    /// Returns the link to one of a step's services. Its log continues from `cursor`.
    ///
    /// Opening the log for the first time starts the service, and that log ends when the service
    /// is ready. Opening it again tells the service that the worker may run for `time`.
    ///
    /// An executor that cannot run services keeps this default, and the config refuses them.
    async fn connect_to_service(
        &self,
        _step: StepId,
        service: &ServiceName,
        _cursor: u64,
        _time: Duration,
    ) -> Result<Link> {
        bail!("this executor cannot run the service {service}")
    }

    /// Waits until a service is dead, and says how its sandbox exited.
    async fn wait_for_service(&self, _step: StepId, _service: &ServiceName) -> Result<Exit> {
        Ok(Exit::Vanished)
    }

    /// Returns the link to a step that has been started. Its log continues from `cursor`.
    ///
    /// Opening the log for the first time releases the worker, which may then run for `time`.
    async fn connect(&self, step: StepId, cursor: u64, time: Duration) -> Result<Link>;

    /// Returns the two directions of a step that is a shell, once that step has been released.
    async fn open_terminal(&self, _step: StepId) -> Result<(Screen, Keyboard)> {
        bail!("this executor cannot open a shell")
    }

    /// Waits until every process of the worker is dead, and says how the sandbox exited.
    async fn wait(&self, step: StepId) -> Result<(Exit, Dead)>;

    /// Kills the step and its services, and returns when all their processes are dead.
    async fn kill(&self, step: StepId) -> Result<Dead>;

    /// Kills the step as `stop-all` does, after which nobody asks for its files.
    async fn kill_for_good(&self, step: StepId) -> Result<Dead> {
        self.kill(step).await
    }

    /// Makes the volume's directories on the host hold what the step left in the volume.
    ///
    /// An executor that mounts those directories has nothing to do. This is the only method whose
    /// error can be the worker's fault, and that error is [`Unreadable`](super::volume::Unreadable).
    async fn download(&self, volume: &Volume, dead: Dead) -> Result<()>;

    /// Removes all that the executor made for a step or a volume. A step is killed first.
    ///
    /// A volume's directories on the host stay, since they may be in quarantine.
    async fn remove(&self, resource: Resource) -> Result<()>;

    /// Returns what this installation has on the backend, each thing once.
    async fn list(&self) -> Result<Vec<Resource>>;

    /// Removes what the executor runs on the backend for all its steps together.
    async fn remove_shared(&self, _which: SharedResources) -> Result<()> {
        Ok(())
    }

    /// Returns what holds a step of the run up, in the backend's own words. It may pass by itself.
    fn hindrance(&self, _run: RunId) -> Option<String> {
        None
    }
}

/// The error for a step that its backend could not start, before any of the step's code had run.
///
/// No worker can provoke this, so it does not count as a lost run.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct HeldUp(pub String);

impl HeldUp {
    /// Makes the error from its `cause`.
    pub fn by(cause: anyhow::Error) -> anyhow::Error {
        Self(format!("{cause:#}")).into()
    }
}

/// Which of the things that steps share are to be removed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SharedResources {
    /// Those that no step has needed for a while.
    Idle,
    All,
}

/// The ways in which executors differ for their callers.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// The user who must own the worker's files on the host, if that is not the daemon's user.
    pub file_owner: Option<Owner>,
    /// A later daemon can adopt a running step, and learn how it ends.
    pub adopts_steps: bool,
    /// A running step works in the volume's directories on the host. Otherwise the host sees its
    /// files only after `download`, and only one step at a time can be started on a volume.
    pub shares_the_disk: bool,
}

/// Something that an executor made, and must remove in the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    Step(StepId),
    /// A volume is named after the last step that works in it.
    Volume(StepId),
}

impl Resource {
    /// Returns the step that the resource is named after.
    pub fn step(self) -> StepId {
        match self {
            Self::Step(step) | Self::Volume(step) => step,
        }
    }
}

/// Proof that no process with access to a step's volume runs. Only an executor can make this.
///
/// The host may read a workspace only then, since a live worker could swap a file for a link.
#[derive(Debug)]
pub struct Dead(pub(super) ());
