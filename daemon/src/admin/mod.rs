//! What works with no daemon running.

mod audit;
mod backup;
mod doctor;
mod image;
mod stop;

use std::path::Path;

use anyhow::Result;
pub use audit::{AuditLog, Head, masked};
pub use backup::{back_up, restore};
pub use doctor::{Check, Standing, doctor};
pub use image::{Recipe, build_image};
pub use stop::{hold, kill_workers};

use crate::config::Config;
pub use crate::{
    domain::sandbox::{Harness, PinnedImage},
    incident::StopReport,
    sandbox::Engine,
};

/// Checks all that would keep a daemon from accepting this config.
pub async fn check_config(file: &Path) -> Result<Config> {
    let config = Config::load(file)?;
    config.check_secrets().await?;
    Ok(config)
}
