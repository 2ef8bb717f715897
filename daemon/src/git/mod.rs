//! Mirrors, workspaces and commits, all handled through the `git` program.
//!
//! A [`Mirror`] caches the objects of a [`Remote`]. A [`PrivateGitDir`] borrows those objects for
//! one piece of work, and a [`Workspace`] is the checkout that a worker gets.
//!
//! Git is never pointed at a workspace that a worker has had. `walk` reads such a workspace, and
//! `capture` shows git only the files that it picked.
//!
//! Only this folder reads git's wording. Other code asks a [`GitError`] what went wrong.

mod apply;
mod authorities;
mod baseline;
mod capture;
mod command;
mod error;
mod findings;
mod fork_clone;
mod git_dir;
mod history;
mod lfs;
mod links;
mod live;
mod merge;
mod mirror;
mod mix;
mod mutation_check;
mod patch;
mod patch_reader;
mod private_dir;
mod progress;
mod proxy;
mod push;
mod record;
mod refs;
mod remote;
mod secrets;
mod spare;
mod stamp;
mod submodules;
mod tags;
mod text_files;
mod version;
mod walk;
mod workspace;

pub use capture::{Capture, CaptureError, MAX_BYTES as MAX_CAPTURED_BYTES};
pub use error::GitError;
pub use fork_clone::Fetched;
pub use history::HistoryUse;
pub use lfs::Pointer;
pub use merge::Merge;
pub use mirror::Mirror;
pub use patch::Binary;
pub use private_dir::{PrivateGitDir, commit_text};
pub use progress::Progress;
pub use refs::Upstream;
pub use remote::Remote;
pub use spare::Spare;
pub use submodules::Submodule;
pub use tags::{NamedRef, RemoteRefs, Tag};
pub use version::check_installed;
pub use workspace::{Checkout, Filling, Workspace};

/// Feeds arbitrary bytes to this folder's parsers, none of which may panic.
#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    patch::fuzz(bytes);
    progress::parse_report(bytes);
    for (label, _) in record::entries(bytes) {
        stamp::Stamp::parse(label);
    }
    Pointer::parse("a".as_ref(), &String::from_utf8_lossy(bytes));
}
pub use apply::Applying;
