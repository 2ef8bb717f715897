//! Mirrors, workspaces and commits, through the `git` program.
//!
//! Git is never pointed at a workspace that a worker has had. `walk` reads that, and `capture` shows
//! git only the files that it picked.

mod baseline;
mod capture;
mod command;
mod contents;
mod fork_clone;
mod integrity;
mod lfs;
mod mirror;
mod patch;
mod places;
mod private_dir;
mod progress;
mod remote;
mod submodules;
mod walk;
mod workspace;

pub use capture::{Capture, CaptureError};
pub use command::{GitError, check_installed};
pub use fork_clone::Fetched;
pub use lfs::Pointer;
pub use mirror::Mirror;
pub use patch::Binary;
pub use private_dir::{PrivateGitDir, commit_text};
pub use progress::Progress;
pub use remote::Remote;
pub use workspace::{Checkout, Workspace};

#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    patch::fuzz(bytes);
    progress::report(bytes);
    baseline::records(bytes).for_each(|(stamp, _)| _ = baseline::parse(stamp));
    Pointer::parse("a".as_ref(), &String::from_utf8_lossy(bytes));
}
