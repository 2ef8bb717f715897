//! Which requests are taken, where they may run, and which plans need no person.

mod admission;
pub mod answers;
mod approval;
pub mod command;
mod confinement;
pub mod egress;
pub mod paths;
pub mod route;
pub mod spend;
pub mod submodule;
pub mod tier;
mod writers;

pub use admission::{Admitted, admit, admit_again, admit_pull, check_labeller, withdrawal};
pub use approval::AutoApproval;
pub use confinement::{confinement_for, may_run};
pub use writers::Writers;
