//! An executor for unit tests. Its workers are closures, so it needs no container.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use cordon_helper::Report;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::{io::AsyncWriteExt, sync::watch};

use super::{
    ending::Exit,
    executor::{Capabilities, Dead, Executor, Resource},
    link::{Link, LogStream},
    volume::{RunDirs, Volume},
};
use crate::domain::{
    ids::StepId,
    sandbox::{Confinement, StepSpec},
};

/// Works on a step's directories, and returns an exit status. With `None` it runs until killed.
type Worker = Box<dyn Fn(StepId, &RunDirs) -> Option<i32> + Send + Sync>;

/// Runs each step by calling a closure, and records what it was asked.
pub struct FakeExecutor {
    worker: Worker,
    steps: Mutex<HashMap<StepId, Arc<FakeStep>>>,
    calls: Mutex<Vec<String>>,
    is_down: Mutex<bool>,
}

struct FakeStep {
    dirs: RunDirs,
    status: watch::Sender<Option<i32>>,
    helper: Mutex<Option<tokio::io::DuplexStream>>,
}

impl FakeExecutor {
    /// Makes an executor whose every step is played by `worker`.
    pub fn new(worker: impl Fn(StepId, &RunDirs) -> Option<i32> + Send + Sync + 'static) -> Self {
        Self {
            worker: Box::new(worker),
            steps: Mutex::default(),
            calls: Mutex::default(),
            is_down: Mutex::default(),
        }
    }

    /// Returns each call about a step or a volume so far, such as `start 1-1-agent`.
    pub fn calls(&self) -> Vec<String> {
        self.calls.lock().unwrap().clone()
    }

    /// Makes `check` fail, or work again.
    pub fn set_down(&self, is_down: bool) {
        *self.is_down.lock().unwrap() = is_down;
    }

    fn note(&self, method: &str, step: StepId) {
        self.calls.lock().unwrap().push(format!("{method} {step}"));
    }

    fn step(&self, step: StepId) -> Option<Arc<FakeStep>> {
        self.steps.lock().unwrap().get(&step).cloned()
    }
}

#[async_trait]
impl Executor for FakeExecutor {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            file_owner: None,
            adopts_steps: true,
            shares_the_disk: true,
        }
    }

    async fn check(&self, _: &Confinement) -> Result<()> {
        ensure!(!*self.is_down.lock().unwrap(), "the engine is down");
        Ok(())
    }

    async fn create_volume(&self, volume: &Volume) -> Result<()> {
        self.note("create_volume", volume.id);
        Ok(volume.dirs.create(None).await?)
    }

    async fn start(
        &self,
        step: StepId,
        _: &StepSpec,
        volume: &Volume,
        _: Option<&str>,
    ) -> Result<()> {
        self.note("start", step);
        let started = FakeStep {
            dirs: volume.dirs.clone(),
            status: watch::Sender::new(None),
            helper: Mutex::default(),
        };
        self.steps.lock().unwrap().insert(step, Arc::new(started));
        Ok(())
    }

    async fn upload(&self, volume: &Volume) -> Result<()> {
        self.note("upload", volume.id);
        Ok(())
    }

    async fn connect(&self, step: StepId, cursor: u64, time: Duration) -> Result<Link> {
        self.note("connect", step);
        let started = self.step(step).expect("the step was started");
        let (daemon, mut helper) = tokio::io::duplex(1024);
        helper.write_u64(cursor).await?;

        if let Some(status) = (self.worker)(step, &started.dirs) {
            helper
                .write_all(&[0, 0, 0, 0, Report::Exited as u8])
                .await?;
            started.status.send_replace(Some(status));
        }
        *started.helper.lock().unwrap() = Some(helper);

        Ok(Link {
            log: LogStream::greet(Box::new(daemon), cursor, time).boxed(),
            gateway: stream::pending().boxed(),
            backend: std::future::pending().boxed(),
        })
    }

    async fn wait(&self, step: StepId) -> Result<(Exit, Dead)> {
        let Some(started) = self.step(step) else {
            return Ok((Exit::Vanished, Dead(())));
        };
        let mut status = started.status.subscribe();
        let status = status.wait_for(Option::is_some).await?.unwrap_or_default();
        Ok((Exit::Status(status), Dead(())))
    }

    async fn kill(&self, step: StepId) -> Result<Dead> {
        self.note("kill", step);
        if let Some(started) = self.step(step) {
            started
                .status
                .send_modify(|status| *status = status.or(Some(137)));
        }
        Ok(Dead(()))
    }

    async fn download(&self, volume: &Volume, _: Dead) -> Result<()> {
        self.note("download", volume.id);
        Ok(())
    }

    async fn remove(&self, resource: Resource) -> Result<()> {
        match resource {
            Resource::Step(step) => {
                self.steps.lock().unwrap().remove(&step);
            }
            Resource::Volume(id) => self.note("remove_volume", id),
        }
        Ok(())
    }

    async fn list(&self) -> Result<Vec<Resource>> {
        let steps = self.steps.lock().unwrap();
        Ok(steps.keys().copied().map(Resource::Step).collect())
    }
}
