//! What works with no daemon running.

mod image;

use std::path::Path;

use anyhow::Result;
pub use image::{Recipe, build_image};

use crate::config::Config;
pub use crate::{
    domain::sandbox::{Harness, PinnedImage},
    sandbox::Engine,
};

/// Checks all that would keep a daemon from accepting this config.
pub async fn check_config(file: &Path) -> Result<Config> {
    let config = Config::load(file)?;
    config.check_secrets().await?;
    Ok(config)
}
