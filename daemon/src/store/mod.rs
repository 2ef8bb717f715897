//! The database, which says what should be happening.
//!
//! One thread writes. Each method of [`Store`] that writes is one transaction, and adds its audit
//! entry in that transaction. The methods are spread over the files of this folder by topic.

mod audit_event;
mod audit_log;
mod database;
mod error;
mod job_extras;
mod job_queries;
mod job_rows;
mod jobs;
mod notices;
mod plans;
mod pulls;
mod report;
mod repos;
mod requests;
mod responses;
mod reviews;
mod schema;
mod spend;
mod sql;
mod steps;
mod stop;
#[cfg(test)]
mod tests;
mod waits;

pub use audit_event::AuditEvent;
pub use audit_log::{Actor, AuditPage, Entry, chain_hash};
pub use database::Store;
pub use error::{Error, Result};
pub use job_extras::{Extras, JobsPull, Waiting};
pub use job_queries::Selection;
pub use job_rows::SubjectKey;
pub use notices::{NoticeOutcome, PendingNotice};
pub use pulls::{Ending, OwnPull};
pub use report::{Figures, Grouping};
pub use repos::{Judgement, Pauses};
pub use schema::snapshot;
pub use steps::StoredStep;
