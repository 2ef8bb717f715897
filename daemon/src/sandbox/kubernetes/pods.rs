//! Keeps track of all of one installation's pods in a namespace, with a single watch.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use cordon_helper::lock::lock;
use futures_util::{TryStreamExt, future::join_all};
use k8s_openapi::api::core::v1 as core;
use kube::runtime::watcher::{self, Event, watcher};
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    api_server::{ANSWER_TIME, ApiServer, explain, no_answer},
    manifest::{INSTALLATION_LABEL, Manifest},
    pod::Pod,
    pod_state::PodState,
    unconfirmed::Unconfirmed,
};

const PAUSE_AFTER_A_FAILURE: Duration = Duration::from_secs(2);
/// A list comes in pages of so many pods, which bounds the memory that it takes.
const PAGE_SIZE: u32 = 100;

/// The pods of one installation.
pub struct Pods {
    known: Arc<Known>,
    watching: OnceLock<AbortOnDropHandle<()>>,
}

/// What the watch keeps up to date.
struct Known {
    server: Arc<ApiServer>,
    installation: String,
    by_name: Mutex<HashMap<String, Arc<Pod>>>,
    unconfirmed: Arc<Unconfirmed>,
    /// How the latest list went. It is `None` until one has ended.
    health: watch::Sender<Option<Result<(), String>>>,
}

impl Pods {
    /// Makes the record. The watch starts with the first call of [`Self::until_listed`].
    pub fn new(
        server: Arc<ApiServer>,
        installation: String,
        unconfirmed: Arc<Unconfirmed>,
    ) -> Self {
        let known = Known {
            server,
            installation,
            by_name: Mutex::default(),
            unconfirmed,
            health: watch::Sender::default(),
        };
        Self {
            known: Arc::new(known),
            watching: OnceLock::new(),
        }
    }

    /// Returns the API server that the pods are on.
    pub fn server(&self) -> &ApiServer {
        &self.known.server
    }

    /// Returns once the pods are known. It is an error while the watch does not work.
    pub async fn until_listed(&self) -> Result<()> {
        let start = || AbortOnDropHandle::new(tokio::spawn(self.known.clone().watch()));
        self.watching.get_or_init(start);

        let mut health = self.known.health.subscribe();
        let waited = timeout(ANSWER_TIME, health.wait_for(Option::is_some)).await;
        let health = waited.ok().with_context(no_answer)??.clone();
        health.unwrap_or(Ok(())).map_err(|cause| anyhow!(cause))
    }

    /// Returns why the watch does not work, if it does not.
    pub fn trouble(&self) -> Option<String> {
        self.known.health.borrow().clone()?.err()
    }

    /// Names a new pod. Returns it, and the manifest that [`Pod::create`] takes.
    ///
    /// No name is used twice, since a step's earlier pod can linger on a node that is cut off.
    pub fn propose(&self, manifest: &Manifest<'_>) -> Result<(Arc<Pod>, Value)> {
        let Known {
            server,
            installation,
            by_name,
            ..
        } = &*self.known;
        let random = getrandom::u32()?;
        let name = format!("cordon-{installation}-{}-{random:08x}", manifest.purpose);
        let name = name.replace('_', "-");

        let state = PodState {
            step: manifest.purpose.step(),
            ..PodState::default()
        };
        let pod = Pod::new(name.clone(), server.clone(), state);
        let manifest = manifest.to_json(&name, installation);
        lock(by_name).insert(name, pod.clone());
        Ok((pod, manifest))
    }

    /// Returns the pod that an earlier daemon gave this name. It may be gone.
    pub fn named(&self, name: &str) -> Arc<Pod> {
        let known = lock(&self.known.by_name).get(name).cloned();
        known.unwrap_or_else(|| {
            let mut state = PodState::default();
            state.go();
            Pod::new(name.into(), self.known.server.clone(), state)
        })
    }

    /// Returns the pods that are not gone, and that are `wanted`.
    pub fn all(&self, wanted: impl Fn(&Arc<Pod>, &PodState) -> bool) -> Vec<Arc<Pod>> {
        let mut by_name = lock(&self.known.by_name);
        by_name.retain(|_, pod| !pod.state.borrow().is_gone);
        let pods = by_name.values();
        let pods = pods.filter(|pod| wanted(pod, &pod.state.borrow()));
        pods.cloned().collect()
    }

    /// Returns true if nothing but this record has the pod.
    pub fn is_unused(pod: &Arc<Pod>) -> bool {
        Arc::strong_count(pod) == 1
    }
}

/// Deletes the pods side by side. One failure does not cut the others short.
pub async fn delete_all(pods: &[Arc<Pod>]) -> Result<()> {
    let deletions = pods.iter().map(|pod| pod.delete());
    join_all(deletions).await.into_iter().collect()
}

impl Known {
    async fn watch(self: Arc<Self>) {
        let mut has_just_failed = false;
        loop {
            let began = Instant::now();
            let Err(error) = self.list_and_follow().await else {
                continue;
            };
            // A watch that has worked for a while may only have become too old.
            let is_passing = began.elapsed() > ANSWER_TIME && !has_just_failed;
            has_just_failed = is_passing;
            if !is_passing {
                self.health.send_replace(Some(Err(format!("{error:#}"))));
                self.server.forget_the_client().await;
                sleep(PAUSE_AFTER_A_FAILURE).await;
            }
        }
    }

    async fn list_and_follow(&self) -> Result<()> {
        let ours = format!("{INSTALLATION_LABEL}={}", self.installation);
        let how = watcher::Config::default()
            .labels(&ours)
            .page_size(PAGE_SIZE);
        let mut events = pin!(watcher(self.server.api::<core::Pod>().await?, how));

        // These are the pods that were stored before the list began, and that it has not had yet.
        let mut missing = HashSet::new();
        let mut is_listing = true;
        loop {
            let next = events.try_next();
            let event = match is_listing {
                true => timeout(ANSWER_TIME, next)
                    .await
                    .ok()
                    .with_context(no_answer)?,
                false => next.await,
            };
            match event.map_err(explain_a_watch)?.context("the watch ended")? {
                Event::Init => {
                    let by_name = lock(&self.by_name);
                    let stored = by_name.values().filter(|pod| pod.stored_at.get().is_some());
                    missing = stored.map(|pod| pod.name.clone()).collect();
                }
                Event::InitApply(pod) | Event::Apply(pod) => {
                    missing.remove(&self.update(&pod));
                }
                Event::Delete(pod) => self.forget(&self.update(&pod)),
                Event::InitDone => {
                    missing.drain().for_each(|name| self.forget(&name));
                    self.health.send_replace(Some(Ok(())));
                    is_listing = false;
                }
            }
        }
    }

    /// Returns the pod's name.
    fn update(&self, sent: &core::Pod) -> String {
        let name = sent.metadata.name.clone().unwrap_or_default();
        let mut state = PodState::of(sent);
        if state.worker_is_dead() {
            self.unconfirmed.confirm(&name);
        }

        let new = || Pod::new(name.clone(), self.server.clone(), PodState::default());
        let mut by_name = lock(&self.by_name);
        let pod = by_name.entry(name.clone()).or_insert_with(new);
        pod.stored_at.get_or_init(Instant::now);
        pod.state.send_modify(|known| {
            // The first cause is the real one.
            state.loss = known.loss.take().or(state.loss.take());
            *known = state;
        });
        name
    }

    fn forget(&self, name: &str) {
        if let Some(pod) = lock(&self.by_name).remove(name) {
            pod.state.send_modify(PodState::go);
        }
    }
}

fn explain_a_watch(error: watcher::Error) -> anyhow::Error {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => explain(error),
        watcher::Error::WatchError(status) => explain(kube::Error::Api(status)),
        watcher::Error::NoResourceVersion => error.into(),
    }
}
