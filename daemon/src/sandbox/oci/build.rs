//! Building an image, and leaving nothing else of the build on the engine.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use bollard::{
    errors::Error,
    query_parameters::{BuildImageOptions, RemoveImageOptions, TagImageOptions},
};
use futures_util::TryStreamExt;

use super::Engine;
use crate::domain::sandbox::PinnedImage;

impl Engine {
    /// `context` is a tar archive with a `Dockerfile`. The image is tagged, so that `docker image prune` leaves it.
    pub async fn build(
        &self,
        name: &str,
        context: Vec<u8>,
        arguments: HashMap<String, String>,
        host_network: bool,
        mut report: impl FnMut(&str),
    ) -> Result<PinnedImage> {
        let options = BuildImageOptions {
            dockerfile: "Dockerfile".into(),
            buildargs: Some(arguments),
            networkmode: host_network.then(|| "host".into()),
            nocache: true,
            rm: true,
            forcerm: true,
            ..Default::default()
        };
        let docker = self.client().await?;
        let (mut output, mut last) = (String::new(), None);
        let built = docker
            .build_image(options, None, Some(bollard::body_full(context.into())))
            .try_for_each(|step| {
                step.stream
                    .inspect(|text| report(text))
                    .inspect(|text| output += text);
                last = step.aux.and_then(|built| built.id).or(last.take());
                std::future::ready(Ok(()))
            })
            .await;
        let id = last.filter(|_| built.is_ok()).unwrap_or_default();
        let tag = id
            .trim_start_matches("sha256:")
            .get(..12)
            .unwrap_or_default();

        // A step's image records the build's arguments, which may hold a password.
        for step in steps(&output)
            .into_iter()
            .rev()
            .filter(|step| !tag.starts_with(step))
        {
            let options = RemoveImageOptions {
                noprune: true,
                ..Default::default()
            };
            self.allowing(
                &[404, 409],
                docker.remove_image(step, Some(options), None).await,
            )?;
        }
        built.map_err(|error| match error {
            Error::DockerStreamError { error } => anyhow!("the build failed: {error}\nIts output is above. Check the image in --from, and that a container can reach the registries."),
            other => self.explain(other),
        })?;
        let image = id
            .clone()
            .try_into()
            .context("the engine did not name the image that it built")?;
        let options = TagImageOptions {
            repo: Some(name.into()),
            tag: Some(tag.into()),
        };
        self.allowing(&[], docker.tag_image(&id, Some(options)).await)?;
        Ok(image)
    }
}

/// The ids of the images that the build made, which are not those that its stages start from.
/// Docker and Podman each have their own words for a step and its image.
fn steps(output: &str) -> Vec<&str> {
    let steps = output
        .split("Step ")
        .flat_map(|part| part.split("STEP "))
        .filter(|step| {
            !step
                .lines()
                .next()
                .is_some_and(|line| line.contains(": FROM "))
        });
    let ids = steps.filter_map(|step| {
        step.lines()
            .filter_map(|line| line.strip_prefix(" ---> ").or(line.strip_prefix("--> ")))
            .next_back()
    });
    ids.filter(|id| {
        (11..=12).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
    .collect()
}
