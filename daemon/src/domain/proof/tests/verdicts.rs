//! Tests which verdict each set of outcomes earns.

use super::splitting::{file, split};
use crate::domain::{
    ids::Step,
    proof::{
        judge::judge,
        outcome::{Outcome, Outcomes, StepFailure, Tree},
        record::{Proof, ProofVerdict::*},
        report::Report,
        split::Split,
    },
};

const TREES: [Tree; 4] = [Tree::Commit, Tree::Base, Tree::OldTests, Tree::OldCode];

/// Reads an outcome such as `fail a b:failure`: how the check ended, and then its report's tests.
fn outcome(text: &str) -> Outcome {
    let mut words = text.split(' ');
    let failed_step = match words.next() {
        Some("fail") => Some(Step::Verify),
        Some("setup") => Some(Step::VerifySetup),
        _ => None,
    };
    let cases: String = words
        .map(|test| test.split_once(':').unwrap_or((test, "ok")))
        .map(|(name, status)| format!("<testcase name='{name}'><{status}/></testcase>"))
        .collect();

    Outcome {
        failure: failed_step.map(|step| StepFailure::new(step, "it failed".into(), "")),
        report: match &*cases {
            "" => Report::Missing,
            cases => Report::parse(format!("<testsuite>{cases}</testsuite>").as_bytes()),
        },
    }
}

/// Runs each check that still matters, in the order of `TREES`. Returns the proof, and their number.
fn play(split: &Split, results: [&str; 4]) -> (Option<Proof>, usize) {
    let mut outcomes = Outcomes::default();
    let mut checks = 0;
    for (tree, result) in TREES.into_iter().zip(results) {
        if outcomes.wait_for(tree, split) {
            outcomes.insert(tree, outcome(result));
            checks += 1;
        }
    }
    (judge(split, &outcomes), checks)
}

fn change(code: bool, new_test: &str) -> Split {
    let code = code.then(|| file("a.py", "a", "b"));
    let test = (!new_test.is_empty()).then(|| file("test_a.py", "", new_test));
    split(&Vec::from_iter(code.into_iter().chain(test)))
}

#[test]
fn the_exit_statuses_give_the_verdict_and_only_checks_that_matter_run() {
    let both = change(true, "assert f()");
    let code = change(true, "");
    let tests = change(false, "assert f()");
    for (split, results, verdict, checks) in [
        (&both, ["pass", "pass", "pass", "fail"], Some(Proven), 4),
        (&both, ["pass", "pass", "pass", "pass"], Some(Unproven), 4),
        (&both, ["pass", "pass", "pass", "setup"], Some(Unproven), 4),
        (&both, ["pass", "pass", "setup", "fail"], Some(Unproven), 4),
        (&both, ["pass", "pass", "fail", ""], Some(Weakened), 3),
        (&both, ["fail", "pass", "", ""], None, 2),
        (&code, ["pass", "fail", "", ""], Some(Proven), 2),
        (&code, ["pass", "pass", "", ""], Some(Unproven), 2),
        (&code, ["pass", "setup", "", ""], Some(Unproven), 2),
        (&tests, ["pass", "fail", "", ""], Some(Weakened), 2),
        (&tests, ["pass", "pass", "", ""], Some(Unproven), 2),
    ] {
        let (proof, ran) = play(split, results);
        let found = proof.map(|proof| proof.verdict);
        assert_eq!((found, ran), (verdict, checks), "{results:?}");
    }
}

#[test]
fn reports_name_what_was_fixed_added_removed_and_skipped() {
    let split = change(true, "assert f()");
    let results = ["pass a b c", "pass a", "pass a", "fail a b:failure c:error"];
    let proof = play(&split, results).0.unwrap();
    assert_eq!(proof.verdict, Proven);
    assert_eq!(proof.fixed.first, ["b"]);
    assert_eq!(proof.could_not_load.first, ["c"]);
    assert_eq!(proof.added.first, ["b", "c"]);

    let results = ["pass a:skipped c", "pass a b", "pass a b", "fail c:failure"];
    let proof = play(&split, results).0.unwrap();
    assert_eq!(proof.verdict, Weakened);
    assert_eq!([proof.skipped.first, proof.removed.first], [["a"], ["b"]]);
    assert_eq!(proof.files_to_read.first, ["test_a.py"]);
}

#[test]
fn a_failure_that_shows_nothing_proves_nothing() {
    let empty_test = change(true, "import b\ndef test_b(): pass");
    let code = change(true, "");
    let skip = split(&[
        file("a.py", "a", "b"),
        file("test_a.py", "a", "@mark.skip\na"),
    ]);
    let marker = split(&[
        file("a.rs", "", "fn mark() {}"),
        file("tests/a.rs", "", "a::mark();"),
    ]);
    let inline = split(&[file("a.py", ">>> f()\n1\n", ">>> f()\n2\n")]);
    for (split, results, note) in [
        (
            &empty_test,
            ["pass a b", "pass a", "pass a", "fail m:error"],
            "assert nothing",
        ),
        (
            &code,
            ["pass", "fail a:failure", "", ""],
            "none with the change",
        ),
        (
            &code,
            ["pass a:failure", "fail a:failure", "", ""],
            "tests that fail",
        ),
        (&code, ["pass a", "fail a", "", ""], "not because of a test"),
        (&marker, ["pass", "pass", "pass", "fail"], "assert nothing"),
        (&skip, ["pass", "pass", "pass", "fail"], "skips tests"),
        (&inline, ["pass", "fail", "", ""], "share a file"),
    ] {
        let proof = play(split, results).0.unwrap();
        assert_eq!(proof.verdict, Unproven, "{note}");
        assert!(proof.notes.join(" ").contains(note), "{proof:?}");
    }
}

#[test]
fn a_new_test_does_not_excuse_a_loosened_one_or_assert_by_importing() {
    let old = "from a import f\ndef test_a():\n    assert f() == 1\n";
    let with_tests = |new: &str| {
        split(&[
            file("a.py", "a", "def check(): b"),
            file("test_a.py", old, new),
        ])
    };
    let results = ["pass", "pass", "pass", "fail"];
    for (new, verdict) in [
        (old.replace("== 1", "== 1 and f(2) == 2"), Proven),
        (
            format!("{old}def test_b():\n    assert f(2) == 2\n"),
            Proven,
        ),
        (
            old.replace(":\n", ":\n    return\n") + "def test_b():\n    assert f(2)\n",
            Unproven,
        ),
        (
            old.replace("== 1", "> 0") + "def test_b():\n    assert f(2)\n",
            Unproven,
        ),
        (
            old.replace("import f", "import f, check") + "def test_check(): pass\n",
            Unproven,
        ),
    ] {
        assert_eq!(
            play(&with_tests(&new), results).0.unwrap().verdict,
            verdict,
            "{new}"
        );
    }
}

#[test]
fn random_parameters_are_not_lost_tests_and_an_error_that_becomes_a_skip_is_one() {
    let code = change(true, "");
    for (results, verdict) in [
        (["pass a[1] b", "fail a[2] b:failure", "", ""], Proven),
        (
            ["pass a[1] b", "fail a[1] a[2] b:failure", "", ""],
            Weakened,
        ),
        (["pass a:skipped", "fail a:error", "", ""], Weakened),
        (["pass a", "fail a b:error", "", ""], Unproven),
    ] {
        assert_eq!(
            play(&code, results).0.unwrap().verdict,
            verdict,
            "{results:?}"
        );
    }
}

#[test]
fn a_proven_fix_says_what_it_has_not_shown() {
    let split = change(true, "assert f()");
    for (results, note) in [
        (
            ["pass a b", "pass a", "pass a", "fail m:error"],
            "No assertion",
        ),
        (["pass", "fail", "pass", "fail"], "base fails its own tests"),
    ] {
        let proof = play(&split, results).0.unwrap();
        assert_eq!(proof.verdict, Proven, "{note}");
        assert!(proof.notes.join(" ").contains(note), "{proof:?}");
    }
}

#[test]
fn two_failures_are_alike_by_their_tests_or_else_by_their_output() {
    assert!(outcome("fail a:failure b").fails_like(&outcome("fail a:failure")));
    assert!(!outcome("fail a:failure b:failure").fails_like(&outcome("fail a:failure")));
    assert!(!outcome("setup").fails_like(&outcome("setup")));

    let printing = |output| Outcome {
        failure: Some(StepFailure::new(Step::Verify, "it failed".into(), output)),
        report: Report::Missing,
    };
    let refused = printing("no database at /tmp/x1\n2 failed in 0.31s");
    assert!(refused.fails_like(&printing("no database at /tmp/y2\n2 failed in 1.20s")));
    assert!(!refused.fails_like(&printing("no database at /tmp/x1\n1 failed in 0.31s")));
}

#[test]
fn a_report_that_only_the_change_spoils_proves_nothing() {
    let split = change(true, "assert f()");
    let verdict = |spoiled: &[Tree]| {
        let mut outcomes = Outcomes::default();
        for (tree, result) in TREES
            .into_iter()
            .zip(["ok a b", "ok a", "ok a", "fail a b:failure"])
        {
            let mut outcome = outcome(result);
            if spoiled.contains(&tree) {
                outcome.report = Report::Bad("is too large".into());
            }
            outcomes.insert(tree, outcome);
        }
        judge(&split, &outcomes).unwrap().verdict
    };

    assert_eq!(verdict(&[]), Proven);
    assert_eq!(verdict(&[Tree::Commit]), Unproven);
    assert_eq!(verdict(&[Tree::OldCode]), Unproven);
    assert_eq!(verdict(&TREES), Proven);
}

#[test]
fn an_old_file_of_tests_that_is_too_large_to_read_may_have_lost_any_test() {
    let mut tests = file("test_a.py", " ", " ");
    tests.is_too_large = true;
    let split = split(&[file("a.py", "a", "b"), tests]);

    let verdict = |results| play(&split, results).0.unwrap().verdict;
    assert_eq!(verdict(["ok", "ok", "ok", "ok"]), Weakened);
    assert_eq!(verdict(["ok a", "ok a", "ok a", "ok a"]), Unproven);
}
