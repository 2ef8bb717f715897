//! A plan: the exact writes to a forge that a run earned.

pub(super) mod action;
pub mod amendment;
mod branches;
pub(super) mod changes;
pub mod edit;
pub mod inspection;
pub(super) mod marker;
mod message;
pub mod proposal;
mod receipt;
mod record;
mod sealed;
pub mod worker_result;

pub use action::{Action, InlineComment, STATUS_CONTEXT};
pub use branches::Branches;
pub use changes::{Change, ChangedFile, Changes};
pub use marker::{STICKY_MARKER, marker_of, thread_replied_in};
pub use message::Message;
pub use receipt::Receipt;
pub use record::Plan;
pub use sealed::{ApprovedPlan, SealedPlan};
