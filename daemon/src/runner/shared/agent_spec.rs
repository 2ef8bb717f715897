//! Fixes, from today's config, what a new run will use.

use crate::{
    config,
    domain::{
        job::Origin,
        policy::confinement_for,
        sandbox::{StepCommand, StepSpec},
    },
};

/// Returns the spec for the agent of a new run. A fork gets less than the config gives others.
pub fn agent_spec(repo: &config::Repo, origin: &Origin) -> StepSpec {
    let confined = |command: &StepCommand| StepCommand {
        confinement: confinement_for(origin, &command.confinement),
        ..command.clone()
    };
    // Only a commit can be verified.
    let verify = repo.verify.as_ref().filter(|_| origin.kind.changes_code());

    StepSpec {
        kind: origin.kind,
        tier: repo.tier,
        harness: repo.worker.harness,
        command: repo.worker.command.clone(),
        model: repo.model.as_ref().map(|model| model.names[0].clone()),
        timeout: repo.worker.timeout,
        confinement: confinement_for(origin, &repo.confinement),
        setup: repo.setup.as_ref().map(confined),
        verify: verify.map(confined),
        test_report: repo.verify.is_some(),
        caches: repo.setup.is_some(),
        submodules: !repo.workflow.submodules.is_empty(),
        git: repo.git,
    }
}
