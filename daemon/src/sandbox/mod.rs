//! Where workers run.

mod environment;
mod helper;
mod host;
mod oci;

use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use async_trait::async_trait;
use futures_util::future::join_all;
pub use helper::{Attachment, Frame, wire};
pub use oci::Engine;
use tokio::net::UnixListener;

use crate::{
    domain::{
        ids::StepId,
        sandbox::{Backend, Confinement, StepSpec},
    },
    os::files::Owner,
};

const KILL_TIME: Duration = Duration::from_secs(15);
/// Where a container has the helper.
pub const HELPER_PATH: &str = "/.cordon/helper";
pub const PROMPT_FILE: &str = "worker-prompt.md";
pub const JOB_FILE: &str = "job.json";
pub const DIFF_FILE: &str = "change.diff";
pub const CA_FILE: &str = "ca.pem";
pub const RESULT_FILE: &str = "worker-result.json";

/// Every method may be called again with the same arguments. Every error is the infrastructure's.
#[async_trait]
pub trait Executor: Send + Sync {
    /// Whether a sandbox like this could start now.
    async fn check(&self, confinement: &Confinement) -> Result<()>;
    /// Who must own the worker's files, if not the daemon.
    fn owner(&self) -> Option<Owner>;
    /// Starts the sandbox. The worker waits for the first `attach`, so the inputs may still be filling.
    async fn start(&self, step: StepId, spec: &StepSpec, inputs: &Inputs) -> Result<()>;
    /// Streams the log from `cursor`. The first call releases the worker, for `time` at most.
    async fn attach(&self, step: StepId, cursor: u64, time: Duration) -> Result<Attachment>;
    /// Where the worker's connections to the gateway arrive.
    fn gateway(&self, step: StepId) -> io::Result<UnixListener>;
    /// Waits until every process of the step is dead.
    async fn collect(&self, step: StepId) -> Result<Exit>;
    /// Returns when every process of the step is dead.
    async fn kill(&self, step: StepId) -> Result<()>;
    /// Kills the step, and removes all that the executor made for it.
    async fn remove(&self, step: StepId) -> Result<()>;
    /// This installation's steps that have not been removed.
    async fn list(&self) -> Result<Vec<StepId>>;
}

/// What a worker is given. How each gets into the sandbox is the executor's business.
#[derive(Clone)]
pub struct Inputs {
    /// Writable, apart from its `.git`.
    pub workspace: PathBuf,
    /// Read-only.
    pub control: PathBuf,
    /// Writable.
    pub output: PathBuf,
    /// Opens the run's model route, and nothing else.
    pub model_token: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Exit {
    Status(i32),
    OutOfMemory,
    /// The sandbox is gone, and nobody saw how it ended.
    Vanished,
}

/// The executors in use: one for the host, and one for each engine.
pub struct Executors {
    site: Installation,
    by_engine: Mutex<HashMap<Option<PathBuf>, Arc<dyn Executor>>>,
}

/// What the executors of one installation share.
#[derive(Clone)]
struct Installation {
    installation: String,
    directory: PathBuf,
    helper: PathBuf,
}

impl Installation {
    fn step_dir(&self, executor: &str, step: StepId) -> PathBuf {
        self.directory.join(executor).join(step.to_string())
    }
}

impl Executors {
    pub fn new(directory: PathBuf, installation: String) -> io::Result<Self> {
        let helper = helper::install(&directory)?;
        let site = Installation {
            installation,
            directory,
            helper,
        };
        let host: Arc<dyn Executor> = Arc::new(host::Host::new(site.clone()));
        Ok(Self {
            site,
            by_engine: Mutex::new([(None, host)].into()),
        })
    }

    /// The helper of this version.
    pub fn helper(&self) -> &Path {
        &self.site.helper
    }

    pub fn of(&self, confinement: &Confinement) -> Arc<dyn Executor> {
        match confinement {
            Confinement::Host => self.at(None),
            Confinement::Isolated(sandbox) => match &sandbox.backend {
                Backend::Oci { socket, .. } => self.at(Some(socket.clone())),
            },
        }
    }

    /// Without an engine, the host's.
    pub fn at(&self, engine: Option<PathBuf>) -> Arc<dyn Executor> {
        let mut by_engine = self.by_engine.lock().expect("no holder panics");
        let executor = by_engine.entry(engine).or_insert_with_key(|socket| {
            Arc::new(oci::Oci::new(
                self.site.clone(),
                Engine::at(socket.clone().unwrap_or_default()),
            ))
        });
        executor.clone()
    }

    /// Kills every sandbox of this installation at once. Returns how many there were, and what failed.
    pub async fn kill_all(&self) -> (usize, Vec<String>) {
        let one = async |executor: Arc<dyn Executor>| {
            let steps: HashSet<_> = executor.list().await?.into_iter().collect();
            join_all(steps.iter().map(|step| executor.kill(*step)))
                .await
                .into_iter()
                .collect::<Result<()>>()?;
            anyhow::Ok(steps.len())
        };
        let (mut count, mut failures) = (0, Vec::new());
        for outcome in join_all(
            self.all()
                .into_iter()
                .map(|executor| tokio::time::timeout(KILL_TIME, one(executor))),
        )
        .await
        {
            match outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("the engine does not answer"))) {
                Ok(killed) => count += killed,
                Err(error) => failures.push(format!("workers may still run: {error:#}")),
            }
        }
        (count, failures)
    }

    /// The host's, and that of each engine that `of` was asked for.
    pub fn all(&self) -> Vec<Arc<dyn Executor>> {
        self.by_engine
            .lock()
            .expect("no holder panics")
            .values()
            .cloned()
            .collect()
    }
}
