//! Moves files between the daemon and a volume that the host cannot see.
//!
//! The daemon gives [orders](Order) over one byte stream, and [`serve`] carries them out beside the
//! volume. Nothing here knows what carries the stream.

mod format;
mod serve;
mod sha256;

pub use format::{
    Answer, Choice, FileKind, FileRecord, Listed, MAX_LISTED_PATH, Order, is_git_metadata,
};
pub use serve::serve;
pub use sha256::Sha256;
