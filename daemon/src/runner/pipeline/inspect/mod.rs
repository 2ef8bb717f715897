//! The stage that makes a plan of what a dead worker left.

mod answers;
mod change;
mod fix;
mod investigation;
mod mutations;
mod opinion_notes;
mod propose;
mod review;
mod reviewer;
mod second_opinion;
mod stage;

pub use change::{NextStart, keep_work};
pub use mutations::check_mutations;
pub use stage::inspect;
