//! Runs the worker with the daemon's own rights. This guards against accidents only.
//!
//! The helper inherits a lock on the file that holds its process id. So a later daemon can tell
//! whether it still runs, and never signals a process that merely has the same id.

use std::{
    collections::HashMap,
    env,
    fs::{
        File, TryLockError, {self},
    },
    io::{
        Write, {self},
    },
    process::Stdio,
    sync::Mutex,
    time::Duration,
};

use anyhow::{Context, Result};
use async_trait::async_trait;
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    net::UnixListener,
    process::{Child, Command},
};

use super::{
    Attachment, Executor, Exit, Inputs, Installation, environment::worker_environment,
    helper::listen, wire,
};
use crate::{
    domain::{
        ids::StepId,
        sandbox::{Confinement, StepSpec},
    },
    os::files::{Owner, blocking, names_in, remove_tree},
};

const NAME: &str = "host";
const KILL_TIME: Duration = Duration::from_secs(10);

pub struct Host {
    site: Installation,
    children: Mutex<HashMap<StepId, Child>>,
}

impl Host {
    pub fn new(site: Installation) -> Self {
        Self {
            site,
            children: Mutex::default(),
        }
    }

    fn take_child(&self, step: StepId) -> Option<Child> {
        self.children
            .lock()
            .expect("no holder panics")
            .remove(&step)
    }

    /// The helper's process id, while it runs.
    fn running(&self, step: StepId) -> io::Result<Option<Pid>> {
        let file = match File::open(self.site.step_dir(NAME, step).join("pid")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        match file.try_lock_shared() {
            Ok(()) => Ok(None),
            Err(TryLockError::WouldBlock) => Ok(io::read_to_string(file)?
                .parse()
                .ok()
                .and_then(Pid::from_raw)),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

#[async_trait]
impl Executor for Host {
    async fn check(&self, _: &Confinement) -> Result<()> {
        Ok(())
    }

    fn owner(&self) -> Option<Owner> {
        None
    }

    async fn start(&self, step: StepId, spec: &StepSpec, inputs: &Inputs) -> Result<()> {
        if self.running(step)?.is_some() {
            return Ok(());
        }
        let directory = self.site.step_dir(NAME, step);
        let (home, temporary) = (directory.join("home"), directory.join("tmp"));
        [&home, &temporary]
            .into_iter()
            .try_for_each(fs::create_dir_all)?;
        let mut pid_file = File::create(directory.join("pid"))?;
        pid_file.lock()?;
        let child = Command::new(&self.site.helper)
            .arg(&inputs.workspace)
            .args(&spec.command)
            .env_clear()
            .envs(worker_environment(spec, inputs, &inputs.control, &inputs.output, &home))
            .envs(env::var_os("PATH").map(|path| ("PATH", path)))
            .env("TMPDIR", temporary)
            .current_dir(directory)
            .stdin(pid_file.try_clone()?)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context(
                "cannot start the helper. The state directory must be on a file system that allows execution",
            )?;
        write!(pid_file, "{}", child.id().unwrap_or_default())?;
        self.children
            .lock()
            .expect("no holder panics")
            .insert(step, child);
        Ok(())
    }

    async fn attach(&self, step: StepId, cursor: u64, time: Duration) -> Result<Attachment> {
        Ok(Attachment::accept(&self.site.step_dir(NAME, step), cursor, time).await?)
    }

    fn gateway(&self, step: StepId) -> io::Result<UnixListener> {
        listen(&self.site.step_dir(NAME, step), wire::GATEWAY_SOCKET)
    }

    async fn collect(&self, step: StepId) -> Result<Exit> {
        let Some(mut child) = self.take_child(step) else {
            // Only a parent learns a process's status.
            self.kill(step).await?;
            return Ok(Exit::Vanished);
        };
        Ok(Exit::Status(
            child.wait().await?.code().unwrap_or(wire::EXIT_BROKEN),
        ))
    }

    async fn kill(&self, step: StepId) -> Result<()> {
        let killing = async {
            while let Some(pid) = self.running(step)? {
                for signal in [Signal::TERM, Signal::CONT] {
                    match kill_process(pid, signal) {
                        Ok(()) | Err(rustix::io::Errno::SRCH) => {}
                        Err(error) => return Err(error.into()),
                    }
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            Ok(())
        };
        tokio::time::timeout(KILL_TIME, killing)
            .await
            .context("the worker's processes do not die")?
    }

    async fn remove(&self, step: StepId) -> Result<()> {
        self.kill(step).await?;
        self.take_child(step);
        let directory = self.site.step_dir(NAME, step);
        Ok(blocking(move || remove_tree(&directory)).await?)
    }

    async fn list(&self) -> Result<Vec<StepId>> {
        Ok(names_in(&self.site.directory.join(NAME))?)
    }
}
