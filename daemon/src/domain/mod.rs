//! What Cordon decides, with no I/O: jobs, plans, policy and the handling of outside text.

pub mod attachments;
pub mod facts;
pub mod ids;
pub mod job;
pub mod plan;
pub mod policy;
pub mod proof;
pub mod review;
pub mod sandbox;
pub mod text;
