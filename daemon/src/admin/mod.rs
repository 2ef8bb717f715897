//! The commands that work with no daemon running.

mod audit;
mod backup;
mod doctor;
mod image;
mod init;
mod offline;
mod stop;

pub use audit::{AuditLog, Head, Verified, masked};
pub use backup::{back_up, restore};
pub use doctor::{Diagnosis, Extras, Grade, Update, doctor};
pub use image::{PLAIN_IMAGE, Recipe, build_image};
pub use init::{create_labels, is_gitea, offered_models};
pub use offline::try_forge;
pub use stop::{kill_workers, set_stop_file};

pub use crate::{
    domain::sandbox::{Harness, PinnedImage},
    sandbox::Engine,
    state::stop_report::{Credential, StopReport},
};
