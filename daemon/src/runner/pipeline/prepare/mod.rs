//! The first stage of a run: it makes the workspace and the prompt, and starts the sandbox.

mod attachments;
mod base;
mod briefing;
mod compare;
mod stage;

pub use briefing::pull_request_template;
pub use stage::prepare;
