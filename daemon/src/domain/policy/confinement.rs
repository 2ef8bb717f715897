//! Where a job may run, given who wrote its request and its code.

use crate::domain::{job::origin::Origin, sandbox::confinement::Confinement};

/// Returns false if the job involves a stranger and would run on the host.
pub fn may_run(origin: &Origin, confinement: &Confinement) -> bool {
    match confinement {
        Confinement::Host => !origin.involves_strangers(),
        Confinement::Isolated(_) => true,
    }
}

/// Returns the confinement that this job gets, given the one in the config.
///
/// A fork's code reaches only the public hosts on the allowlist, whatever other jobs may reach.
pub fn confinement_for(origin: &Origin, configured: &Confinement) -> Confinement {
    let mut confinement = configured.clone();
    match &mut confinement {
        Confinement::Isolated(sandbox) => {
            if origin.is_fork() {
                sandbox.reach.restrict_to_public();
            }
        }
        // `may_run` keeps a fork off the host.
        Confinement::Host => {}
    }
    confinement
}
