//! Learns what an image has from a short-lived pod, once for each image.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use bollard::models::ImageConfig;
use cordon_helper::{
    lock::lock,
    pod::{IDLE, SURVEY, Survey},
};
use tokio::sync::OnceCell;

use super::{
    manifest::{COURIER, Container, Manifest, NOBODY, Purpose},
    pod::{PROGRAM_TIME, Pod},
    pod_state::{ContainerState, PodState},
    pods::Pods,
};
use crate::{
    domain::sandbox::{PinnedImage, Sandbox, Service},
    os::files::Owner,
    sandbox::{
        accounts::Accounts,
        oci::{
            container::HELPER,
            image_accounts::{BASH, shell_of_an_image},
            service_needs::{
                ALWAYS_WRITABLE, Found, MAX_WORKING_DIRECTORY, Purpose as Use, ServiceNeeds,
                candidates,
            },
        },
    },
};

/// The container that runs the image as a user of Cordon's choosing.
const AS_ANYBODY: &str = "as-anybody";
/// The container that runs the image as its own user. It starts only if that is a number but 0.
const AS_ITSELF: &str = "as-itself";
/// The kubelet's codes for a container that it will not start as the image's user.
const REFUSED_USER: [&str; 2] = ["CreateContainerConfigError", "CreateContainerError"];
const LIFETIME: Duration = Duration::from_mins(20);

/// What is known about images, by the image and the paths that were looked at.
#[derive(Default)]
pub struct Surveys(Mutex<HashMap<String, Arc<OnceCell<Arc<Image>>>>>);

/// What Cordon knows about one image.
pub struct Image {
    /// It has the variables, the volumes, the working directory, and perhaps the user.
    pub config: ImageConfig,
    pub accounts: Accounts,
    survey: Survey,
}

impl Surveys {
    /// Returns what the worker's image has, or else the image of one of the sandbox's services.
    pub async fn of(
        &self,
        pods: &Pods,
        sandbox: &Sandbox,
        service: Option<&Service>,
    ) -> Result<Arc<Image>> {
        let image = service.map_or(&sandbox.image, |service| &service.image);
        let mut paths = vec![BASH.to_owned()];
        if let Some(service) = service {
            paths.extend(ALWAYS_WRITABLE.map(String::from));
            paths.extend(service.writable.clone());
        }

        let key = format!("{image} {paths:?} {:?}", sandbox.backend.runtime());
        let known = lock(&self.0).entry(key).or_default().clone();
        let survey = || survey(pods, sandbox, image, &paths, service.is_some());
        Ok(known.get_or_try_init(survey).await?.clone())
    }
}

impl Image {
    /// Returns the user and the writable directories that `service` needs.
    pub fn needs_of(&self, service: &Service) -> Result<ServiceNeeds> {
        let mut needs = ServiceNeeds::new(&self.config, &self.accounts)?;
        for (path, purpose) in candidates(service, &self.config)? {
            if !needs.covers(&path, purpose) {
                needs.add(&path, purpose, self.at(&path, purpose), &self.accounts);
            }
        }
        Ok(needs)
    }

    fn at(&self, path: &Path, purpose: Use) -> Found {
        let mut places = self.survey.places.iter();
        let Some(place) = places.find(|place| Path::new(&place.path) == path) else {
            return Found::Nothing;
        };
        let holds_the_program =
            purpose == Use::WorkingDirectory && place.bytes > MAX_WORKING_DIRECTORY.as_u64();
        if !place.is_a_directory || holds_the_program {
            return Found::Other;
        }
        Found::Directory(Owner {
            uid: place.uid,
            gid: place.gid,
        })
    }
}

async fn survey(
    pods: &Pods,
    sandbox: &Sandbox,
    image: &PinnedImage,
    paths: &[String],
    asks_for_the_user: bool,
) -> Result<Arc<Image>> {
    let idle = |name, user| Container::of_the_helper(name, image, user, &[IDLE.into()]);
    let mut containers = vec![idle(AS_ANYBODY, Some(NOBODY))];
    containers.extend(asks_for_the_user.then(|| idle(AS_ITSELF, None)));
    let courier = Container::awaiting_the_helper(COURIER, &sandbox.image, NOBODY, &[]);
    let (pod, manifest) = pods.propose(&Manifest {
        purpose: Purpose::Survey,
        sandbox,
        lifetime: LIFETIME,
        init_containers: vec![courier],
        containers,
        volumes: Vec::new(),
    })?;

    let surveying = async {
        pod.create(&manifest).await?;
        let delivered = pod.deliver_the_helper(COURIER).await;
        delivered
            .context("cannot start Cordon's helper, which needs `sh` in the worker's image")?;

        let mut image = read(&pod, AS_ANYBODY, paths).await?;
        if asks_for_the_user {
            image.config.user = own_user(&pod, &image).await?;
        }
        Ok(Arc::new(image))
    };
    let image = surveying.await;
    // The sweep gets the pod if this fails.
    pod.delete().await.ok();
    image
}

async fn read(pod: &Pod, container: &str, paths: &[String]) -> Result<Image> {
    pod.until_running(container).await?;
    let command = [&[HELPER.into(), SURVEY.into()], paths].concat();
    let output = pod.persist(|| pod.run(container, &command, &[], PROGRAM_TIME));
    let survey = Survey::read_from(&mut &output.await?[..]).context("cannot read the image")?;

    // The node sets these, and the API server's address is no business of a worker's.
    let is_the_images = |variable: &&String| !variable.starts_with("KUBERNETES_");
    let variables = survey.environment.iter().filter(is_the_images);
    let has_bash = survey.places.iter().any(|place| place.path == BASH);
    Ok(Image {
        config: ImageConfig {
            env: Some(variables.cloned().collect()),
            volumes: Some(survey.volumes.clone()),
            working_dir: Some(survey.directory.clone()),
            ..ImageConfig::default()
        },
        accounts: Accounts {
            passwd: survey.passwd.clone(),
            group: survey.group.clone(),
            shell: shell_of_an_image(has_bash),
        },
        survey,
    })
}

/// Returns the image's `USER`, as far as the node lets it be known.
async fn own_user(pod: &Pod, image: &Image) -> Result<Option<String>> {
    let refusal_or_start = |state: &PodState| match state.containers.get(AS_ITSELF)? {
        ContainerState::Waiting { reason, words } => {
            let is_refused = REFUSED_USER.contains(&&**reason);
            is_refused.then(|| Ok(Some(words.clone())))
        }
        ContainerState::Running | ContainerState::Ended { .. } => Some(Ok(None)),
    };
    let Some(refusal) = pod.unless_lost(pod.until(refusal_or_start)).await? else {
        return Ok(Some(read(pod, AS_ITSELF, &[]).await?.survey.user));
    };

    // The kubelet puts a user's name in brackets. Without it, the owners of directories decide.
    let mut in_brackets = refusal.split(['(', ')']).skip(1).step_by(2);
    let name = in_brackets.find(|name| image.accounts.resolve(name).is_some());
    Ok(name.map(Into::into))
}
