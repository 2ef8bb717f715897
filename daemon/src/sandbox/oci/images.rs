//! Finds, imports, exports and removes an engine's images.

use std::{path::Path, pin::pin};

use anyhow::{Context, Result};
use bollard::{
    models::ImageConfig,
    query_parameters::{CreateImageOptions, RemoveImageOptions},
};
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use tokio::{
    fs::File,
    io::{AsyncWriteExt, BufWriter},
};

use super::engine::{BAD_REQUEST, Engine, NOT_FOUND};
use crate::domain::sandbox::PinnedImage;

impl Engine {
    /// Makes an image from the tar archive of a root file system, and returns the image's id.
    pub async fn import(&self, archive: Vec<u8>, name: Option<&str>) -> Result<PinnedImage> {
        let options = CreateImageOptions {
            repo: name.map(Into::into),
            from_src: Some("-".into()),
            ..Default::default()
        };
        let body = Some(bollard::body_full(archive.into()));
        let progress = self.client().await?.create_image(Some(options), body, None);
        let reports: Vec<_> = progress
            .try_collect()
            .await
            .map_err(|error| self.explain(error))?;

        let mut statuses = reports.into_iter().rev().filter_map(|report| report.status);
        let id = statuses.find_map(|status| status.try_into().ok());
        id.context("the engine did not name the image that it imported")
    }

    /// Returns the id of the image that the engine has under `name`, if it has one.
    pub async fn pin(&self, name: &str) -> Result<Option<PinnedImage>> {
        // The name goes into the path of the request as it is.
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
        if name.contains("..") || !name.chars().all(is_allowed) {
            return Ok(None);
        }

        let reply = self.client().await?.inspect_image(name).await;
        let found = self.allowing(&[BAD_REQUEST, NOT_FOUND], reply)?;
        Ok(found.and_then(|image| image.id?.try_into().ok()))
    }

    /// Writes the archive that `docker save` would make of the images with these names.
    pub(in crate::sandbox) async fn save(&self, names: &[String], file: &Path) -> Result<()> {
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let chunks = self.client().await?.export_images(&names);
        self.write_reply(chunks, file).await
    }

    /// Writes a reply of any length to a file.
    pub(super) async fn write_reply(
        &self,
        chunks: impl Stream<Item = Result<Bytes, bollard::errors::Error>>,
        file: &Path,
    ) -> Result<()> {
        let mut chunks = pin!(chunks.map_err(|error| self.explain(error)));
        let mut file = BufWriter::with_capacity(1 << 20, File::create(file).await?);
        while let Some(chunk) = chunks.try_next().await? {
            file.write_all(&chunk).await?;
        }
        Ok(file.flush().await?)
    }

    /// Removes an image. An image that is gone already is no error.
    pub async fn remove_image(&self, image: &PinnedImage) -> Result<()> {
        let docker = self.client().await?;
        let removed = docker
            .remove_image(&image.to_string(), None::<RemoveImageOptions>, None)
            .await;
        self.allowing(&[NOT_FOUND], removed)?;
        Ok(())
    }

    /// Returns what the image declares, such as its volumes and its environment.
    pub(in crate::sandbox) async fn config_of(&self, image: &PinnedImage) -> Result<ImageConfig> {
        let reply = self.client().await?.inspect_image(&image.to_string()).await;
        let found = self.allowing(&[NOT_FOUND], reply)?.with_context(|| {
            format!(
                "the engine does not have the image {image}. Pull or build it, or correct `image` \
                 and run `cordon reload`"
            )
        })?;
        Ok(found.config.unwrap_or_default())
    }
}
