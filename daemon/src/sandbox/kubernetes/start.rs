//! Takes a step from its spec to a pod that runs, and that waits for its files.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result};
use cordon_helper::{Role, pod::WorkerPlan, services::ServiceSettings};
use futures_util::{TryFutureExt, future::try_join_all};
use tokio::sync::OnceCell;

use super::{
    beacons::Beacons,
    line::Line,
    manifest::{COURIER, KEEPER, WORKER},
    pod::Pod,
    pods::Pods,
    policies::{judge, read_policies},
    step_manifest::StepManifest,
    step_pod::{Briefing, Record, StepPod},
    survey::{Image, Surveys},
    unconfirmed::Unconfirmed,
};
use crate::{
    domain::{
        ids::StepId,
        sandbox::{Service, StepSpec},
    },
    os::files::Owner,
    sandbox::{
        oci::{
            containers::about,
            worker_container::{WORKSPACE, variables_in_a_container},
        },
        volume::RunDirs,
    },
};

/// A node counts processes by their user, so each pod gets a user of its own from this range.
/// No distribution gives these ids to anybody, and every form of `tar` can hold them.
const FIRST_USER: u32 = 100_000;
const USERS: u32 = 950_000;

/// What all the steps of one executor share.
pub struct Shared {
    pub pods: Pods,
    pub beacons: Beacons,
    pub surveys: Surveys,
    pub unconfirmed: Arc<Unconfirmed>,
}

/// The start of one step.
pub struct Start {
    pub shared: Arc<Shared>,
    pub step: StepId,
    pub spec: StepSpec,
    pub dirs: RunDirs,
    pub model_token: Option<String>,
    /// The directory on the host for the executor's own files about the step.
    pub directory: PathBuf,
    /// This gets the pod as soon as it has a name.
    pub pod: Arc<OnceLock<Arc<Pod>>>,
}

impl Shared {
    /// Opens the line to a pod whose keeper has the helper.
    pub fn attach(
        &self,
        step: StepId,
        directory: PathBuf,
        record: Record,
        briefing: Option<Briefing>,
    ) -> Result<StepPod> {
        let pod = self.pods.named(&record.pod);
        Ok(StepPod {
            step,
            line: Line::open(pod.clone(), self.unconfirmed.clone())?,
            pod,
            record,
            briefing,
            directory,
            unconfirmed: self.unconfirmed.clone(),
            connected_at: OnceLock::new(),
            outcome: OnceCell::new(),
        })
    }
}

impl Start {
    /// Returns once the pod runs. It waits for as long as the cluster holds the pod up.
    pub async fn run(self) -> Result<StepPod> {
        let Shared {
            pods,
            beacons,
            surveys,
            ..
        } = &*self.shared;
        let sandbox = self.spec.confinement.sandbox().context("not a pod")?;
        pods.until_listed().await?;

        // The beacons get their place in the quota first, since no step can go on without them.
        let pair = beacons.pair_for(pods, sandbox).await?;
        let of_the_services = sandbox.services.iter().map(|service| {
            let survey = surveys.of(pods, sandbox, Some(service));
            survey.map_err(|error| error.context(about(service)))
        });
        let (image, service_images) = tokio::try_join!(
            surveys.of(pods, sandbox, None),
            try_join_all(of_the_services)
        )?;
        let service_images: Vec<&Image> = service_images.iter().map(|it| &**it).collect();

        let uid = FIRST_USER + 2 * (getrandom::u32()? % USERS);
        let user = Owner { uid, gid: uid };
        let manifest = StepManifest {
            step: self.step,
            spec: &self.spec,
            sandbox,
            user,
            image: &image,
            service_images: &service_images,
        };
        let (pod, manifest) = pods.propose(&manifest.manifest()?)?;
        self.pod.get_or_init(|| pod.clone());

        let mut stored = pod.create(&manifest).await?;
        let labels = serde_json::from_value(stored["metadata"]["labels"].take())?;
        drop((manifest, stored));
        judge(
            &pod.persist(|| read_policies(pods.server())).await?,
            &labels,
        )?;

        let first = if sandbox.services.is_empty() {
            KEEPER
        } else {
            COURIER
        };
        tokio::try_join!(pod.deliver_the_helper(first), pair.until_running())?;
        pod.until_running(WORKER).await?;

        let services = sandbox.services.iter();
        let record = Record {
            pod: pod.name.clone(),
            services: services.clone().map(|it| it.name.clone()).collect(),
        };
        let briefing = Briefing {
            user,
            plan: self.plan(&image, user, sandbox.limits.pids),
            services: services.zip(service_images).map(readiness).collect(),
        };
        record.save(&self.directory)?;
        let directory = self.directory.clone();
        self.shared
            .attach(self.step, directory, record, Some(briefing))
    }

    fn plan(&self, image: &Image, user: Owner, pids: u32) -> WorkerPlan {
        let name = image.accounts.name_of(user);
        let token = self.model_token.as_deref();
        let own = variables_in_a_container(&self.spec, &self.dirs, &image.config, &name, token);
        let role = [Role::InSandbox.argument().into(), WORKSPACE.into()];
        WorkerPlan {
            pids,
            arguments: [&role[..], &self.spec.command].concat(),
            environment: [image.config.env.clone().unwrap_or_default(), own].concat(),
        }
    }
}

/// A cluster tells neither an image's health check nor its ports, so any port will do.
fn readiness((service, image): (&Service, &Image)) -> ServiceSettings {
    ServiceSettings {
        directory: image.config.working_dir.clone().unwrap_or_default(),
        ready: service.ready.clone().unwrap_or_default(),
        ready_time: service.ready_timeout,
        ..ServiceSettings::default()
    }
}
