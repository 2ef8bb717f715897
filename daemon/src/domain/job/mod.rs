//! A job: where it came from, how far it has come, and how it moves on.

pub(super) mod base;
pub mod checks;
pub(super) mod event;
pub mod gate;
pub mod held_write;
pub(super) mod kind;
pub mod notice;
pub(super) mod origin;
pub(super) mod progress;
pub mod question;
pub(super) mod recheck;
pub(super) mod record;
pub mod request;
pub(super) mod state;
pub mod token;
pub mod transition;
pub mod turns;
pub mod verification;

pub use base::Base;
pub use event::{Edited, Event, PlanDestination};
pub use kind::Kind;
pub use origin::{IssueOrigin, Origin, PullOrigin};
pub use progress::{Approval, Progress, Wait};
pub use recheck::MovedChange;
pub use record::Job;
pub use state::{Outcome, Reason, State};
