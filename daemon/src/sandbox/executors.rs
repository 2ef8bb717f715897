//! Chooses the executor for a confinement.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use futures_util::future::join_all;
use tokio::time::timeout;

use super::{
    executor::{Executor, Resource, SharedResources},
    host::Host,
    installation::Installation,
    kubernetes::Kubernetes,
    microvm::Guests,
    oci::Oci,
};
use crate::domain::{
    ids::RunId,
    sandbox::{Backend, Confinement, Namespace},
};

/// How long `kill_all` waits for one executor.
const KILL_TIME: Duration = Duration::from_secs(15);

/// The executors that one daemon uses. Each is made when it is first asked for.
pub struct Executors {
    installation: Installation,
    by_place: Mutex<HashMap<Place, Arc<dyn Executor>>>,
}

/// What tells one executor from another.
#[derive(PartialEq, Eq, Hash)]
enum Place {
    Host,
    Engine(PathBuf),
    /// The microVMs that are confined by the engine at this socket.
    Guests(PathBuf),
    Cluster(Namespace),
}

/// What `kill_all` did.
#[derive(Default)]
pub struct KillReport {
    /// The number of steps that were found, and are now dead.
    pub killed: usize,
    /// A message for each executor that may still have a running worker.
    pub failures: Vec<String>,
}

impl Executors {
    /// Installs the helper in `directory`, where the executors also keep their own files.
    ///
    /// Whatever the executors make is labelled with `installation_id`.
    pub fn new(directory: PathBuf, installation_id: String) -> io::Result<Self> {
        let executors = Self {
            installation: Installation::new(directory, installation_id)?,
            by_place: Mutex::default(),
        };
        // An earlier config may have left steps on the host, so the sweep always looks there.
        executors.at(Place::Host);
        Ok(executors)
    }

    /// Returns the path of this version's helper. Other files beside it are earlier helpers.
    pub fn helper(&self) -> &Path {
        &self.installation.helper
    }

    /// Returns the executor for steps with this confinement. From now on `all` includes it.
    pub fn of(&self, confinement: &Confinement) -> Arc<dyn Executor> {
        match confinement {
            Confinement::Host => self.at(Place::Host),
            Confinement::Isolated(sandbox) => self.of_backend(&sandbox.backend),
        }
    }

    /// Makes `all` include each executor that could have steps on the engine at `socket`.
    pub fn of_engine(&self, socket: &Path) {
        self.at(Place::Engine(socket.into()));
        self.at(Place::Guests(socket.into()));
    }

    fn of_backend(&self, backend: &Backend) -> Arc<dyn Executor> {
        match backend {
            Backend::Oci { socket, .. } => self.at(Place::Engine(socket.clone())),
            Backend::MicroVm(microvm) => self.at(Place::Guests(microvm.socket.clone())),
            Backend::Kubernetes(cluster) => self.at(Place::Cluster(cluster.namespace.clone())),
        }
    }

    /// Returns the host's executor, and each executor that has been asked for.
    pub fn all(&self) -> Vec<Arc<dyn Executor>> {
        let by_place = self.by_place.lock().expect("no holder panics");
        by_place.values().cloned().collect()
    }

    /// Kills every step of this installation, on all executors at once.
    pub async fn kill_all(&self) -> KillReport {
        let kill_in_time = async |executor: Arc<dyn Executor>| {
            let killed = timeout(KILL_TIME, kill_steps(&*executor)).await.ok();
            killed.context("the engine does not answer")?
        };

        let mut report = KillReport::default();
        for outcome in join_all(self.all().into_iter().map(kill_in_time)).await {
            match outcome {
                Ok(killed) => report.killed += killed,
                Err(error) => report
                    .failures
                    .push(format!("workers may still run: {error:#}")),
            }
        }
        report
    }

    /// Returns what holds a step of the run up, on any executor.
    pub fn hindrance(&self, run: RunId) -> Option<String> {
        self.all().iter().find_map(|it| it.hindrance(run))
    }

    /// Removes what the executors run for all their steps together. A later daemon makes its own.
    pub async fn remove_shared(&self) -> Result<()> {
        let executors = self.all();
        let removals = executors.iter();
        let removals = removals.map(|it| it.remove_shared(SharedResources::All));
        join_all(removals).await.into_iter().collect()
    }

    /// Kills the steps that no later daemon could adopt.
    pub async fn kill_unadoptable(&self) -> Result<()> {
        for executor in self.all() {
            if !executor.capabilities().adopts_steps {
                kill_steps(&*executor).await?;
            }
        }
        Ok(())
    }

    fn at(&self, place: Place) -> Arc<dyn Executor> {
        let installation = || self.installation.clone();
        let mut by_place = self.by_place.lock().expect("no holder panics");
        let executor = by_place
            .entry(place)
            .or_insert_with_key(|place| match place {
                Place::Host => Arc::new(Host::new(installation())),
                Place::Engine(socket) => Arc::new(Oci::new(installation(), socket.clone())),
                Place::Guests(socket) => Arc::new(Guests::new(installation(), socket.clone())),
                Place::Cluster(namespace) => Arc::new(Kubernetes::new(&installation(), namespace)),
            });
        executor.clone()
    }

    /// Makes `executor` run the steps of the engine at `socket`.
    #[cfg(test)]
    pub fn substitute(&self, socket: PathBuf, executor: Arc<dyn Executor>) {
        let mut by_place = self.by_place.lock().unwrap();
        by_place.insert(Place::Engine(socket), executor);
    }
}

/// Kills all steps of one executor at once, and returns their number.
async fn kill_steps(executor: &dyn Executor) -> Result<usize> {
    let mut kills = Vec::new();
    for resource in executor.list().await? {
        match resource {
            Resource::Step(step) => kills.push(executor.kill_for_good(step)),
            Resource::Volume(_) => {}
        }
    }

    // One failure must not cut the other kills short.
    let removing = executor.remove_shared(SharedResources::All);
    let (killed, removed) = tokio::join!(join_all(kills), removing);
    let dead: Vec<_> = killed.into_iter().collect::<Result<_>>()?;
    removed.map(|()| dead.len())
}
