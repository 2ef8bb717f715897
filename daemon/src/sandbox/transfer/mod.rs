//! Keeps a volume that the host cannot see in step with the volume's directories on the host.
//!
//! The other end is `cordon_helper::transfer`, and any byte stream can join the two. The calls here
//! block. All that comes back is hostile, since a guest's root can shape the volume's disk.

mod archive;
mod channel;
mod download;
#[cfg(any(test, fuzzing))]
mod fuzzing;
mod host_tree;
mod known;
mod listing;
#[cfg(test)]
mod tests;
mod upload;
mod volume;

pub use archive::{record_of, send_archive};
pub use channel::{Channel, Full, Refused};
pub use download::Fetch;
#[cfg(any(test, fuzzing))]
pub use fuzzing::fuzz;
pub use known::{OUTPUT, WORKSPACE};
pub use upload::Upload;
pub use volume::{Tenant, VolumeFiles};
