//! Builds an image, and leaves nothing else of the build on the engine.

use std::{collections::HashMap, future::ready};

use anyhow::{Context, Result, anyhow};
use bollard::{
    errors::Error,
    query_parameters::{BuildImageOptions, RemoveImageOptions, TagImageOptions},
};
use futures_util::TryStreamExt;

use super::engine::{CONFLICT, Engine, NOT_FOUND};
use crate::domain::sandbox::PinnedImage;

impl Engine {
    /// Builds an image from `context`, which is a tar archive with a `Dockerfile` in it.
    ///
    /// `report` gets the build's output as it comes. The image is tagged with `name`, so that
    /// `docker image prune` leaves it.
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

        let mut output = String::new();
        let mut last_id = None;
        let built = docker
            .build_image(options, None, Some(bollard::body_full(context.into())))
            .try_for_each(|progress| {
                if let Some(text) = progress.stream {
                    report(&text);
                    output += &text;
                }
                if let Some(id) = progress.aux.and_then(|image| image.id) {
                    last_id = Some(id);
                }
                ready(Ok(()))
            })
            .await;
        let id = last_id.filter(|_| built.is_ok()).unwrap_or_default();
        let short_id = id
            .trim_start_matches("sha256:")
            .get(..12)
            .unwrap_or_default();

        // An intermediate image records the build's arguments, which may hold a password.
        for made in images_made(&output).into_iter().rev() {
            if !short_id.starts_with(made) {
                let options = RemoveImageOptions {
                    noprune: true,
                    ..Default::default()
                };
                let removed = docker.remove_image(made, Some(options), None).await;
                self.allowing(&[NOT_FOUND, CONFLICT], removed)?;
            }
        }

        built.map_err(|error| match error {
            Error::DockerStreamError { error } => anyhow!(
                "the build failed: {error}\nIts output is above. Check the image in --from, and \
                 that a container can reach the registries."
            ),
            other => self.explain(other),
        })?;
        let image = id
            .clone()
            .try_into()
            .context("the engine did not name the image that it built")?;

        let options = TagImageOptions {
            repo: Some(name.into()),
            tag: Some(short_id.into()),
        };
        self.allowing(&[], docker.tag_image(&id, Some(options)).await)?;
        Ok(image)
    }
}

/// Returns the ids of the images that a build made. The images that it starts from are left out.
///
/// Docker and Podman each have their own words for an instruction and for its image.
fn images_made(output: &str) -> Vec<&str> {
    let starts_a_stage = |text: &str| {
        text.lines()
            .next()
            .is_some_and(|line| line.contains(": FROM "))
    };
    let is_an_id =
        |id: &str| (11..=12).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit());

    output
        .split("Step ")
        .flat_map(|part| part.split("STEP "))
        .filter(|instruction| !starts_a_stage(instruction))
        .filter_map(|instruction| instruction.lines().rev().find_map(after_an_arrow))
        .filter(|id| is_an_id(id))
        .collect()
}

fn after_an_arrow(line: &str) -> Option<&str> {
    line.strip_prefix(" ---> ").or(line.strip_prefix("--> "))
}
