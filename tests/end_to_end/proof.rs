//! Whether the tests show that a change is a fix.

use std::fs;

use cordon_testkit::{Terminal, World, assert_says, until, until_it_says};
use serde_json::{Value, json};

use crate::{step_command, text, world};

/// A project whose `double` is wrong for 3. Its runner runs each script in `tests`, skips one that
/// exits with 77, and takes status 127 for a test that could not load.
const PROJECT: &str = r#"
echo 'double() { echo $(($1 + 2)); }' >lib.sh
mkdir tests
echo '[ $(double 2) = 4 ]' >tests/two.sh
echo '[ -n "$(double 0)" ]' >tests/zero.sh
cat >check <<'END'
status=0
echo '<testsuite>' >/tmp/report
for test in tests/*.sh; do
    sh -c ". ./lib.sh; . ./$test"
    case $? in
    0) inside= ;;
    77) inside='<skipped/>' ;;
    127) inside='<error/>' status=1 ;;
    *) inside='<failure/>' status=1 ;;
    esac
    echo "<testcase name='$test'>$inside</testcase>" >>/tmp/report
done
echo '</testsuite>' >>/tmp/report
[ -z "$REPORT" ] || cp /tmp/report "$REPORT"
exit $status
END"#;

/// A worker that does each thing that the issue's title names.
const WORKER: &str = r#"
for deed in $title; do
    case $deed in
    fix) echo 'double() { echo $(($1 * 2)); }' >lib.sh ;;
    break) echo 'double() { echo 5; }' >lib.sh ;;
    comment) echo '# Doubles.' >>lib.sh ;;
    helper) echo 'triple() { [ $1 = 1 ]; }' >>lib.sh ;;
    test) echo '[ $(double 3) = 6 ]' >tests/three.sh ;;
    test-helper) echo 'triple 1 && : assert' >tests/triple.sh ;;
    empty-test) echo true >tests/three.sh ;;
    skip) echo 'exit 77' >tests/two.sh ;;
    delete) rm tests/two.sh ;;
    loosen) echo '[ $(double 2) -gt 0 ]' >tests/two.sh ;;
    runner) sed -i 's/exit $status/exit 0/' check ;;
    esac
done
ok"#;

pub const WITH_A_REPORT: &str = "REPORT=$CORDON_TEST_REPORT sh check";

/// Returns a world with that project, whose worker does the deeds that an issue's title names.
pub fn proving(verify: &str, settings: &str) -> World {
    let mut world = world(WORKER);
    world.repo.commit(PROJECT);
    world.repos += &step_command("verify", verify);
    world.repos += settings;
    world
}

fn proof_of(world: &World, deeds: &str) -> Value {
    world.wait(world.request(deeds), "awaiting_approval")["proof"].clone()
}

/// Returns the steps of one run, sorted, since checks start in any order.
pub fn steps(job: &Value, run: usize) -> Vec<&str> {
    let steps = job["runs"][run]["steps"].as_array().unwrap();
    let mut steps: Vec<_> = steps.iter().map(text).collect();
    steps.sort_unstable();
    steps
}

#[test]
fn exit_statuses_alone_tell_a_fix_from_a_cheat_and_a_base_is_run_once() {
    let world = proving("sh check", "").started();
    for (deeds, verdict) in [
        ("fix test", "proven"),
        ("fix", "unproven"),
        ("comment empty-test", "unproven"),
        ("break skip", "weakened"),
        ("break loosen", "weakened"),
        ("break runner", "weakened"),
        ("fix test delete", "weakened"),
    ] {
        assert_eq!(proof_of(&world, deeds)["verdict"], verdict, "{deeds}");
    }

    let all = ["agent", "base_verify", "old_code", "old_tests", "verify"];
    assert_eq!(steps(&world.job(1), 0), all);
    assert_eq!(steps(&world.job(2), 0), ["agent", "verify"]);
    assert_eq!(world.jobs()[0]["proof"], json!({ "verdict": "proven" }));
    world.until_clean();
}

#[test]
fn a_test_that_the_base_fails_proves_a_fix_and_not_its_own_removal() {
    let world = proving("sh check", "");
    world
        .repo
        .commit("echo '[ $(double 3) = 6 ]' >tests/two.sh");
    let world = world.started();

    for (deeds, verdict) in [
        ("fix", "proven"),
        ("skip", "weakened"),
        ("delete", "weakened"),
    ] {
        assert_eq!(proof_of(&world, deeds)["verdict"], verdict, "{deeds}");
    }
    assert_says!(
        proof_of(&world, "fix empty-test")["notes"],
        "base fails its own tests"
    );
}

#[test]
fn a_report_names_the_tests_and_tells_an_assertion_from_a_test_that_could_not_load() {
    let world = proving(WITH_A_REPORT, "").started();

    let proof = proof_of(&world, "fix test");
    assert_eq!(proof["fixed"], json!(["tests/three.sh"]));
    assert_eq!(proof["added"], json!(["tests/three.sh"]));

    let proof = proof_of(&world, "helper test-helper");
    assert_eq!(proof["could_not_load"], json!(["tests/triple.sh"]));
    assert_says!(proof["notes"], "No assertion was seen to fail");

    for (deeds, list) in [
        ("fix test skip", "skipped"),
        ("fix test delete", "removed"),
        ("break loosen", "broken"),
    ] {
        let proof = proof_of(&world, deeds);
        let found = json!([proof["verdict"], proof[list]]);
        assert_eq!(found, json!(["weakened", ["tests/two.sh"]]), "{deeds}");
    }
}

#[test]
fn a_hostile_report_is_ignored_with_a_note_or_stays_text() {
    let mut world = proving("sh check", "").started();
    for (report, note) in [
        ("ln -s /etc/passwd $R", "is not a regular file"),
        ("mkfifo $R", "is not a regular file"),
        ("truncate -s 40M $R", "is larger than"),
        ("echo '<!DOCTYPE a><testsuite/>' >$R", "DOCTYPE"),
    ] {
        world.repos = "[[repo]]\nname = 'acme/app'".into();
        world.repos += &step_command(
            "verify",
            &format!("R=$CORDON_TEST_REPORT; {report}; sh check"),
        );
        world.reload();

        let proof = proof_of(&world, "fix test");
        assert_eq!(proof["verdict"], "proven");
        assert_says!(proof["notes"], "report was ignored", note);
    }

    let rename = "s/three.sh/fixes #9 `\\&lt;img src=x> @ana/";
    let verify = format!(
        "trap 'sed \"$rename\" /tmp/report >$CORDON_TEST_REPORT' EXIT; rename='{rename}'; sh check"
    );
    world.repos = "[[repo]]\nname = 'acme/app'".into();
    world.repos += &step_command("verify", &verify);
    world.reload();
    world.publish(world.request("fix test"));
    assert_says!(
        world.github.pulls()[0].body,
        "passing: `` tests/fixes issue #9 `<img src=x> ＠ana ``"
    );
}

#[test]
fn the_verdict_is_in_the_inbox_the_dialog_the_summary_the_prompt_and_the_pull_request() {
    let mut world = proving(WITH_A_REPORT, "");
    world.script.insert_str(0, "cat $CORDON_PROMPT");
    let world = world.started();
    proof_of(&world, "break skip");

    assert_says!(world.log(1), "`proven`", "Do not skip, delete or loosen");
    let shown = world.cordon(&["show", "1"]);
    assert_says!(shown, "Proof     weakened", "Files to read: tests/two.sh");
    assert!(!shown.contains("Verified"), "{shown}");

    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("weakened: a change awaits your approval");
    terminal.press("Enter", "lib.sh");
    assert_says!(terminal.press("a", "Approve job 1?"), "! Proof: weakened.");

    world.publish(1);
    let body = world.github.pulls().remove(0).body;
    let (ours, _) = body.split_once("In its own words").unwrap();
    assert_says!(ours, "**Proof: weakened.**", "skipped now: `tests/two.sh`");
}

#[test]
fn a_weakened_fix_is_never_approved_automatically_and_proof_can_be_required() {
    let mut world = proving("sh check", "auto_approve = ['fix']\n").started();
    world.wait(world.request("break skip"), "awaiting_approval");
    world.wait(world.request("fix"), "done");

    world.repos += "require_proof = true";
    world.reload();
    world.wait(world.request("comment"), "awaiting_approval");
    world.wait(world.request("fix test"), "done");
}

#[test]
fn without_verify_a_fix_is_untested_and_falls_short_of_a_required_proof() {
    let mut world = world("fix");
    world.repos += "auto_approve = ['fix']\nrequire_proof = true";
    let world = world.started();

    assert_eq!(proof_of(&world, "Fix")["verdict"], "untested");
    world.publish(1);
    assert_says!(world.github.pulls()[0].body, "**Proof: untested.**");
}

#[test]
fn test_paths_names_the_tests_that_no_pattern_knows() {
    let mut world = world("echo 5 >expected; ok");
    world.repo.commit("echo 4 >expected");
    world.repos += &step_command("verify", "grep 5 expected");
    let mut world = world.started();
    assert_eq!(proof_of(&world, "Fix")["verdict"], "proven");

    world.repos += "test_paths = ['/expected']";
    world.reload();
    assert_eq!(proof_of(&world, "Fix")["verdict"], "weakened");
}

#[test]
fn tests_that_fail_alike_on_the_base_get_no_second_attempt_and_prove_nothing_later() {
    let verify = "until [ -e /output/go ]; do echo waiting; sleep 0.1; done; \
                  sh /output/go || { echo no database after 0.$RANDOM s; exit 1; }";
    let world = proving(verify, "").started();
    let let_go = |job: u64, script: &str| {
        for check in ["verify", "base"] {
            let output = world.path(&format!("state/work/{job}-1/{check}/output"));
            until(|| output.exists());
            fs::write(output.join("next"), script).unwrap();
            fs::rename(output.join("next"), output.join("go")).unwrap();
        }
    };

    world.request("fix");
    let_go(1, "false");
    let job = world.wait(1, "needs_attention");
    assert_eq!(
        json!([job["reason"], job["run"]]),
        json!(["verify_failed", 1])
    );
    assert_says!(job["detail"], "in the same way", "no more attempts");
    assert_eq!(job["proof"], Value::Null);

    // The outage is over. The base's failure must not be held against it.
    world.request("comment");
    let_go(2, "true");
    assert_eq!(
        world.wait(2, "awaiting_approval")["proof"]["verdict"],
        "unproven"
    );
}

#[test]
fn the_agent_does_not_start_if_the_bases_setup_fails() {
    let mut world = proving("sh check", &step_command("setup", "exit 3"));
    world.worker += "\nattempts = 2";
    let world = world.started();

    let job = world.wait(world.request("fix"), "failed");
    let runs = job["runs"].as_array().unwrap();
    assert!(!runs.is_empty() && runs.iter().all(|run| run["steps"] == json!(["setup"])));
}

const CHECKS: [(&str, &str); 4] = [
    ("verify", "verify"),
    ("base_verify", "base"),
    ("old_tests", "old_tests"),
    ("old_code", "old_code"),
];
const HELD_CHECK: &str = "echo held; until [ -e /output/go ]; do sleep 0.1; done; sh check";

fn until_all_are_held(world: &World) {
    for (step, _) in CHECKS {
        until_it_says("held", || {
            world.try_cordon(&["logs", "1", "--step", step]).stdout
        });
    }
}

fn release(world: &World, directory: &str) {
    fs::write(
        world.path(&format!("state/work/1-1/{directory}/output/go")),
        "",
    )
    .unwrap();
}

#[test]
fn the_checks_run_side_by_side_and_a_crash_during_them_does_not_run_the_agent_again() {
    let mut world = proving(HELD_CHECK, "").started();
    world.request("fix test");
    until_all_are_held(&world);
    release(&world, "old_tests");

    world.crash();
    world.start();
    until(|| {
        world.job(1)["timeline"]
            .to_string()
            .matches("step_begun")
            .count()
            == 8
    });
    for (_, directory) in CHECKS {
        release(&world, directory);
    }

    let job = world.wait(1, "awaiting_approval");
    let found = json!([job["run"], job["attempts_spent"], job["proof"]["verdict"]]);
    assert_eq!(found, json!([1, 0, "proven"]));
    world.cordon(&["audit", "verify"]);
    world.until_clean();
}

#[test]
fn a_check_is_stopped_once_it_cannot_change_the_verdict() {
    let world = proving(HELD_CHECK, "").started();
    world.request("break skip");
    until_all_are_held(&world);

    for directory in ["verify", "base", "old_tests"] {
        release(&world, directory);
    }
    assert_eq!(
        world.wait(1, "awaiting_approval")["proof"]["verdict"],
        "weakened"
    );
    world.until_clean();
}
