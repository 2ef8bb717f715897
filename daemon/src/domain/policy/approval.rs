//! Which plans the config approves, with no person.

use crate::domain::{
    job::{kind::Kind, origin::Origin},
    review::finding::Verdict,
    sandbox::{confinement::Confinement, spec::StepSpec},
};

/// Returns true if a plan may be published without an operator's approval.
///
/// `kinds` is the config's `auto_approve`. `ran_in` is the sandbox that the plan came from,
/// whatever the config says by now.
pub fn auto_approves(
    kinds: &[Kind],
    origin: &Origin,
    ran_in: &StepSpec,
    verdict: Option<Verdict>,
) -> bool {
    let saw_nothing_private = ran_in.confinements().all(is_public) && !ran_in.submodules;
    let could_leak_to_a_stranger = origin.involves_strangers() && !saw_nothing_private;
    // A fork's code can steer its reviewer, so only a person gives it a passing status.
    let passes_a_fork = origin.is_fork() && verdict == Some(Verdict::Pass);

    kinds.contains(&origin.kind) && !could_leak_to_a_stranger && !passes_a_fork
}

fn is_public(confinement: &Confinement) -> bool {
    match confinement {
        Confinement::Isolated(sandbox) => sandbox.reach.is_public(),
        Confinement::Host => false,
    }
}
