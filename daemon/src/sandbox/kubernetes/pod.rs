//! One pod of Cordon's: creates it, waits on it, runs programs in it, and deletes it.

use std::{
    future::pending,
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use cordon_helper::lock::lock;
use k8s_openapi::api::core::v1 as core;
use kube::api::{DeleteParams, PostParams};
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    api_server::{ApiServer, Refusal, ask, quote},
    inspection::loosened,
    manifest::delivery_command,
    pod_state::PodState,
};
use crate::sandbox::installation::HELPER;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A pod that is not running after this long is worth a word, even if the cluster has none.
const USUAL_START_TIME: Duration = Duration::from_secs(30);
/// How long one of Cordon's own programs may take, apart from any time that it is told to wait.
pub const PROGRAM_TIME: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 4 << 20;
const NOT_FOUND: u16 = 404;
/// After these, the same request cannot succeed: it is malformed, or it is invalid.
const HOPELESS: [u16; 2] = [400, 422];

/// A pod that exists, that is about to, or that did.
pub struct Pod {
    pub name: String,
    pub server: Arc<ApiServer>,
    pub state: watch::Sender<PodState>,
    /// When the API server was first known to have the pod.
    pub stored_at: OnceLock<Instant>,
    /// Why the latest request about the pod failed, while that request is being repeated.
    obstacle: Mutex<Option<String>>,
    /// When this daemon had the pod deleted.
    deleted_at: OnceLock<Instant>,
}

impl Pod {
    /// Names a pod, and does not create it.
    pub fn new(name: String, server: Arc<ApiServer>, state: PodState) -> Arc<Self> {
        Arc::new(Self {
            name,
            server,
            state: watch::Sender::new(state),
            stored_at: OnceLock::new(),
            obstacle: Mutex::default(),
            deleted_at: OnceLock::new(),
        })
    }

    /// Creates the pod, and waits for as long as the cluster refuses it, as with a full quota.
    ///
    /// Returns the stored pod. It is an error if admission has loosened that.
    pub async fn create(&self, manifest: &Value) -> Result<Value> {
        let try_once = || async {
            match self
                .server
                .create_pod(manifest, &PostParams::default())
                .await
            {
                Err(error) if !has_code(&error, &HOPELESS) => Err(error),
                settled => Ok(settled),
            }
        };
        let stored = self.persist(try_once).await??;
        self.stored_at.get_or_init(Instant::now);

        let changes = loosened(manifest, &stored);
        if !changes.is_empty() {
            self.delete().await.ok();
            bail!(
                "the cluster's admission changed the pod, so Cordon did not use it: {}. Exempt \
                 the namespace {} from whatever does that",
                quote(&changes.join(", ")),
                self.server.namespace.name
            );
        }
        Ok(stored)
    }

    /// Repeats `request` until it succeeds, or the pod is lost. Its errors show as the hindrance.
    pub async fn persist<T, F>(&self, request: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let repeating = async {
            let mut pause = FIRST_PAUSE;
            loop {
                match request().await {
                    Ok(answer) => return Ok(answer),
                    Err(error) => self.set_obstacle(Some(format!("{error:#}"))),
                }
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        };
        let outcome = self.unless_lost(repeating).await;
        self.set_obstacle(None);
        outcome
    }

    /// Records why the daemon cannot get on with the pod for now, or that it can again.
    pub fn set_obstacle(&self, obstacle: Option<String>) {
        *lock(&self.obstacle) = obstacle;
    }

    /// Returns what holds the pod up, in the cluster's own words.
    pub fn hindrance(&self) -> Option<String> {
        if let Some(obstacle) = lock(&self.obstacle).clone() {
            return Some(obstacle);
        }
        let state = self.state.borrow();
        let has_started = state.containers.keys().any(|name| state.runs(name));
        let is_late = self.stored_at.get()?.elapsed() > USUAL_START_TIME;
        let delay = match &state.delay {
            _ if state.loss.is_some() => return None,
            Some(delay) => delay,
            None if is_late && !has_started => "`kubectl describe` may say why",
            None => return None,
        };
        Some(format!("the pod {} has not started: {delay}", self.name))
    }

    /// Waits until `read` makes something of the pod's state.
    pub async fn until<T>(&self, read: impl Fn(&PodState) -> Option<T>) -> T {
        let mut states = self.state.subscribe();
        loop {
            if let Some(found) = read(&states.borrow_and_update()) {
                return found;
            }
            if states.changed().await.is_err() {
                return pending().await;
            }
        }
    }

    /// Returns the error that says why the pod cannot go on, once that is so.
    pub async fn until_lost(&self) -> anyhow::Error {
        let loss = self.until(|state| state.loss.clone()).await;
        self.lost(&loss)
    }

    /// Makes the error for a pod that cannot go on.
    pub fn lost(&self, cause: &str) -> anyhow::Error {
        anyhow!("the pod {} was lost: {cause}", self.name)
    }

    /// Runs `work`, and gives it up if the pod is lost.
    pub async fn unless_lost<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            error = self.until_lost() => Err(error),
            outcome = work => outcome,
        }
    }

    /// Waits until a container runs.
    pub async fn until_running(&self, container: &str) -> Result<()> {
        self.unless_lost(self.until(|state| match state.end_of(container) {
            Some(end) => Some(Err(self.lost(&end))),
            None => state.runs(container).then_some(Ok(())),
        }))
        .await
    }

    /// Writes the helper's program into the pod, through a container that waits for it.
    pub async fn deliver_the_helper(&self, container: &str) -> Result<()> {
        let command = delivery_command(HELPER.len());
        let delivering = async {
            self.until_running(container).await?;
            let deliver = || self.run(container, &command, HELPER, PROGRAM_TIME);
            self.persist(deliver).await.map(drop)
        };
        // An init container exits as soon as it has the helper, which can cut the answer off.
        let has_taken_it = |state: &PodState| (state.status_of(container)? == 0).then_some(());
        let delivered = tokio::select! {
            biased;
            () = self.until(has_taken_it) => Ok(()),
            delivered = delivering => delivered,
        };
        self.set_obstacle(None);
        delivered
    }

    /// Runs a program in a container, and returns its output if it succeeds within `time`.
    pub async fn run(
        &self,
        container: &str,
        command: &[String],
        input: &[u8],
        time: Duration,
    ) -> Result<Vec<u8>> {
        let has_input = !input.is_empty();
        let exec = self.server.exec(&self.name, container, command, has_input);
        let mut process = exec.await?;
        let mut stdin = process.stdin();
        let status = process.take_status().context("the status is taken")?;
        let output = read_all(process.stdout());
        let errors = read_all(process.stderr());

        // The input is never closed, since an older API server would then close the output too.
        let writing = async {
            if let Some(stdin) = &mut stdin {
                stdin.write_all(input).await.ok();
            }
            pending().await
        };
        let reading = async { Ok((tokio::try_join!(output, errors)?, status.await)) };
        let ran: Result<_> = tokio::select! {
            ran = timeout(time, reading) => ran.ok().context("a program in the pod hangs")?,
            never = writing => never,
        };

        let ((output, errors), status) = ran?;
        let status = status.context("the connection to the pod broke")?;
        ensure!(
            status.status.as_deref() == Some("Success"),
            "a program in the pod {} failed: {}",
            self.name,
            quote(&format!(
                "{} {}",
                String::from_utf8_lossy(&errors),
                status.message.unwrap_or_default()
            ))
        );
        Ok(output)
    }

    /// Returns true if this daemon has had the pod deleted.
    pub fn is_deleted(&self) -> bool {
        self.deleted_at.get().is_some()
    }

    /// Has the pod stopped and removed. It is never forced, so it stays until its node has done so.
    pub async fn delete(&self) -> Result<()> {
        if self.is_deleted() {
            return Ok(());
        }
        let pods = self.server.api::<core::Pod>().await?;
        let how = DeleteParams::default().grace_period(1);
        match ask(pods.delete(&self.name, &how)).await {
            Ok(_) => drop(self.deleted_at.set(Instant::now())),
            Err(error) if has_code(&error, &[NOT_FOUND]) => self.state.send_modify(PodState::go),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

fn has_code(error: &anyhow::Error, codes: &[u16]) -> bool {
    let refusal = error.downcast_ref::<Refusal>();
    refusal.is_some_and(|refusal| codes.contains(&refusal.code))
}

/// Reads one of a program's outputs to its end.
pub async fn read_all(output: Option<impl AsyncRead + Unpin>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(output) = output {
        output
            .take(MAX_OUTPUT_BYTES)
            .read_to_end(&mut bytes)
            .await?;
    }
    ensure!(
        (bytes.len() as u64) < MAX_OUTPUT_BYTES,
        "a program in the pod printed too much"
    );
    Ok(bytes)
}
