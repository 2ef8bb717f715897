//! Runs the worker with the daemon's own rights. This guards against accidents only.
//!
//! The helper inherits a lock on the file that holds its process id. So a later daemon can tell
//! whether the helper still runs, and never signals another process that has the same id.

use std::{
    collections::HashMap,
    env,
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::PathBuf,
    process::Stdio,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::{Context, Result};
use async_trait::async_trait;
use cordon_helper::{EXIT_BROKEN, Role};
use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process},
};
use tokio::{
    process::{Child, Command},
    time::{sleep, timeout},
};

use super::{
    ending::Exit,
    environment::{Surroundings, worker_environment},
    executor::{Capabilities, Dead, Executor, Resource},
    helper_socket::HelperSockets,
    installation::Installation,
    link::Link,
    volume::Volume,
};
use crate::{
    domain::{
        ids::StepId,
        sandbox::{Confinement, StepSpec},
    },
    os::files::{blocking, names_in, remove_tree},
};

const NAME: &str = "host";
const KILL_TIME: Duration = Duration::from_secs(10);

/// A `Child` remembers its exit status, so any number of callers can wait for it in turn.
type SharedChild = Arc<tokio::sync::Mutex<Child>>;

/// The executor that runs steps as plain processes of the host.
pub struct Host {
    installation: Installation,
    /// The helpers that this daemon started, until their steps are removed.
    children: Mutex<HashMap<StepId, SharedChild>>,
}

impl Host {
    /// Makes the executor. It also finds the steps that earlier daemons left.
    pub fn new(installation: Installation) -> Self {
        Self {
            installation,
            children: Mutex::default(),
        }
    }

    fn children(&self) -> MutexGuard<'_, HashMap<StepId, SharedChild>> {
        self.children.lock().expect("no holder panics")
    }

    fn directory(&self, step: StepId) -> PathBuf {
        self.installation.step_dir(NAME, step)
    }

    fn sockets(&self, step: StepId) -> HelperSockets {
        HelperSockets {
            directory: self.directory(step),
            key_file: self.directory(step).join("key"),
        }
    }

    /// Returns the helper's process id, while the helper runs.
    fn running_helper(&self, step: StepId) -> io::Result<Option<Pid>> {
        let file = match File::open(self.directory(step).join("pid")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        match file.try_lock_shared() {
            Ok(()) => Ok(None),
            Err(TryLockError::WouldBlock) => {
                let pid = io::read_to_string(file)?.parse().ok();
                Ok(pid.and_then(Pid::from_raw))
            }
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Asks the helper to kill the worker, again and again, until the helper is gone.
    async fn terminate(&self, step: StepId) -> io::Result<()> {
        while let Some(pid) = self.running_helper(step)? {
            // The worker may have stopped the helper, which must wake to see the request.
            for signal in [Signal::TERM, Signal::CONT] {
                match kill_process(pid, signal) {
                    Ok(()) | Err(Errno::SRCH) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }
}

#[async_trait]
impl Executor for Host {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            file_owner: None,
            // Only the parent of a process learns its exit status.
            adopts_steps: false,
            shares_the_disk: true,
        }
    }

    async fn check(&self, _: &Confinement) -> Result<()> {
        Ok(())
    }

    async fn create_volume(&self, volume: &Volume) -> Result<()> {
        Ok(volume.dirs.create(None).await?)
    }

    async fn start(
        &self,
        step: StepId,
        spec: &StepSpec,
        volume: &Volume,
        model_token: Option<&str>,
    ) -> Result<()> {
        if self.running_helper(step)?.is_some() {
            return Ok(());
        }

        let directory = self.directory(step);
        let home = directory.join("home");
        let temporary = directory.join("tmp");
        fs::create_dir_all(&home)?;
        fs::create_dir_all(&temporary)?;
        self.sockets(step).expect_a_new_key()?;

        let programs = env::var_os("PATH");
        let user = env::var("USER").ok();
        let surroundings = Surroundings {
            control: &volume.dirs.control(),
            output: &volume.dirs.output(),
            home: &home,
            programs: &programs.as_deref().unwrap_or_default().to_string_lossy(),
            user: user.as_deref(),
            image_environment: &[],
        };
        let mut pid_file = File::create(directory.join("pid"))?;
        pid_file.lock()?;
        let child = Command::new(&self.installation.helper)
            .arg(Role::OnHost.argument())
            .arg(volume.dirs.workspace())
            .args(&spec.command)
            .env_clear()
            .envs(programs.iter().map(|path| ("PATH", path)))
            .envs(worker_environment(
                spec,
                &volume.dirs,
                &surroundings,
                model_token,
            ))
            .env("TMPDIR", temporary)
            .current_dir(directory)
            .stdin(pid_file.try_clone()?)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context(
                "cannot start the helper. The state directory must be on a file system that \
                 allows execution",
            )?;

        write!(pid_file, "{}", child.id().unwrap_or_default())?;
        self.children().insert(step, Arc::new(child.into()));
        Ok(())
    }

    async fn upload(&self, _: &Volume) -> Result<()> {
        Ok(())
    }

    async fn connect(&self, step: StepId, cursor: u64, time: Duration) -> Result<Link> {
        Ok(self.sockets(step).link(cursor, time))
    }

    async fn wait(&self, step: StepId) -> Result<(Exit, Dead)> {
        let child = self.children().get(&step).cloned();
        let Some(child) = child else {
            // An earlier daemon started the step, so its exit status is lost.
            return Ok((Exit::Vanished, self.kill(step).await?));
        };

        let status = child.lock().await.wait().await?;
        Ok((Exit::Status(status.code().unwrap_or(EXIT_BROKEN)), Dead(())))
    }

    async fn kill(&self, step: StepId) -> Result<Dead> {
        let terminated = timeout(KILL_TIME, self.terminate(step)).await;
        terminated.context("the worker's processes do not die")??;
        Ok(Dead(()))
    }

    async fn download(&self, _: &Volume, _: Dead) -> Result<()> {
        Ok(())
    }

    async fn remove(&self, resource: Resource) -> Result<()> {
        let step = match resource {
            Resource::Step(step) => step,
            // The volume is nothing but its directories.
            Resource::Volume(_) => return Ok(()),
        };
        self.kill(step).await?;
        self.children().remove(&step);

        let directory = self.directory(step);
        Ok(blocking(move || remove_tree(&directory)).await?)
    }

    async fn list(&self) -> Result<Vec<Resource>> {
        let steps = names_in(&self.installation.executor_dir(NAME))?;
        Ok(steps.into_iter().map(Resource::Step).collect())
    }
}

#[cfg(test)]
mod tests;
