//! Mirrors, workspaces and commits, through the `git` program.
//!
//! Git is never pointed at a workspace that a worker has had. `walk` reads that, and `capture` shows
//! git only the files that it picked.

mod baseline;
mod capture;
mod command;
mod contents;
mod integrity;
mod lfs;
mod mirror;
mod patch;
mod places;
mod progress;
mod quarantine;
mod remote;
mod scratch;
mod submodules;
mod walk;
mod workspace;

pub use capture::{Capture, CaptureError};
pub use command::{GitError, check_installed};
pub use lfs::Pointer;
pub use mirror::Mirror;
pub use patch::Binary;
pub use progress::Progress;
pub use quarantine::Fetched;
pub use remote::Remote;
pub use scratch::{Scratch, commit_text};
pub use workspace::{Checkout, Workspace};

#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    patch::fuzz(bytes);
    progress::report(bytes);
    baseline::records(bytes).for_each(|(stamp, _)| _ = baseline::parse(stamp));
    Pointer::parse("a".as_ref(), &String::from_utf8_lossy(bytes));
}
