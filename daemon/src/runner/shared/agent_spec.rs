//! Fixes, from today's config, what a new run will use.

use crate::{
    config,
    domain::{
        job::{Kind, Origin},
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
    let worker = repo.worker_for(origin.kind);

    StepSpec {
        kind: origin.kind,
        tier: repo.tier,
        harness: worker.harness,
        command: worker.command.clone(),
        model: model_name(repo, origin.kind),
        timeout: worker.timeout,
        confinement: confinement_for(origin, &repo.confinement),
        setup: repo.setup.as_ref().map(confined),
        verify: verify.map(confined),
        test_report: repo.verify.is_some(),
        caches: repo.setup.is_some(),
        submodules: !repo.workflow.submodules.is_empty(),
        git: repo.git,
        env: repo.env.clone(),
        setup_cache: repo.setup_cache.clone(),
        is_a_shell: false,
    }
}

/// Returns the spec for the reviewer of what `agent` changed.
///
/// The reviewer reaches no more than that agent did, and cannot write through a credential route.
pub fn reviewer_spec(repo: &config::Repo, agent: &StepSpec) -> StepSpec {
    let reviewer = &repo.reviewer.worker;
    let command = StepCommand {
        command: reviewer.command.clone(),
        timeout: reviewer.timeout,
        confinement: agent.confinement.clone(),
    };

    StepSpec {
        kind: Kind::Review,
        harness: reviewer.harness,
        model: model_name(repo, Kind::Review),
        setup: agent.setup.clone(),
        ..agent.for_command(&command)
    }
}

fn model_name(repo: &config::Repo, kind: Kind) -> Option<String> {
    repo.model_for(kind).map(|model| model.names[0].clone())
}
