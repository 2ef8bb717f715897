//! Which checks a plan gets, in which order, and what their results mean together.

use super::verification::Verification;
use crate::domain::{
    ids::{RunId, Step},
    sandbox::StepSpec,
};

/// One command that runs on a fresh checkout, after that checkout's own `setup`.
pub struct Check {
    /// The step that runs the command. It also names the check.
    pub name: Step,
    pub tree: Tree,
    pub spec: StepSpec,
    /// The step that runs `setup` first, and its spec, if the repository has a `setup`.
    pub setup: Option<(Step, StepSpec)>,
    pub expect: Expect,
    pub when: When,
}

/// The files that a check runs on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tree {
    /// The plan's commit.
    Commit,
    /// The parent of that commit.
    Base,
}

/// The result of a check that speaks for the change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expect {
    Pass,
    Fail,
}

/// The condition under which a check runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    Always,
    /// The check with this name did not go as expected.
    Unexpected(Step),
    /// This step of an earlier check failed.
    Failed(Step),
}

/// What one check showed.
pub struct CheckResult {
    name: Step,
    failure: Option<StepFailure>,
    is_as_expected: bool,
}

/// The step of a check that failed, and a sentence that says how.
#[derive(Clone)]
pub struct StepFailure {
    pub step: Step,
    pub text: String,
}

impl Check {
    /// Returns the check's steps in order. The first step that fails ends the check.
    pub fn steps(&self) -> Vec<(Step, &StepSpec)> {
        let setup = self.setup.iter().map(|(step, spec)| (*step, spec));
        setup.chain([(self.name, &self.spec)]).collect()
    }

    /// Returns the result of this check, given the step that failed, if any did.
    pub fn result(&self, failure: Option<StepFailure>) -> CheckResult {
        // If `setup` fails, the command has shown nothing, whatever was expected of it.
        let is_as_expected = match self.expect {
            Expect::Pass => failure.is_none(),
            Expect::Fail => failure
                .as_ref()
                .is_some_and(|failed| failed.step == self.name),
        };
        CheckResult {
            name: self.name,
            failure,
            is_as_expected,
        }
    }
}

impl CheckResult {
    fn failed_at(&self, step: Step) -> bool {
        self.failure
            .as_ref()
            .is_some_and(|failed| failed.step == step)
    }
}

/// Returns all checks that a run may need, in order. `earlier` is the result of an earlier attempt.
pub fn checks_of(agent: &StepSpec, earlier: Option<&Verification>) -> Vec<Check> {
    let Some(verify) = &agent.verify else {
        return Vec::new();
    };
    let setup_as = |step| Some((step, agent.for_command(agent.setup.as_ref()?)));

    // The base is the same for every attempt, so its tests are run only once.
    let base_is_known = earlier.is_some_and(|earlier| earlier.fails_on_base.is_some());
    vec![
        Check {
            name: Step::Verify,
            tree: Tree::Commit,
            spec: agent.for_command(verify),
            setup: setup_as(Step::VerifySetup),
            expect: Expect::Pass,
            when: When::Always,
        },
        // If the base fails too, then the change may not be at fault.
        Check {
            name: Step::BaseVerify,
            tree: Tree::Base,
            spec: agent.for_command(verify),
            setup: setup_as(Step::BaseSetup),
            expect: Expect::Fail,
            when: if base_is_known {
                When::Failed(Step::VerifySetup)
            } else {
                When::Unexpected(Step::Verify)
            },
        },
    ]
}

/// Returns the first check that has not run and whose condition holds, or `None` if none is left.
pub fn next_check<'a>(all: &'a [Check], done: &[CheckResult]) -> Option<&'a Check> {
    let is_due = |check: &&Check| match check.when {
        When::Always => true,
        When::Unexpected(name) => {
            result_of(done, name).is_some_and(|result| !result.is_as_expected)
        }
        When::Failed(step) => done.iter().any(|result| result.failed_at(step)),
    };
    let mut not_run = all
        .iter()
        .filter(|check| result_of(done, check.name).is_none());
    not_run.find(is_due)
}

/// Puts the results together for the gate. Returns `None` if the run has no checks.
pub fn summarise(
    run: RunId,
    all: &[Check],
    done: &[CheckResult],
    earlier: Option<&Verification>,
) -> Option<Verification> {
    let verify = all.iter().find(|check| check.name == Step::Verify)?;
    let on_commit = result_of(done, Step::Verify)?;
    let failure = on_commit.failure.clone();
    let mut verification = Verification {
        command: shell_words::join(&verify.spec.command),
        step: run.step(failure.as_ref().map_or(Step::Verify, |failed| failed.step)),
        failure: failure.map(|failed| failed.text),
        fails_on_base: earlier.and_then(|earlier| earlier.fails_on_base),
        breaks_setup: on_commit.failed_at(Step::VerifySetup),
    };

    match result_of(done, Step::BaseVerify) {
        // That says nothing about the tests. A registry may have had a bad minute.
        Some(on_base) if on_base.failed_at(Step::BaseSetup) => {
            verification.breaks_setup = false;
            if let Some(failure) = &mut verification.failure {
                *failure += ". `setup` fails on the base commit";
            }
        }
        Some(on_base) => verification.fails_on_base = Some(on_base.failure.is_some()),
        None => {}
    }
    Some(verification)
}

fn result_of(done: &[CheckResult], name: Step) -> Option<&CheckResult> {
    done.iter().find(|result| result.name == name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Runs the checks with these steps failing. Returns the steps that ran, and the summary.
    fn play(failing: &[Step], earlier: Option<&Verification>) -> (Vec<Step>, Verification) {
        let command = json!({
            "command": ["sh", "-c", "a && b"],
            "timeout": { "secs": 1, "nanos": 0 },
            "confinement": { "executor": "host" },
        });
        let mut agent = command.clone();
        agent["kind"] = "fix".into();
        agent["setup"] = command.clone();
        agent["verify"] = command;
        let all = checks_of(&serde_json::from_value(agent).unwrap(), earlier);

        let mut ran = Vec::new();
        let mut done = Vec::new();
        while let Some(check) = next_check(&all, &done) {
            let steps = check.steps().into_iter().map(|(step, _)| step);
            let failed = steps
                .inspect(|step| ran.push(*step))
                .find(|step| failing.contains(step));
            let text = "it failed".into();
            done.push(check.result(failed.map(|step| StepFailure { step, text })));
        }

        let run = RunId { job: 1, number: 1 };
        (ran, summarise(run, &all, &done, earlier).unwrap())
    }

    #[test]
    fn the_base_is_checked_only_after_a_failure_and_only_once() {
        let (ran, passed) = play(&[], None);
        assert_eq!(ran, [Step::VerifySetup, Step::Verify]);
        assert_eq!(passed.fault(), None);

        let (ran, first) = play(&[Step::Verify, Step::BaseVerify], None);
        assert_eq!(ran[2..], [Step::BaseSetup, Step::BaseVerify]);
        assert_eq!(first.fails_on_base, Some(true));

        let (ran, second) = play(&[Step::Verify], Some(&first));
        assert_eq!(ran, [Step::VerifySetup, Step::Verify]);
        assert_eq!(second.fails_on_base, Some(true));
    }

    #[test]
    fn the_command_is_quoted_so_that_it_can_be_pasted() {
        let (_, verification) = play(&[], None);
        assert_eq!(verification.command, "sh -c 'a && b'");
    }

    #[test]
    fn a_change_breaks_setup_only_if_setup_works_on_the_base() {
        let (_, known) = play(&[Step::Verify], None);
        let (ran, broken) = play(&[Step::VerifySetup], Some(&known));
        assert_eq!(ran, [Step::VerifySetup, Step::BaseSetup, Step::BaseVerify]);
        assert!(broken.breaks_setup);

        let (_, outage) = play(&[Step::VerifySetup, Step::BaseSetup], None);
        assert!(!outage.breaks_setup);
        assert_eq!(
            outage.fault().unwrap(),
            "it failed. `setup` fails on the base commit"
        );
    }
}
