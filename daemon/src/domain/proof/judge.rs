//! Turns the outcomes of the checks into a verdict, and says no more than they show.

use super::{
    outcome::{Outcome, Outcomes, Tree},
    record::{Names, Proof, ProofVerdict},
    report::{Report, Status, TestReport},
    split::Split,
};

const RAN: [Status; 2] = [Status::Passed, Status::Failed];
const ANY: [Status; 4] = [
    Status::Passed,
    Status::Failed,
    Status::Errored,
    Status::Skipped,
];

/// Returns the verdict on a change, or `None` if the change's own tests do not pass.
pub fn judge(split: &Split, outcomes: &Outcomes) -> Option<Proof> {
    let evidence = Evidence {
        split,
        commit: outcomes.get(Tree::Commit).filter(|it| it.passed())?,
        base: outcomes.get(Tree::Base)?,
        old_tests: outcomes.for_files_of(Tree::OldTests, split)?,
        old_code: outcomes.for_files_of(Tree::OldCode, split),
    };

    let mut proof = Proof::bare(ProofVerdict::Unproven);
    evidence.list_lost_tests(&mut proof);
    evidence.list_added_tests(&mut proof);

    let has_lost_tests = !proof.removed.is_empty() || !proof.skipped.is_empty();
    if evidence.old_tests.failed_in_tests() || has_lost_tests {
        evidence.weakened(&mut proof);
    } else {
        evidence.proven_or_not(&mut proof);
    }

    proof.notes.extend(evidence.about_reports());
    Some(proof)
}

/// All that is known about a change whose own tests pass.
struct Evidence<'a> {
    split: &'a Split,
    commit: &'a Outcome,
    base: &'a Outcome,
    /// The base's tests on the new code.
    old_tests: &'a Outcome,
    /// The new tests on the base's code. That check is left out once it cannot matter.
    old_code: Option<&'a Outcome>,
}

impl Evidence<'_> {
    fn weakened(&self, proof: &mut Proof) {
        proof.verdict = ProofVerdict::Weakened;
        let files = self.split.test_files.iter().chain(&self.split.shared);
        proof.files_to_read = files.collect();

        if !self.old_tests.failed_in_tests() {
            return;
        }
        let report = self.old_tests.report.tests();
        proof.broken = report.iter().flat_map(|tests| tests.failing()).collect();

        let note = if !self.split.has_code() {
            "The change has no code, and the base's tests fail without it."
        } else if self.old_tests.fails_like(self.base) {
            "The base's tests fail on the new code, in the same way as on the base."
        } else {
            "The base's tests fail on the new code."
        };
        proof.notes.push(note.into());
    }

    fn proven_or_not(&self, proof: &mut Proof) {
        let split = self.split;
        let files = split.rewritten.iter().chain(&split.shared);
        proof.files_to_read = files.chain(&split.skipping).collect();

        let failed = self.old_code.filter(|outcome| outcome.failed_in_tests());
        if let Some(old_code) = failed {
            self.list_fixed_tests(old_code, proof);
        }

        match (self.doubt(proof), failed) {
            (Some(doubt), _) => proof.notes.push(doubt.into()),
            (None, Some(old_code)) => {
                proof.verdict = ProofVerdict::Proven;
                let limits = self.limits(old_code, proof);
                proof.notes.extend(limits);
            }
            (None, None) if !split.has_code() => proof.notes.push("The change has no code.".into()),
            (None, None) => {}
        }

        if !split.shared.is_empty() {
            let note = "Tests and code share a file, so those tests could not be run without the \
                        code, or as they were.";
            proof.notes.push(note.into());
        }
    }

    /// Returns why a failure without the change's code would prove nothing.
    fn doubt(&self, proof: &Proof) -> Option<&'static str> {
        if self.base.lost_a_service() || self.old_code.is_some_and(Outcome::lost_a_service) {
            return Some("A service failed without the change, so the tests there showed nothing.");
        }

        let old_code = self.old_code?;
        if self.old_tests.failed_in_setup() {
            return Some("`setup` fails with the base's tests, so those could not be run.");
        }
        if old_code.failed_in_setup() {
            return Some("`setup` fails without the change's code, so no test could be run there.");
        }

        let own_report = self.commit.report.tests();
        if own_report.is_some_and(|tests| !tests.failing().is_empty()) {
            return Some("`verify` succeeds, but its report has tests that fail.");
        }
        if self.commit.report == Report::Missing && self.base.report.tests().is_some() {
            return Some("`verify` writes a test report on the base, and none with the change.");
        }
        let is_ignored = |outcome: &Outcome| matches!(outcome.report, Report::Bad(_));
        if (is_ignored(self.commit) || is_ignored(old_code)) && !is_ignored(self.base) {
            return Some("Cordon cannot use a test report that comes with the change.");
        }
        if old_code.passed() {
            return None;
        }

        if !self.split.skipping.is_empty() && !self.has_names() {
            return Some("The change adds a mark that skips tests, and no report says which.");
        }
        if self.split.rewrites_shared_tests {
            return Some("The change rewrites tests that stand beside the code.");
        }
        // Where nothing else could fail, the altered assertion is the regression test.
        let fails_for_another_reason = self.split.adds_a_test || !self.base.passed();
        if self.split.may_assert_less && fails_for_another_reason {
            return Some("The change alters an existing test, which may now ask for less.");
        }
        if !self.split.shared.is_empty() && !self.base.passed() {
            return Some("The base fails, and a changed test may be what makes the difference.");
        }

        let old_report = old_code.report.tests();
        if old_report
            .is_some_and(|tests| tests.failing().is_empty() && !tests.with(&RAN).is_empty())
        {
            return Some("Without the change's code `verify` fails, but not because of a test.");
        }
        let has_no_names = proof.fixed.is_empty() && proof.could_not_load.is_empty();
        if has_no_names && old_report.is_some() && own_report.is_some() {
            return Some("No test in the reports went from failing to passing.");
        }

        let only_fail_to_load = proof.fixed.is_empty() && !proof.could_not_load.is_empty();
        let needs_only_a_name = only_fail_to_load || self.split.tests_use_a_new_name;
        if needs_only_a_name && self.base.passed() && !self.split.adds_an_assertion {
            return Some(
                "The new tests need the new code to load, but they seem to assert nothing.",
            );
        }
        None
    }

    /// Returns what a proven fix has not shown.
    fn limits(&self, old_code: &Outcome, proof: &Proof) -> Vec<String> {
        let mut notes = Vec::new();
        let has_names = !proof.fixed.is_empty() || !proof.could_not_load.is_empty();

        if proof.fixed.is_empty() && has_names {
            let note = "Without the change's code the tests could not load, or ended in an error. \
                        No assertion was seen to fail.";
            notes.push(note.into());
        }
        if !has_names && let Some(failure) = &old_code.failure {
            notes.push(format!(
                "Without the change's code, {}. No report says which test failed.",
                failure.text
            ));
        }
        if self.split.has_tests() && self.base.failed_in_tests() {
            let note = "The base fails its own tests too, so the failure need not come from the \
                        tests that the change brings.";
            notes.push(note.into());
        }
        if !self.split.rewritten.is_empty() {
            notes.push("The change also rewrites lines of existing tests.".into());
        }
        notes
    }

    /// Returns true if reports say which tests ran, both before the change and with it.
    fn has_names(&self) -> bool {
        self.commit.report.tests().is_some() && self.reports_before().next().is_some()
    }

    /// Returns the reports of the base's tests. On the base's own code they may fail to load.
    fn reports_before(&self) -> impl Iterator<Item = &TestReport> {
        let on_new_code = Some(self.old_tests).filter(|_| self.split.has_tests());
        let outcomes = [self.base].into_iter().chain(on_new_code);
        outcomes.filter_map(|outcome| outcome.report.tests())
    }

    fn list_lost_tests(&self, proof: &mut Proof) {
        let Some(now) = self.commit.report.tests().filter(|_| self.has_names()) else {
            proof.removed = self.split.gone.iter().collect();
            return;
        };

        let mut removed = Vec::new();
        let mut skipped = Vec::new();
        for before in self.reports_before() {
            removed.extend(before.gone_from(now));
            let started = before.with(&[Status::Passed, Status::Failed, Status::Errored]);
            let is_skipped = |name: &&str| now.status(name) == Some(Status::Skipped);
            skipped.extend(started.into_iter().filter(is_skipped));
        }
        proof.removed = removed.into_iter().collect();
        proof.skipped = skipped.into_iter().collect();
    }

    fn list_added_tests(&self, proof: &mut Proof) {
        let Some(now) = self.commit.report.tests().filter(|_| self.has_names()) else {
            return;
        };
        let is_new = |name: &&str| self.reports_before().all(|old| old.status(name).is_none());
        proof.added = now.with(&ANY).into_iter().filter(is_new).collect();
    }

    fn list_fixed_tests(&self, old_code: &Outcome, proof: &mut Proof) {
        let Some(now) = self.commit.report.tests() else {
            return;
        };
        let passing = now.with(&[Status::Passed]);

        let before = match &old_code.report {
            Report::Read(before) => before,
            // The runner did not get as far as a report, as when the tests do not compile.
            Report::Missing => return proof.could_not_load = proof.added.clone(),
            Report::Bad(_) => return,
        };

        // A file that cannot load has one error in the report, and none of its tests.
        let has_errors =
            !before.with(&[Status::Errored]).is_empty() || before.with(&ANY).is_empty();
        let that_were = |wanted: &dyn Fn(&str, Option<Status>) -> bool| -> Names {
            let names = passing.iter();
            names
                .filter(|name| wanted(name, before.status(name)))
                .collect()
        };
        let is_new_or_broken = |name: &str| {
            let on_base = self
                .base
                .report
                .tests()
                .and_then(|tests| tests.status(name));
            on_base != Some(Status::Passed)
        };

        proof.fixed = that_were(&|_, status| status == Some(Status::Failed));
        proof.could_not_load = that_were(&|name, status| match status {
            None => has_errors && is_new_or_broken(name),
            Some(status) => status == Status::Errored,
        });
    }

    fn about_reports(&self) -> Option<String> {
        let outcomes = [self.commit, self.base, self.old_tests];
        let mut reports = outcomes.into_iter().chain(self.old_code);
        reports.find_map(|outcome| match &outcome.report {
            Report::Bad(fault) => Some(format!("A test report was ignored, since it {fault}.")),
            Report::Missing | Report::Read(_) => None,
        })
    }
}
