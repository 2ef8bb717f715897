//! The executor for Kubernetes. A step's worker and its services share one pod.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    fs,
    future::pending,
    path::PathBuf,
    pin::pin,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use cordon_helper::lock::lock;
use futures_util::{StreamExt, TryFutureExt, future::join_all};
use rustix::process::{Resource::Nofile, getrlimit, setrlimit};
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

use super::{
    api_server::ApiServer,
    beacons::Beacons,
    manifest::{INSTALLATION_LABEL, ROLE_LABEL, WORKER},
    pod::Pod,
    pod_state::PodState,
    pods::{Pods, delete_all},
    policies::{Labels, judge, read_policies},
    sidecar::Sidecar,
    slot::{START_TIME, Slot},
    start::{Shared, Start},
    step_manifest::most_on_disk,
    step_pod::{Record, StepPod},
    survey::Surveys,
    unconfirmed::Unconfirmed,
};
use crate::{
    domain::{
        ids::{Digest, RunId, StepId},
        sandbox::{Confinement, Namespace, ServiceName, StepSpec},
    },
    os::files::{blocking, names_in, remove_any, remove_tree},
    sandbox::{
        ending::Exit,
        executor::{Capabilities, Dead, Executor, HeldUp, Resource, SharedResources},
        installation::Installation,
        link::Link,
        terminal::{Keyboard, Screen, terminal_on},
        transfer::{Fetch, Tenant, VolumeFiles},
        volume::{Unreadable, Volume},
    },
};

/// The directories that have one for each step, and one for each volume.
const STEPS: &str = "steps";
const VOLUMES: &str = "volumes";
/// How long a node may take to say that it has stopped a worker.
const CONFIRM_TIME: Duration = Duration::from_secs(10);
/// Each poll of each repository checks the cluster, so a good result is used for this long.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// How often a daemon that has restarted looks whether the API server is back.
const ADOPTION_PAUSE: Duration = Duration::from_secs(1);
/// Each upload holds a few megabytes.
const UPLOADS_AT_ONCE: usize = 16;
/// A slower upload gives its turn up, so that one silent node does not stall every start.
const UPLOAD_TURN: Duration = Duration::from_secs(20);
/// A step takes about five descriptors, and two more for each of its connections.
const WANTED_DESCRIPTORS: u64 = 1 << 18;

/// Runs each step in a pod of its own, in one namespace. Between steps, the host has the volume.
pub struct Kubernetes {
    shared: Arc<Shared>,
    installation: String,
    /// The executor's own directory on the host.
    directory: PathBuf,
    slots: Mutex<HashMap<StepId, Arc<Slot>>>,
    checked_at: Mutex<Option<Instant>>,
    uploads: Semaphore,
}

impl Kubernetes {
    /// Makes the executor for a namespace. The cluster need not be in reach yet.
    pub fn new(installation: &Installation, namespace: &Namespace) -> Self {
        allow_many_descriptors();
        let key = Digest::of(serde_json::json!(namespace).to_string());
        let directory = installation
            .executor_dir("kubernetes")
            .join(format!("{key:.16}"));
        let unconfirmed = Arc::new(Unconfirmed::load(directory.join("unconfirmed")));
        let server = Arc::new(ApiServer::of(namespace.clone()));
        let shared = Shared {
            pods: Pods::new(server, installation.id.clone(), unconfirmed.clone()),
            beacons: Beacons::default(),
            surveys: Surveys::default(),
            unconfirmed,
        };
        Self {
            shared: Arc::new(shared),
            installation: installation.id.clone(),
            directory,
            slots: Mutex::default(),
            checked_at: Mutex::default(),
            uploads: Semaphore::new(UPLOADS_AT_ONCE),
        }
    }

    fn directory_of(&self, step: StepId) -> PathBuf {
        self.directory.join(STEPS).join(step.to_string())
    }

    fn files_of(&self, volume: StepId) -> VolumeFiles {
        VolumeFiles(self.directory.join(VOLUMES).join(volume.to_string()))
    }

    /// Returns the step's slot. A step that an earlier daemon started is adopted.
    async fn slot(&self, step: StepId) -> Result<Option<Arc<Slot>>> {
        if let Some(slot) = lock(&self.slots).get(&step) {
            return Ok(Some(slot.clone()));
        }
        let directory = self.directory_of(step);
        let Some(record) = Record::load(&directory) else {
            return Ok(None);
        };
        self.shared.pods.until_listed().await?;

        let mut slots = lock(&self.slots);
        if let Entry::Vacant(place) = slots.entry(step) {
            let adopted = self.shared.attach(step, directory, record, None)?;
            place.insert(Slot::adopting(adopted));
        }
        Ok(slots.get(&step).cloned())
    }

    /// Returns the step's pod, once it runs.
    async fn running(&self, step: StepId) -> Result<(Arc<Slot>, Arc<StepPod>)> {
        // After a restart, a step's work is worth the wait for an API server that is away.
        let is_held = lock(&self.slots).contains_key(&step);
        let is_to_be_adopted = !is_held && Record::load(&self.directory_of(step)).is_some();
        while is_to_be_adopted && self.shared.pods.until_listed().await.is_err() {
            sleep(ADOPTION_PAUSE).await;
        }

        let slot = self.slot(step).await?.context("the step has no pod")?;
        let pod = slot.until_running().await?;
        Ok((slot, pod))
    }

    fn pods_of(&self, step: StepId) -> Vec<Arc<Pod>> {
        self.shared.pods.all(|_, state| state.step == Some(step))
    }

    /// Gives up the step's start and its line, and has its pods deleted.
    async fn discard(&self, step: StepId) -> Result<()> {
        if let Some(slot) = lock(&self.slots).remove(&step) {
            slot.close();
        }
        let directory = self.directory_of(step);
        blocking(move || remove_tree(&directory)).await?;

        self.shared.pods.until_listed().await?;
        delete_all(&self.pods_of(step)).await
    }

    /// Returns an error if one of the step's workers is not known to be dead within `time`.
    async fn confirm_death(&self, step: StepId, pod: Option<&str>, time: Duration) -> Result<Dead> {
        let unconfirmed = &self.shared.unconfirmed;
        for (name, worker) in unconfirmed.of_step(step) {
            let is_asked_for = pod.is_none_or(|pod| pod == name);
            ensure!(
                !is_asked_for
                    || timeout(time, unconfirmed.until_confirmed(&name))
                        .await
                        .is_ok(),
                "the node {} has not said that the pod {name} has stopped. Its worker has no \
                 gateway, and ends by itself before {:.0}",
                worker.node,
                worker.ends_by
            );
        }
        Ok(Dead(()))
    }

    async fn get_ready(&self, step: &StepPod, volume: &Volume) -> Result<()> {
        let files = self.files_of(volume.id);
        let sandbox = files.tenant()?.sandbox;
        let Shared { pods, beacons, .. } = &*self.shared;
        let uploading = async {
            let turn = self.uploads.acquire().await?;
            let mut upload = pin!(step.upload(&volume.dirs, files.clone()));
            if let Ok(uploaded) = timeout(UPLOAD_TURN, &mut upload).await {
                return uploaded;
            }
            drop(turn);
            upload.await
        };
        let proving = async {
            let proof = timeout(START_TIME, beacons.prove_cut_off(pods, &sandbox, &step.pod));
            proof.await.ok().context("Cordon's beacons do not answer")?
        };
        let proving = step.pod.unless_lost(proving).map_err(HeldUp::by);
        tokio::try_join!(uploading, proving)?;

        fs::write(files.in_use(), "")?;
        step.set_ready()
    }

    async fn fetch(&self, step: StepId, volume: &Volume, fetch: Fetch) -> Result<()> {
        let files = self.files_of(volume.id);
        let (_, pod) = self.running(step).await?;
        let max_bytes = most_on_disk(&files.tenant()?.sandbox);
        let download = files.download_to(volume.dirs.clone(), fetch, max_bytes);
        pod.download(download).await?;

        // The next step gets only what the host has.
        if fetch == Fetch::Everything && volume.dirs.partial_marker().exists() {
            return Err(Unreadable("their apparent size is far above `disk`".into()).into());
        }
        Ok(())
    }
}

/// Raises the daemon's soft limit, which is often 1,024, as far as it may.
fn allow_many_descriptors() {
    let mut limit = getrlimit(Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(WANTED_DESCRIPTORS);
    limit.current = limit.current.map(|current| current.max(wanted));
    setrlimit(Nofile, limit).ok();
}

#[async_trait]
impl Executor for Kubernetes {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            file_owner: None,
            adopts_steps: true,
            shares_the_disk: false,
        }
    }

    async fn check(&self, _: &Confinement) -> Result<()> {
        self.shared.pods.until_listed().await?;
        if lock(&self.checked_at).is_some_and(|time| time.elapsed() < CHECK_INTERVAL) {
            return Ok(());
        }
        let of_a_step = Labels::from([
            (INSTALLATION_LABEL.into(), self.installation.clone()),
            (ROLE_LABEL.into(), "step".into()),
        ]);
        judge(&read_policies(self.shared.pods.server()).await?, &of_a_step)?;
        *lock(&self.checked_at) = Some(Instant::now());
        Ok(())
    }

    async fn create_volume(&self, volume: &Volume) -> Result<()> {
        fs::create_dir_all(self.files_of(volume.id).0)?;
        Ok(volume.dirs.create(None).await?)
    }

    async fn start(
        &self,
        step: StepId,
        spec: &StepSpec,
        volume: &Volume,
        model_token: Option<&str>,
    ) -> Result<()> {
        self.discard(step).await.map_err(HeldUp::by)?;

        let sandbox = spec.confinement.sandbox().context("not a pod")?;
        let mut tenant = Tenant::new(step.step, spec, sandbox);
        if step.step.is_setup() {
            tenant.fetch = Some(Fetch::Everything);
        }
        let files = self.files_of(volume.id);
        remove_any(&files.in_use())?;
        files.set_tenant(&tenant)?;

        let start = Start {
            shared: self.shared.clone(),
            step,
            spec: spec.clone(),
            dirs: volume.dirs.clone(),
            model_token: model_token.map(Into::into),
            directory: self.directory_of(step),
            pod: Arc::default(),
        };
        lock(&self.slots).insert(step, Slot::starting(start));
        Ok(())
    }

    async fn until_started(&self, step: StepId) -> Result<()> {
        self.running(step).await.map(drop)
    }

    async fn upload(&self, volume: &Volume) -> Result<()> {
        let step = volume.id.run.step(self.files_of(volume.id).tenant()?.step);
        let (_, pod) = self.running(step).await?;
        if pod.is_ready() {
            return Ok(());
        }
        let got_ready = self.get_ready(&pod, volume).await;
        if got_ready.is_err() {
            self.discard(step).await.ok();
        }
        got_ready
    }

    async fn connect_to_service(
        &self,
        step: StepId,
        service: &ServiceName,
        cursor: u64,
        _: Duration,
    ) -> Result<Link> {
        let (slot, step) = self.running(step).await?;
        let number = step.record.services.iter().position(|it| it == service);
        let sidecar = Sidecar {
            number: number.context("the pod has no such service")?,
            exit: slot.exit_of(service),
            step,
        };
        Ok(sidecar.connect(cursor))
    }

    async fn wait_for_service(&self, step: StepId, service: &ServiceName) -> Result<Exit> {
        let Some(slot) = self.slot(step).await? else {
            return Ok(Exit::Vanished);
        };
        let mut exit = slot.exit_of(service).subscribe();
        let exit = *exit.wait_for(Option::is_some).await?;
        Ok(exit.unwrap_or(Exit::Vanished))
    }

    async fn connect(&self, step: StepId, cursor: u64, time: Duration) -> Result<Link> {
        self.running(step).await?.1.connect(cursor, time)
    }

    async fn open_terminal(&self, step: StepId) -> Result<(Screen, Keyboard)> {
        // The helper calls before the shell exists, and no later call is taken.
        let mut calls = self.running(step).await?.1.line.terminal.as_they_come();
        let helper = calls.next().await.context("the pod has no shell")??;
        Ok(terminal_on(Box::new(helper)))
    }

    async fn wait(&self, step: StepId) -> Result<(Exit, Dead)> {
        let (_, pod) = self.running(step).await?;
        match pod.outcome().await {
            Ok(exit) => Ok((*exit, Dead(()))),
            // The link says that the step is lost, and only `kill` can tell whether it is dead.
            Err(_) => pending().await,
        }
    }

    async fn kill(&self, step: StepId) -> Result<Dead> {
        let running = self.slot(step).await?.and_then(|slot| slot.running());
        let Some(running) = running.filter(|pod| pod.is_released()) else {
            self.discard(step).await?;
            return self.confirm_death(step, None, CONFIRM_TIME).await;
        };
        if running.stop().await {
            return Ok(Dead(()));
        }

        let StepPod { pod, line, .. } = &*running;
        pod.delete().await?;
        line.close();
        let confirmed = self
            .confirm_death(step, Some(&pod.name), CONFIRM_TIME)
            .await;
        match pod.state.borrow().loss.as_deref() {
            Some(loss) => confirmed.with_context(|| pod.lost(loss).to_string()),
            None => confirmed,
        }
    }

    async fn kill_for_good(&self, step: StepId) -> Result<Dead> {
        // The keeper answers sooner than the node does.
        let slot = self.slot(step).await.ok().flatten();
        let running = slot.and_then(|slot| slot.running());
        match &running {
            Some(running) => running.line.ask_to_stop(),
            None => self.discard(step).await?,
        }
        let pods = self.pods_of(step);
        delete_all(&pods).await?;
        let confirmed = self.confirm_death(step, None, CONFIRM_TIME).await;

        // With no record of a pod, nothing says that its worker was never released.
        let is_unknown =
            |pod: &&Arc<Pod>| running.as_ref().is_none_or(|it| it.pod.name != pod.name);
        let has_stopped = |state: &PodState| (state.is_gone || !state.runs(WORKER)).then_some(());
        let stops = pods
            .iter()
            .filter(is_unknown)
            .map(|pod| pod.until(has_stopped));
        let dead = confirmed?;
        let stopped = timeout(CONFIRM_TIME, join_all(stops)).await.ok();
        stopped.with_context(|| format!("a pod of the step {step} has not stopped yet"))?;
        Ok(dead)
    }

    async fn download(&self, volume: &Volume, _: Dead) -> Result<()> {
        let files = self.files_of(volume.id);
        if !files.in_use().exists() {
            return Ok(());
        }
        let step = volume.id.run.step(files.tenant()?.step);
        if let Some(fetch) = files.still_to_fetch()? {
            self.fetch(step, volume, fetch).await?;
        }

        // The pod has nothing more to give, and holds a place in the quota. The sweep tries again.
        delete_all(&self.pods_of(step)).await.ok();
        Ok(())
    }

    async fn remove(&self, resource: Resource) -> Result<()> {
        match resource {
            Resource::Step(step) => self.discard(step).await,
            Resource::Volume(id) => {
                let VolumeFiles(directory) = self.files_of(id);
                Ok(blocking(move || remove_tree(&directory)).await?)
            }
        }
    }

    async fn list(&self) -> Result<Vec<Resource>> {
        self.shared.pods.until_listed().await?;
        let pods = self.shared.pods.all(|_, _| true);
        let mut steps: HashSet<_> = pods
            .iter()
            .filter_map(|it| it.state.borrow().step)
            .collect();
        steps.extend(self.shared.unconfirmed.steps());
        steps.extend(lock(&self.slots).keys());
        steps.extend(names_in::<StepId>(&self.directory.join(STEPS))?);

        let volumes = names_in(&self.directory.join(VOLUMES))?;
        let volumes = volumes.into_iter().map(Resource::Volume);
        Ok(steps
            .into_iter()
            .map(Resource::Step)
            .chain(volumes)
            .collect())
    }

    async fn remove_shared(&self, which: SharedResources) -> Result<()> {
        let Shared { pods, beacons, .. } = &*self.shared;
        match which {
            SharedResources::Idle => beacons.release_the_idle(!lock(&self.slots).is_empty()),
            SharedResources::All => beacons.release_all(),
        }
        pods.until_listed().await?;
        let is_to_go = |pod: &Arc<Pod>, state: &PodState| {
            state.step.is_none() && (which == SharedResources::All || Pods::is_unused(pod))
        };
        delete_all(&pods.all(is_to_go)).await
    }

    fn hindrance(&self, run: RunId) -> Option<String> {
        let slots = lock(&self.slots);
        let mut of_the_run = slots.iter().filter(|(step, _)| step.run == run);
        let of_a_step = of_the_run.find_map(|(_, slot)| slot.hindrance(&self.shared.pods));
        let is_here = || {
            let agent = run.agent();
            slots.keys().any(|step| step.run == run) || self.directory_of(agent).exists()
        };
        of_a_step.or_else(|| self.shared.pods.trouble().filter(|_| is_here()))
    }
}
