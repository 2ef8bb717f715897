//! The stage that makes a plan of what a dead worker left.

mod change;
mod fix;
mod investigation;
mod mutations;
mod propose;
mod review;
mod stage;

pub use change::keep_work;
pub use mutations::check_mutations;
pub use stage::inspect;
