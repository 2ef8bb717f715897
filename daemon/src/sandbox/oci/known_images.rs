//! Remembers what has been read from each image. A pinned image never changes.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use anyhow::Result;
use tokio::sync::Mutex;

use super::{
    engine::Engine, engine_info::EngineInfo, image_accounts::read_accounts,
    image_reader::ImageReader, service_image::ServiceImage,
};
use crate::{
    domain::{
        ids::Digest,
        sandbox::{PinnedImage, Service},
    },
    sandbox::{accounts::Accounts, installation::Installation},
};

/// What one executor has read from images. Only the first step that uses an image reads it.
#[derive(Default)]
pub struct KnownImages {
    /// The accounts of each worker's image, by its digest.
    accounts: Mutex<HashMap<String, Arc<Accounts>>>,
    /// Each service's image, by the path of its seed.
    of_services: Mutex<HashMap<PathBuf, Arc<ServiceImage>>>,
}

/// The container in which a step reads an image, if it has to.
pub struct ReaderOfAStep<'a> {
    pub engine: &'a Engine,
    pub info: &'a EngineInfo,
    pub name: String,
    pub labels: HashMap<String, String>,
}

impl KnownImages {
    /// Returns the accounts of a worker's image.
    pub async fn accounts(
        &self,
        image: &PinnedImage,
        reader: ReaderOfAStep<'_>,
    ) -> Result<Arc<Accounts>> {
        let mut known = self.accounts.lock().await;
        if let Some(accounts) = known.get(&image.to_string()) {
            return Ok(accounts.clone());
        }

        let reader = reader.open(image).await?;
        let accounts = read_accounts(&reader).await;
        reader.close().await?;

        let accounts = Arc::new(accounts?);
        known.insert(image.to_string(), accounts.clone());
        Ok(accounts)
    }

    /// Returns what the image of `service` expects.
    pub async fn of_service(
        &self,
        service: &Service,
        installation: &Installation,
        reader: ReaderOfAStep<'_>,
    ) -> Result<Arc<ServiceImage>> {
        let key = serde_json::json!([service.image, service.writable]);
        let seed = installation.seed(&Digest::of(key.to_string()));

        // Retention clears a seed that is old, and it is then made again.
        let mut known = self.of_services.lock().await;
        if let Some(image) = known.get(&seed).filter(|_| seed.exists()) {
            return Ok(image.clone());
        }

        let config = reader.engine.config_of(&service.image).await?;
        let reader = reader.open(&service.image).await?;
        let image = ServiceImage::read(&reader, service, config, seed.clone()).await;
        reader.close().await?;

        let image = Arc::new(image?);
        known.insert(seed, image.clone());
        Ok(image)
    }
}

impl<'a> ReaderOfAStep<'a> {
    /// Creates the container.
    pub async fn open(self, image: &PinnedImage) -> Result<ImageReader<'a>> {
        ImageReader::open(self.engine, image, self.name, self.labels, self.info).await
    }
}
