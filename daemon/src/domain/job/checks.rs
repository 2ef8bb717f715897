//! Which checks a change gets, and what their outcomes mean together.

use super::verification::Verification;
use crate::domain::{
    ids::{RunId, Step},
    proof::{
        judge::judge,
        outcome::{Outcome, Outcomes, Tree},
        split::Split,
    },
    sandbox::spec::{StepCommand, StepSpec},
};

/// Each tree that `verify` may run on, with the step for its `setup` and the step for `verify`.
///
/// Where checks cannot run side by side, they run in this order.
const CHECKS: [(Tree, Step, Step); 4] = [
    (Tree::Commit, Step::VerifySetup, Step::Verify),
    (Tree::Base, Step::BaseSetup, Step::BaseVerify),
    (Tree::OldTests, Step::OldTestsSetup, Step::OldTests),
    (Tree::OldCode, Step::OldCodeSetup, Step::OldCode),
];

/// One command that runs on a fresh checkout, after that checkout's own `setup`.
pub struct Check {
    /// The step that runs the command. It also names the check.
    pub name: Step,
    pub spec: StepSpec,
    /// The step that runs `setup` first, and its spec, if the repository has a `setup`.
    pub setup: Option<(Step, StepSpec)>,
}

impl Check {
    /// Returns a check that runs `command` as step `name`, in the run of this `agent`.
    pub fn new(agent: &StepSpec, setup: Step, name: Step, command: &StepCommand) -> Self {
        Self {
            name,
            spec: agent.for_command(command),
            setup: agent
                .setup
                .as_ref()
                .map(|it| (setup, agent.for_command(it))),
        }
    }

    /// Returns the check's steps in order. The first step that fails ends the check.
    pub fn steps(&self) -> Vec<(Step, &StepSpec)> {
        let setup = self.setup.iter().map(|(step, spec)| (*step, spec));
        setup.chain([(self.name, &self.spec)]).collect()
    }
}

/// Returns all checks that a change may need, each with its tree.
pub fn checks_of(agent: &StepSpec, verify: &StepCommand) -> Vec<(Tree, Check)> {
    let checks = CHECKS.into_iter();
    checks
        .map(|(tree, setup, name)| (tree, Check::new(agent, setup, name, verify)))
        .collect()
}

/// Puts the outcomes together for the gate. Returns `None` unless the commit and the base have one.
pub fn summarise(
    run: RunId,
    verify: &StepCommand,
    split: &Split,
    outcomes: &Outcomes,
) -> Option<Verification> {
    let command = shell_words::join(&verify.command);
    if let Some(failure) = outcomes.lost_service() {
        return Some(Verification {
            command,
            step: run.step(failure.step),
            failure: Some(failure.text.clone()),
            fails_on_base: None,
            breaks_setup: false,
            fails_like_the_base: false,
            lost_a_service: true,
            proof: None,
        });
    }

    let on_commit = outcomes.get(Tree::Commit)?;
    let on_base = outcomes.get(Tree::Base)?;
    let step = on_commit.failure.as_ref().map(|failure| failure.step);

    Some(Verification {
        command,
        step: run.step(step.unwrap_or(Step::Verify)),
        failure: failure_of(on_commit, on_base),
        fails_on_base: (on_base.passed() || on_base.failed_in_tests()).then(|| !on_base.passed()),
        // If `setup` fails on the base as well, a registry may have had a bad minute.
        breaks_setup: on_commit.failed_in_setup() && !on_base.failed_in_setup(),
        fails_like_the_base: on_commit.fails_like(on_base),
        lost_a_service: false,
        proof: judge(split, outcomes).map(Box::new),
    })
}

fn failure_of(on_commit: &Outcome, on_base: &Outcome) -> Option<String> {
    let failure = &on_commit.failure.as_ref()?.text;
    if on_base.failed_in_setup() {
        return Some(format!("{failure}. `setup` fails on the base commit"));
    }
    Some(failure.clone())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::proof::{Report, StepFailure};

    /// Returns the summary of two checks, in which these steps failed.
    fn summary(on_commit: Option<Step>, on_base: Option<Step>) -> Verification {
        let verify = serde_json::from_value(json!({
            "command": ["sh", "-c", "a && b"],
            "timeout": { "secs": 1, "nanos": 0 },
            "confinement": { "executor": "host" },
        }));

        let mut outcomes = Outcomes::default();
        for (tree, step) in [(Tree::Commit, on_commit), (Tree::Base, on_base)] {
            let failure = step.map(|step| StepFailure::new(step, "it failed".into(), ""));
            let report = Report::Missing;
            outcomes.insert(tree, Outcome { failure, report });
        }

        let run = RunId { job: 1, number: 1 };
        summarise(run, &verify.unwrap(), &Split::default(), &outcomes).unwrap()
    }

    #[test]
    fn the_command_is_quoted_so_that_it_can_be_pasted() {
        assert_eq!(summary(None, None).command, "sh -c 'a && b'");
    }

    #[test]
    fn a_change_breaks_setup_only_if_setup_works_on_the_base() {
        assert!(summary(Some(Step::VerifySetup), None).breaks_setup);

        let outage = summary(Some(Step::VerifySetup), Some(Step::BaseSetup));
        assert!(!outage.breaks_setup);
        assert_eq!(
            outage.fault().unwrap(),
            "it failed. `setup` fails on the base commit"
        );
    }
}
