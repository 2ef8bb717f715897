//! What `verify` did on each mix of the base and the change.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{report::Report, split::Split};
use crate::domain::ids::{Digest, Step};

/// What differs between two runs of the same tests: times, addresses and temporary names.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?i)[0-9]+([.:,-][0-9]+)+ ?(s|ms)?|[0-9]+ ?(s|ms|µs|ns|sec\w*)\b|0x[0-9a-f]+",
        r"|\b[0-9a-f]{7,}\b|[0-9]{4,}|/tmp/\S+|\([0-9]+\)|/work/[0-9]+-[0-9]+/\w+",
    ))
    .expect("the pattern is valid")
});

/// The files that a check runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tree {
    /// The plan's commit.
    Commit,
    /// The parent of that commit.
    Base,
    /// The change's code with the base's tests.
    OldTests,
    /// The change's tests with the base's code.
    OldCode,
}

/// What one check showed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// How the check failed, or `None` if it passed.
    pub failure: Option<StepFailure>,
    pub report: Report,
}

/// The step of a check that failed, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepFailure {
    pub step: Step,
    /// A sentence, such as "`verify` exited with status 1".
    pub text: String,
    /// The digest of the step's last lines of output, without what differs from run to run.
    output: Digest,
    /// It was a service that failed, so the check has shown nothing about the code.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lost_a_service: bool,
}

/// The outcome of each check that has run.
#[derive(Debug, Default)]
pub struct Outcomes(BTreeMap<Tree, Outcome>);

impl StepFailure {
    /// Returns the failure of `step`. `output` is the end of its log.
    pub fn new(step: Step, text: String, output: &str) -> Self {
        // Tests that run side by side print their lines in any order.
        let output = NOISE.replace_all(output, "");
        let mut lines: Vec<_> = output.lines().map(str::trim).collect();
        lines.sort_unstable();

        let output = Digest::of(lines.join("\n"));
        Self {
            step,
            text,
            output,
            lost_a_service: false,
        }
    }

    /// Returns the failure of a `step` that ended because of one of its services.
    pub fn of_a_service(step: Step, text: String) -> Self {
        Self {
            lost_a_service: true,
            ..Self::new(step, text, "")
        }
    }
}

impl Outcome {
    /// Returns true if `setup` and `verify` both succeeded.
    pub fn passed(&self) -> bool {
        self.failure.is_none()
    }

    /// Returns true if `setup` failed. The tests did not run then, so they have shown nothing.
    pub fn failed_in_setup(&self) -> bool {
        self.failure.as_ref().is_some_and(|it| it.step.is_setup())
    }

    /// Returns true if a service failed. The tests have then shown nothing either.
    pub fn lost_a_service(&self) -> bool {
        self.failure.as_ref().is_some_and(|it| it.lost_a_service)
    }

    /// Returns true if the tests ran, and failed.
    pub fn failed_in_tests(&self) -> bool {
        !self.passed() && !self.failed_in_setup() && !self.lost_a_service()
    }

    /// Returns true if the tests fail in the same way here and in `other`.
    ///
    /// The names of the failing tests decide. Without names, the output does.
    pub fn fails_like(&self, other: &Self) -> bool {
        let (Some(one), Some(another)) = (&self.failure, &other.failure) else {
            return false;
        };
        if self.failed_in_setup() || other.failed_in_setup() || one.text != another.text {
            return false;
        }

        match (self.report.tests(), other.report.tests()) {
            (Some(ours), Some(theirs)) if !ours.failing().is_empty() => {
                ours.failing() == theirs.failing()
            }
            _ => one.output == another.output,
        }
    }
}

impl Outcomes {
    /// Returns the failure of a check of the change's code that lost a service, if any did.
    pub fn lost_service(&self) -> Option<&StepFailure> {
        let with_the_code = [Tree::Commit, Tree::OldTests].map(|tree| self.get(tree));
        let mut failures = with_the_code
            .into_iter()
            .flatten()
            .flat_map(|it| &it.failure);
        failures.find(|failure| failure.lost_a_service)
    }

    /// Records the outcome of the check on `tree`.
    pub fn insert(&mut self, tree: Tree, outcome: Outcome) {
        self.0.insert(tree, outcome);
    }

    /// Returns the outcome of the check on `tree`, if that has run.
    pub fn get(&self, tree: Tree) -> Option<&Outcome> {
        self.0.get(&tree)
    }

    /// Returns true if the check on `tree` has not run, and could still change the verdict.
    pub fn wait_for(&self, tree: Tree, split: &Split) -> bool {
        let has_failed = |tree| self.get(tree).is_some_and(|outcome| !outcome.passed());
        let is_a_mix = split.has_tests() && split.has_code();
        let is_weakened = self
            .get(Tree::OldTests)
            .is_some_and(Outcome::failed_in_tests);

        let matters = match tree {
            Tree::Commit | Tree::Base => true,
            Tree::OldTests => is_a_mix && !has_failed(Tree::Commit),
            Tree::OldCode => is_a_mix && !has_failed(Tree::Commit) && !is_weakened,
        };
        matters && self.get(tree).is_none()
    }

    /// Returns the outcome for the files of `tree`. A change with only one part has no mixes, so
    /// the commit or the base then has those files.
    pub(super) fn for_files_of(&self, tree: Tree, split: &Split) -> Option<&Outcome> {
        self.get(match tree {
            Tree::OldTests if !split.has_tests() => Tree::Commit,
            Tree::OldTests if !split.has_code() => Tree::Base,
            Tree::OldCode if !split.has_tests() => Tree::Base,
            Tree::OldCode if !split.has_code() => Tree::Commit,
            other => other,
        })
    }
}
