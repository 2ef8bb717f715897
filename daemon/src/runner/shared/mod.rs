//! What several parts of the runner use. Nothing here imports one of those parts.

pub mod agent_spec;
pub mod disk;
pub mod drift;
mod held_writes;
pub mod history;
pub mod inspection;
mod live_config;
pub mod merging;
mod open_logs;
mod open_shells;
pub mod plan_files;
pub mod question;
pub mod reader;
pub mod repair_mirror;
mod repo;
pub mod review_plan;
mod revoker;
mod settings;
pub mod spares;
mod state;
mod stop_flag;
mod tasks;
pub mod withdrawal;

pub use held_writes::AnswerError;
pub use open_logs::OpenLog;
pub use repo::{Health, Repo};
pub use state::Shared;
pub use tasks::Task;
