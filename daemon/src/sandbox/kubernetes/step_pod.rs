//! The pod of one step, from the time that it runs: its files, its release and its end.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use cordon_helper::{
    EXIT_TIMED_OUT,
    pod::{PLAN_FILE, WorkerPlan},
    services::ServiceSettings,
};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::OnceCell,
    time::{sleep, timeout},
};

use super::{
    line::Line,
    manifest::{KEEPER, WORKER},
    pod::Pod,
    pod_state::{ContainerState, PodState},
    step_manifest::{CONTROL_COPY, GIT_COPY},
    unconfirmed::{Unconfirmed, Worker},
};
use crate::{
    domain::{ids::StepId, sandbox::ServiceName},
    os::files::{Owner, remove_any},
    sandbox::{
        ending::Exit,
        helper_socket::find_the_helper,
        link::{Io, Link, LogStream},
        transfer::{self, Channel, Upload, VolumeFiles},
        volume::{RunDirs, Unreadable},
    },
};

/// The file in a step's directory that has its [`Record`].
const RECORD: &str = "pod.json";
/// The file in a step's directory that has the digest of its helper's key.
const KEY: &str = "key";
/// The file in a step's directory that says that the pod is cut off, and has its files.
const READY: &str = "ready";
/// The file in a step's directory that says that its worker has been released.
const RELEASED: &str = "released";

/// A worker is not blamed for a failure that comes this soon after its pod was out of reach.
const AFTERMATH: Duration = Duration::from_secs(60);
/// How long a keeper may take to stop its worker. After that the pod is deleted, with its files.
const STOP_TIME: Duration = Duration::from_secs(10);
/// How long a keeper that is out of reach is waited for, to stop its worker.
const LONGEST_WAIT_TO_STOP: Duration = Duration::from_mins(15);
/// How long a line that is back gets to deliver what the keeper has held.
const CATCH_UP_TIME: Duration = Duration::from_secs(1);
/// A helper ends this long after its worker's deadline, with room for a clock that is off.
const DEADLINE_MARGIN: Duration = Duration::from_secs(60);
/// How long a pod that is being stopped may be out of reach, before its files are given up.
const LAST_CALL_TIME: Duration = Duration::from_secs(5);
/// How long the daemon waits for the cluster to say why it has stopped a pod.
const EXPLANATION_TIME: Duration = Duration::from_secs(1);

/// What a later daemon needs to adopt the pod.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub pod: String,
    /// The step's services, in the order of their containers.
    pub services: Vec<ServiceName>,
}

/// What only the daemon that started the pod knows. It holds the model's token.
pub struct Briefing {
    pub user: Owner,
    pub plan: WorkerPlan,
    pub services: Vec<ServiceSettings>,
}

/// A step's pod, whose keeper has the helper.
pub struct StepPod {
    pub step: StepId,
    pub pod: Arc<Pod>,
    pub line: Line,
    pub record: Record,
    /// It is `None` for a pod that was adopted.
    pub briefing: Option<Briefing>,
    /// The directory on the host for the executor's own files about the step.
    pub directory: PathBuf,
    pub unconfirmed: Arc<Unconfirmed>,
    /// When this daemon released the worker, or adopted it.
    pub connected_at: OnceLock<Instant>,
    /// How the worker ended, or why the step was lost.
    pub outcome: OnceCell<Result<Exit, String>>,
}

impl Record {
    /// Reads the record in a step's directory, if it has one.
    pub fn load(directory: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(directory.join(RECORD)).ok()?).ok()
    }

    /// Starts a step's directory, for a helper that has yet to bring its key.
    pub fn save(&self, directory: &Path) -> Result<()> {
        fs::create_dir_all(directory)?;
        fs::write(directory.join(KEY), "")?;
        Ok(fs::write(
            directory.join(RECORD),
            serde_json::to_vec(self)?,
        )?)
    }
}

impl StepPod {
    /// Sends the pod the files in `dirs`, and the worker's plan.
    pub async fn upload(&self, dirs: &RunDirs, files: VolumeFiles) -> Result<()> {
        let briefing = self.briefing()?;
        let mut plan = Vec::new();
        briefing.plan.write_to(&mut plan)?;
        let upload = Upload {
            root: dirs.root.clone(),
            known_file: files.known(),
            owner: briefing.user,
            has_scratch_git: files.tenant()?.has_scratch_git,
        };

        let send = move |mut channel: Channel| {
            let _lock = files.lock()?;
            // Each pod starts with nothing.
            remove_any(&upload.known_file)?;
            upload.copy(&mut channel, "control".as_ref(), CONTROL_COPY.as_ref())?;
            if !upload.has_scratch_git {
                let shadow = Path::new(transfer::WORKSPACE).join(".git");
                upload.copy(&mut channel, &shadow, GIT_COPY.as_ref())?;
            }
            upload.add(&mut channel, PLAN_FILE, &plan)?;
            upload.run(channel)
        };
        self.pod.unless_lost(self.line.transfer(send)).await
    }

    /// Returns what the pod was started with.
    pub fn briefing(&self) -> Result<&Briefing> {
        let briefing = self.briefing.as_ref();
        briefing.ok_or_else(|| anyhow!("the daemon was restarted while the pod got ready"))
    }

    /// Records that the pod is cut off and has its files. Only then can its worker be released.
    pub fn set_ready(&self) -> Result<()> {
        Ok(fs::write(self.directory.join(READY), "")?)
    }

    /// Returns true if that has been recorded.
    pub fn is_ready(&self) -> bool {
        self.directory.join(READY).exists()
    }

    /// Returns true if the job's code may have started.
    pub fn is_released(&self) -> bool {
        self.directory.join(RELEASED).exists()
    }

    /// Returns the link to the worker's helper, whose first greeting releases the worker.
    pub fn connect(self: Arc<Self>, cursor: u64, time: Duration) -> Result<Link> {
        ensure!(self.is_ready(), "nothing shows that the pod is cut off");
        self.connected_at.get_or_init(Instant::now);
        if !self.is_released() {
            self.note_the_release(time)?;
        }

        let callers = self.line.log.as_they_come();
        let key_file = self.directory.join(KEY);
        let log = async move {
            let helper = find_the_helper(callers, &key_file).await?;
            LogStream::greet(Box::new(helper), cursor, time).await
        };
        let gateway = self.line.gateway.as_they_come();
        let until_lost = async move {
            match self.outcome().await {
                Ok(_) => std::future::pending().await,
                Err(loss) => anyhow!(loss.clone()),
            }
        };
        Ok(Link {
            log: log.boxed(),
            gateway: gateway.map_ok(|it| Box::new(it) as Box<dyn Io>).boxed(),
            backend: until_lost.boxed(),
        })
    }

    /// Waits until the worker is dead, or the step is lost. Every caller gets the same answer.
    pub async fn outcome(&self) -> &Result<Exit, String> {
        let decide = || async {
            let exit = tokio::select! {
                biased;
                loss = self.until_lost() => return Err(format!("{loss:#}")),
                // The node is slower, but its word on a failure also tells of a service that died.
                () = self.line.until(|news| (news.status? == 0).then_some(())) => Exit::Status(0),
                exit = self.pod.until(|state| exit_of(state, WORKER)) => exit,
            };

            // The node can be heard of sooner than the keeper, which still has the end of the log.
            tokio::select! {
                biased;
                () = self.until_the_line_is_back() => {}
                loss = self.until_lost() => return Err(format!("{loss:#}")),
            }

            if exit == Exit::Status(0) {
                return Ok(exit);
            }
            if self.line.news.borrow().is_stopping {
                return Err(format!("{:#}", self.until_lost().await));
            }
            if self.is_excused(exit) {
                return Err("the step failed after its pod had been out of reach".into());
            }
            Ok(exit)
        };
        self.outcome.get_or_init(decide).await
    }

    /// Returns the error that says why the step cannot go on, once that is so.
    pub async fn until_lost(&self) -> anyhow::Error {
        let by_the_keeper = async {
            let cause = self.line.until(|news| match news {
                _ if news.is_stopping => Some("its node is stopping it"),
                _ => news.is_closed.then_some("its link has ended"),
            });
            self.pod.lost(cause.await)
        };
        let loss = tokio::select! {
            biased;
            loss = self.pod.until_lost() => return loss,
            loss = by_the_keeper => loss,
        };
        let explained = timeout(EXPLANATION_TIME, self.pod.until_lost());
        explained.await.unwrap_or(loss)
    }

    /// Has the keeper stop the worker, which keeps the files. Returns false if that has failed.
    pub async fn stop(&self) -> bool {
        self.line.ask_to_stop();
        let began = Instant::now();
        loop {
            let could_hear = self.line.session.is_connected();
            let confirming = self.unconfirmed.until_confirmed(&self.pod.name);
            if timeout(STOP_TIME, confirming).await.is_ok() {
                return true;
            }

            // The work is paid for, so an API server that is away is waited for.
            let has_heard = could_hear && self.line.session.is_connected();
            let is_lost =
                self.pod.state.borrow().loss.is_some() || self.line.news.borrow().is_closed;
            if has_heard || is_lost || began.elapsed() > LONGEST_WAIT_TO_STOP {
                return false;
            }
        }
    }

    /// Returns what holds the step up.
    pub fn hindrance(&self) -> Option<String> {
        // The line of a pod that has given up its files is of no more use.
        if self.line.session.is_connected() || self.pod.is_deleted() {
            return None;
        }
        self.pod.hindrance()
    }

    /// Runs a download. A pod that is being evicted can still give its files, for a while.
    pub async fn download(
        &self,
        work: impl FnOnce(Channel) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let out_of_reach = async {
            self.until_lost().await;
            sleep(LAST_CALL_TIME).await;
            while self.line.session.is_connected() {
                sleep(LAST_CALL_TIME).await;
            }
            self.line.close();
            std::future::pending().await
        };
        let downloaded = tokio::select! {
            downloaded = self.line.transfer(work) => downloaded,
            never = out_of_reach => never,
        };

        // A transfer that breaks off looks like the fault of the files, which it seldom is here.
        if downloaded.is_ok() || !self.line.news.borrow().is_closed {
            return downloaded;
        }
        let loss = self.until_lost().await;
        if exit_of(&self.pod.state.borrow(), KEEPER) == Some(Exit::OutOfMemory) {
            return Err(Unreadable("there are too many to list".into()).into());
        }
        Err(loss.context("cannot fetch the step's files"))
    }

    /// Returns at once if the line is up. Otherwise it also gives the line time to catch up.
    async fn until_the_line_is_back(&self) {
        let mut was_down = !self.line.session.is_connected();
        while was_down {
            was_down = !self.line.session.is_connected();
            sleep(CATCH_UP_TIME).await;
        }
    }

    /// A worker that is out of reach has no model, and stands still once its log is full.
    fn is_excused(&self, exit: Exit) -> bool {
        let Some(outage_ended_at) = self.line.session.end_of_the_last_outage() else {
            return false;
        };
        let was_running = self
            .connected_at
            .get()
            .is_some_and(|time| *time < outage_ended_at);
        let may_be_the_cause = match exit {
            Exit::Status(EXIT_TIMED_OUT) => true,
            Exit::Status(_) => outage_ended_at.elapsed() < AFTERMATH,
            Exit::OutOfMemory | Exit::Vanished | Exit::Ended(_) => false,
        };
        was_running && may_be_the_cause
    }

    fn note_the_release(&self, time: Duration) -> Result<()> {
        let worker = Worker {
            step: self.step.to_string(),
            node: self.pod.state.borrow().node.clone().unwrap_or_default(),
            ends_by: Timestamp::now() + time + DEADLINE_MARGIN,
        };
        self.unconfirmed.add(&self.pod.name, worker)?;
        if self.pod.state.borrow().worker_is_dead() {
            self.unconfirmed.confirm(&self.pod.name);
        }
        Ok(fs::write(self.directory.join(RELEASED), "")?)
    }
}

/// Returns how a container exited, once its node has said so.
pub fn exit_of(state: &PodState, container: &str) -> Option<Exit> {
    match *state.containers.get(container)? {
        ContainerState::Ended {
            status: 1..,
            is_out_of_memory: true,
            ..
        } => Some(Exit::OutOfMemory),
        ContainerState::Ended { status, .. } => Some(Exit::Status(status)),
        ContainerState::Waiting { .. } | ContainerState::Running => None,
    }
}
