//! What Cordon decides, with no I/O: jobs, plans, policy and the handling of outside text.

pub mod claim;
pub mod edit;
pub mod egress;
pub mod facts;
pub mod gate;
pub mod held;
pub mod hidden;
pub mod ids;
pub mod inspection;
pub mod job;
pub mod paths;
pub mod plan;
pub mod policy;
pub mod posted;
pub mod queue;
pub mod request;
pub mod review;
pub mod route;
pub mod sandbox;
pub mod secrets;
pub mod spend;
pub mod tier;
pub mod token;
pub mod transition;
pub mod verification;
