//! A runner for unit tests. It has real git and a real store, but no container and no forge.

use std::{fs, path::Path, process::Command, sync::Arc, time::Duration};

use bytes::Bytes;
use tempfile::TempDir;
use tokio::{sync::oneshot, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{Runner, Submission};
use crate::{
    config::Config,
    domain::{
        ids::{Digest, JobId, Step, StepId},
        job::{Job, State, held_write::HeldWrite},
    },
    sandbox::{RESULT_FILE, RunDirs, fake::FakeExecutor},
    state::layout::Layout,
    store::{Actor, Store},
};

/// How long a test waits for something before it fails.
pub const DEADLINE: Duration = Duration::from_secs(60);

/// A runner with two local repositories, `app` and `lib`, whose steps run on a fake executor.
pub struct Rig {
    pub runner: Arc<Runner>,
    pub executor: Arc<FakeExecutor>,
    _directory: TempDir,
}

/// A worker whose agent adds a file and reports success. Its other steps pass.
pub fn fixes(step: StepId, dirs: &RunDirs) -> Option<i32> {
    if step.step == Step::Agent {
        fs::write(dirs.workspace().join("fix"), "fixed\n").unwrap();
        fs::write(dirs.output().join(RESULT_FILE), r#"{"status": "success"}"#).unwrap();
    }
    Some(0)
}

/// A worker that runs until it is killed.
pub fn hangs(_: StepId, _: &RunDirs) -> Option<i32> {
    None
}

impl Rig {
    /// Makes the runner, with two slots, and polls once. `app_settings` is TOML for that
    /// repository.
    pub async fn new(app_settings: &str, worker: fn(StepId, &RunDirs) -> Option<i32>) -> Self {
        let directory = TempDir::new().unwrap();
        let root = directory.path();
        for name in ["app", "lib"] {
            create_repository(&root.join(name));
        }
        let image = "a".repeat(64);
        let text = format!(
            "state_dir = 'state'\nworkers = 2\nmin_free_disk = '1MiB'\n\
             [worker]\nharness = 'custom'\ncommand = ['agent']\n\
             [sandbox]\nengine = 'unix:///fake'\nimage = 'sha256:{image}'\n\
             [[repo]]\npath = 'app'\n{app_settings}\n\
             [[repo]]\npath = 'lib'\n"
        );
        let config = Config::parse(&root.join("config.toml"), &text).unwrap();

        let layout = Layout::claim(&config.state_dir).unwrap();
        let store = Store::open(&layout.database()).unwrap();
        let runner = Runner::new(config, layout, store).unwrap();
        let executor = Arc::new(FakeExecutor::new(worker));
        runner
            .shared
            .executors
            .substitute("/fake".into(), executor.clone());

        runner.intake.poll_all().await;
        Self {
            runner,
            executor,
            _directory: directory,
        }
    }

    /// Starts all of the runner's loops. They end with the test.
    pub fn working(self) -> Self {
        tokio::spawn(self.runner.clone().work(CancellationToken::new()));
        self
    }

    /// Queues a fix in the named repository.
    pub async fn submit(&self, repo: &str) -> JobId {
        let submission = Submission {
            repo: repo.into(),
            title: "Fix".into(),
            ..Submission::default()
        };
        self.runner
            .decisions
            .submit(Actor::Daemon, submission)
            .await
            .unwrap()
            .id
    }

    /// Returns a job as it is now.
    pub async fn job(&self, id: JobId) -> Job {
        self.runner.shared.store.job(id).await.unwrap()
    }

    /// Waits until a job is in `state`, and returns the job.
    pub async fn until(&self, id: JobId, state: State) -> Job {
        let mut changes = self.runner.shared.store.changes();
        loop {
            let job = self.job(id).await;
            if job.progress.state == state {
                return job;
            }
            let changed = timeout(DEADLINE, changes.changed()).await;
            assert!(
                changed.is_ok(),
                "job {id} is not {state}: {:?}",
                job.progress
            );
        }
    }

    /// Holds a write with the id `w` for a running job, and returns the gateway's end of the wait.
    pub async fn hold_a_write(&self, job: JobId) -> oneshot::Receiver<bool> {
        let request = HeldWrite {
            id: "w".into(),
            method: "POST".into(),
            url: "https://service.test/".into(),
            headers: Vec::new(),
            body: Digest::of(""),
        };
        let (answer, answered) = oneshot::channel();
        let held_writes = &self.runner.shared.held_writes;
        held_writes
            .hold(job, request, Bytes::new(), answer)
            .await
            .unwrap();
        answered
    }

    /// Returns the names of a job's audit events, oldest first.
    pub async fn events(&self, job: JobId) -> Vec<String> {
        let timeline = self.runner.shared.store.timeline(job).await.unwrap();
        timeline.into_iter().map(|entry| entry.event).collect()
    }
}

fn create_repository(directory: &Path) {
    fs::create_dir(directory).unwrap();
    let script = "git init -q -b main . && echo start >README && git add README && \
                  git -c user.name=t -c user.email=t@example.com commit -q -m start";
    let status = Command::new("sh")
        .args(["-c", script])
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .current_dir(directory)
        .status();
    assert!(status.unwrap().success());
}
