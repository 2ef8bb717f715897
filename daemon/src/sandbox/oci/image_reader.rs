//! Reads the files of an image, without running any of the image's code.
//!
//! An engine gives out files only from a container. So one is created, and never started.

use std::{collections::HashMap, path::Path};

use anyhow::{Result, ensure};
use bollard::{
    models::{ContainerCreateBody, HostConfig},
    query_parameters::{CreateContainerOptions, DownloadFromContainerOptions},
};
use bytesize::ByteSize;
use futures_util::StreamExt;
use serde_json::json;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::{
    engine::{Engine, NOT_FOUND},
    engine_info::EngineInfo,
};
use crate::domain::sandbox::PinnedImage;

/// An engine wants a command, even for a container that never starts.
const PROGRAM: &str = "/never-started";

/// The container from which an image's files are read.
pub struct ImageReader<'a> {
    engine: &'a Engine,
    name: String,
}

/// What came of asking for a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Download {
    Whole,
    /// The image has nothing at that path.
    Missing,
    /// The archive was cut short at the limit.
    TooLarge,
}

impl<'a> ImageReader<'a> {
    /// Creates the container, with this `name` and these `labels`.
    pub async fn open(
        engine: &'a Engine,
        image: &PinnedImage,
        name: String,
        labels: HashMap<String, String>,
        info: &EngineInfo,
    ) -> Result<Self> {
        // A call that was cancelled may have left the container.
        engine.remove_container(&name).await?;

        // Podman would hide the image's files under volumes, which it fills only at a start.
        if info.is_podman() {
            let request = json!({
                "name": name,
                "image": image,
                "labels": labels,
                "entrypoint": [PROGRAM],
                "netns": { "nsmode": "none" },
                "image_volume_mode": "ignore",
            });
            engine.create_natively(&request).await?;
            return Ok(Self { engine, name });
        }

        let options = CreateContainerOptions {
            name: Some(name.clone()),
            ..Default::default()
        };
        let body = ContainerCreateBody {
            image: Some(image.to_string()),
            labels: Some(labels),
            entrypoint: Some(vec![PROGRAM.into()]),
            host_config: Some(HostConfig {
                network_mode: Some("none".into()),
                ..Default::default()
            }),
            ..Default::default()
        };

        let docker = engine.client().await?;
        engine.allowing(&[], docker.create_container(Some(options), body).await)?;
        Ok(Self { engine, name })
    }

    /// Writes a tar archive of what is at `path`.
    ///
    /// Only Podman follows a link at that very path. Podman also gives every file to root.
    pub async fn download(
        &self,
        path: &Path,
        limit: ByteSize,
        archive: &mut (impl AsyncWrite + Unpin),
    ) -> Result<Download> {
        let options = DownloadFromContainerOptions {
            path: path.to_string_lossy().into(),
        };
        let docker = self.engine.client().await?;
        let mut chunks = docker.download_from_container(&self.name, Some(options));

        let mut length = 0;
        while let Some(chunk) = chunks.next().await {
            let Some(chunk) = self.engine.allowing(&[NOT_FOUND], chunk)? else {
                return Ok(Download::Missing);
            };
            length += chunk.len() as u64;
            if length > limit.as_u64() {
                return Ok(Download::TooLarge);
            }
            archive.write_all(&chunk).await?;
        }

        archive.flush().await?;
        Ok(Download::Whole)
    }

    /// Writes a tar archive of all the image's files.
    pub async fn export(&self, file: &Path) -> Result<()> {
        let chunks = self.engine.client().await?.export_container(&self.name);
        self.engine.write_reply(chunks, file).await
    }

    /// Removes the container. What was read can be believed only if this succeeds, since the engine
    /// gives the same status for a missing file as for a missing container.
    pub async fn close(self) -> Result<()> {
        let was_there = self.engine.remove_container(&self.name).await?;
        ensure!(was_there, "the engine lost the container");
        Ok(())
    }
}
