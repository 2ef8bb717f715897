//! What works with no daemon running.

mod audit;
mod backup;
mod doctor;
mod image;
mod init;
mod offline;
mod stop;

pub use audit::{AuditLog, Head, masked};
pub use backup::{back_up, restore};
pub use doctor::{Check, Standing, doctor};
pub use image::{PLAIN_IMAGE, Recipe, build_image};
pub use init::{create_labels, is_gitea, offered_models};
pub use offline::try_forge;
pub use stop::{hold, kill_workers};

pub use crate::{
    domain::sandbox::{Harness, PinnedImage},
    sandbox::Engine,
    state::stop_report::StopReport,
};
