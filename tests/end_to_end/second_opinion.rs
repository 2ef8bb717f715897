//! A reviewer's opinion on each fix, and the table that says who reviews.

use std::fs;

use cordon_testkit::{
    Terminal, World, assert_says,
    github::{Fault, From, TOKEN},
    model::ModelServer,
    until, until_it_says,
};
use serde_json::{Value, json};

use crate::{
    gateway::{chat_reply, with_model},
    review::after_poll,
    step_command, text, world,
};

/// The functions with which a reviewer gives its result.
const VERDICTS: &str = r#"
judge() { echo '{"status":"success","summary":"Looked.","verdict":"pass","findings":['"$1"']}'; }
pass() { judge >$CORDON_RESULT; }
block() {
    judge '{"severity":"blocking","title":"Still wrong","body":"Mend it.","path":"README.md",
            "line":2,"reproduce":"'"${1:-! grep fixed README.md}"'"}' >$CORDON_RESULT
}
"#;
const AUTOMATIC: &str = "auto_approve = ['fix', 'revise']\n";
const ASK_THE_MODEL: &str = r#"ask /v1/chat/completions '{"model":"'$CORDON_MODEL'"}'"#;
const REVIEWERS_KEY: &str = "the-reviewers-own-key-0123456789";

/// Returns a script that plays the worker or the reviewer, whichever it is started as.
fn both(worker: &str, reviewer: &str) -> String {
    format!("{VERDICTS}\nif [ $CORDON_KIND = review ]; then\n{reviewer}\nelse\n{worker}\nfi")
}

fn asking(worker: &str, reviewer: &str, settings: &str) -> World {
    let mut world = world(&both(worker, reviewer));
    world.repos += &format!("second_opinion = true\n{settings}");
    world
}

fn log_of(world: &World, job: u64, step: &str) -> String {
    let job = job.to_string();
    world.try_cordon(&["logs", &job, "--step", step]).stdout
}

fn release(world: &World, step: &str) {
    let file = world.path(&format!("state/work/1-1/{step}/output/go"));
    fs::write(file, "").unwrap();
}

/// Returns how often a step of job 1 was begun.
fn starts_of(world: &World, step: &str) -> usize {
    let job = world.job(1);
    let timeline = job["timeline"].as_array().unwrap().iter();
    let is_a_start = |entry: &&Value| entry["event"] == "step_begun" && entry["step"] == step;
    timeline.filter(is_a_start).count()
}

/// Gives the reviewer a model on a server of its own, with a key of its own.
fn add_reviewers_model(world: &mut World, settings: &str) -> ModelServer {
    let server = ModelServer::start();
    world.repos += &format!(
        "[repo.reviewer.model]\nurl = '{}'\nname = 'critic'\nkey.env = 'REVIEWERS_KEY'\n{settings}",
        server.url
    );
    let variable = ("REVIEWERS_KEY".into(), REVIEWERS_KEY.into());
    world.environment.push(variable);
    server
}

#[test]
fn a_reviewer_reads_each_fix_and_revision_in_a_fresh_sandbox_before_it_is_published() {
    let worker = "echo left >$output/left; echo scratch >.gitignore; touch scratch; fix";
    let reviewer = "cat $CORDON_PROMPT $CORDON_JOB; echo diff: $(grep ^+fixed $CORDON_DIFF); \
                    echo files: $(ls) $(ls $output); echo head: $(git rev-parse HEAD); pass";
    let checks = step_command("setup", "touch /output/ready") + &step_command("verify", "true");
    let world = asking(worker, reviewer, &format!("{AUTOMATIC}{checks}")).started();

    let job = world.wait(world.request("Mend the greeting"), "done");
    let commit = text(&job["plan"]["actions"][0]["commit"]);
    assert_says!(
        log_of(&world, 1, "second_opinion"),
        "This is a second opinion",
        "Proof: unproven",
        "Mend the greeting\n<<<END",
        "+fixed\n\n<<<END",
        r#""kind": "review""#,
        format!(r#""sha": "{commit}""#),
        "diff: +fixed\n",
        "files: README.md ready\n",
        format!("head: {commit}")
    );
    let opinion =
        json!({ "verdict": "pass", "summary": "Looked.", "failure": null, "spend": null });
    assert_eq!(job["second_opinion"], opinion);
    assert_eq!(world.jobs()[0]["second_opinion"]["verdict"], "pass");

    let pull = world.github.pull(2);
    pull.review("maintainer", "CHANGES_REQUESTED", "Make it blue");
    let revision = after_poll(&world, 2, "done");
    assert_eq!(revision["second_opinion"]["verdict"], "pass");
    assert_says!(log_of(&world, 2, "second_opinion"), "Make it blue");
    world.cordon(&["audit", "verify"]);
    world.until_clean();
}

#[test]
fn blocking_findings_go_back_to_the_worker_which_goes_on_from_its_changes() {
    let worker = "cat $CORDON_PROMPT; if grep -q fixed README.md; then touch mended; ok; \
                  else fix; fi";
    let reviewer = "cat $CORDON_PROMPT; if [ -e mended ]; then pass; else block; fi";
    let world = asking(worker, reviewer, AUTOMATIC).started();

    let job = world.wait(world.request("Fix"), "done");
    let found = json!([job["run"], job["attempts_spent"], job["findings"]]);
    assert_eq!(found, json!([2, 1, []]));
    assert_says!(world.cordon(&["diff", "1"]), "+fixed", "mended");

    let prompt = world.log(1);
    let (_, findings) = prompt
        .split_once("## The reviewer's blocking findings\n\n<<<BEGIN")
        .unwrap();
    let (fenced, _) = findings.split_once("<<<END").unwrap();
    assert_says!(fenced, "README.md:2: Still wrong", "Mend it.", "Reproduced");
    assert_says!(log_of(&world, 1, "second_opinion"), "Still wrong");
}

#[test]
fn what_is_left_shows_at_the_gate_and_stops_automatic_approval() {
    let mut world = asking("fix", "block", AUTOMATIC);
    world.worker += "\nattempts = 2";
    world.start();

    let job = world.wait(world.request("Fix"), "awaiting_approval");
    let found = json!([job["run"], job["second_opinion"]["verdict"]]);
    assert_eq!(found, json!([2, "fail"]));
    assert_eq!(job["findings"][0]["reproduced"], true);
    assert_says!(job["cautions"], "The second opinion objects: Still wrong");
    assert_says!(
        world.cordon(&["show", "1"]),
        "Second opinion: FAIL",
        "1. BLOCKING: Still wrong\n  README.md:2",
        "Reproduced: ",
        "logs 1 --step second_opinion"
    );
    assert_eq!(world.github.writes(), [""; 0]);

    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("a change, against a second opinion");
    terminal.press("Enter", "+fixed");
    terminal.press("6", "Second opinion: FAIL");

    let digest = text(&job["plan"]["digest"]);
    world.cordon(&["edit", "1", "--plan", digest, "--message", "Other words"]);
    assert_eq!(world.job(1)["findings"], job["findings"]);
    world.publish(1);
}

#[test]
fn a_reviewer_that_gives_no_review_costs_neither_the_fix_nor_an_attempt() {
    let reviewer = r#"case $title in
        Exit) pass; exit 3 ;;
        Silence) ;;
        Ask) echo '{"status":"question","summary":"Which?"}' >$CORDON_RESULT ;;
        Mutate) echo more >>README.md; pass ;;
        Hang) sleep 600 ;;
        esac"#;
    let settings = format!("{AUTOMATIC}[repo.reviewer]\ntimeout = '5s'\n");
    let world = asking("fix", reviewer, &settings).started();

    let cases = [
        ("Hang", "the reviewer ran past its `timeout` of 5s"),
        ("Exit", "the reviewer exited with status 3"),
        ("Silence", "the result file"),
        ("Ask", "the reviewer asked a question"),
        ("Mutate", "the reviewer changed README.md"),
    ];
    for (id, why) in cases.map(|(title, why)| (world.request(title), why)) {
        let job = world.wait(id, "awaiting_approval");
        let verdict = &job["second_opinion"]["verdict"];
        let found = json!([job["run"], job["attempts_spent"], verdict]);
        assert_eq!(found, json!([1, 0, "not_given"]), "{why}");
        let caution = format!("There is no second opinion: {why}");
        assert_says!(job["cautions"], caution);

        let diff = world.cordon(&["diff", &id.to_string()]);
        assert!(diff.contains("+fixed") && !diff.contains("+more"), "{diff}");
    }
    world.until_clean();
}

#[test]
fn a_pass_is_in_doubt_if_setup_showed_the_reviewer_other_files() {
    let worker = "echo 'echo hello >README.md' >install; fix";
    let setup = step_command("setup", "[ ! -e install ] || sh install");
    let world = asking(worker, "pass", &format!("{AUTOMATIC}{setup}")).started();

    let job = world.wait(world.request("Fix"), "awaiting_approval");
    assert_eq!(job["second_opinion"]["verdict"], "in_doubt");
    assert_says!(job["cautions"], "as it is: `setup` changed README.md");
    assert_says!(world.cordon(&["show", "1"]), "Second opinion: IN DOUBT");
}

#[test]
fn no_reviewer_is_paid_for_a_change_that_fails_or_adds_a_secret() {
    let worker = format!("[ $title = Fail ] && touch broken || echo {TOKEN} >leak; fix");
    let mut world = asking(&worker, "pass", &step_command("verify", "test ! -e broken"));
    world.worker += "\nattempts = 1";
    world.start();

    for (title, reason) in [("Fail", "verify_failed"), ("Leak", "secret_found")] {
        let job = world.wait(world.request(title), "needs_attention");
        let found = json!([job["reason"], job["second_opinion"]]);
        assert_eq!(found, json!([reason, null]));
        assert!(!job["runs"].to_string().contains("second_opinion"));
    }
}

#[test]
fn the_reviewer_has_its_own_command_provider_and_budget_for_opinions_and_for_reviews() {
    let worker = format!("{ASK_THE_MODEL}; fix");
    let (mut world, workers_server) = with_model("openai", &worker, "");
    let reviewer = format!(
        r#"{VERDICTS}
        env; cat $CORDON_PROMPT
        wget -q -O - --header "Authorization: Bearer $CORDON_MODEL_TOKEN" \
            --post-data '{{"model":"critic"}}' $CORDON_MODEL_URL/v1/chat/completions
        grep -q '"title": "Spend"' $CORDON_JOB && sleep 600
        pass"#
    );
    world.repos += &format!(
        "second_opinion = true\nreview = true\n\
         [repo.reviewer]\ncommand = {}\ninstructions = 'Be strict.'\n",
        json!(["sh", "-c", reviewer])
    );
    let reviewers_server = add_reviewers_model(&mut world, "max_tokens_per_run = 500");
    world.start();

    // What the worker spent is past the reviewer's budget, and does not count against it.
    workers_server.queue(chat_reply(1000, 0, 0));
    reviewers_server.queue(chat_reply(70, 0, 0));
    let job = world.wait(world.request("Fix"), "awaiting_approval");
    let opinion = &job["second_opinion"];
    let tokens = [&opinion["spend"]["tokens"], &job["spend"]["tokens"]];
    assert_eq!(opinion["verdict"], "pass");
    assert_eq!(tokens, [70, 1070]);
    let log = log_of(&world, 1, "second_opinion");
    assert_says!(log, "CORDON_MODEL=critic", "Be strict.");
    assert!(!log.contains(REVIEWERS_KEY));
    let evidence = world.json(&["evidence", "1", "--step", "second_opinion"]);
    assert_says!(evidence, r#""model":"critic""#);

    workers_server.queue(chat_reply(1, 0, 0));
    reviewers_server.queue(chat_reply(501, 0, 0));
    let job = world.wait(world.request("Spend"), "awaiting_approval");
    assert_says!(job["cautions"], "spent its `max_tokens_per_run`");
    assert_eq!(job["run"], 1);

    reviewers_server.queue(chat_reply(5, 0, 0));
    let github = &world.github;
    github.open_pull("maintainer", From::SameRepository, "echo a >a");
    let review = after_poll(&world, 3, "awaiting_approval");
    assert_eq!(review["spend"]["tokens"], 5);
    assert_says!(world.log(3), "Be strict.");

    let has_the_key = |server: &ModelServer| -> Vec<_> {
        let requests = server.requests().into_iter();
        requests.map(|it| it.head.contains(REVIEWERS_KEY)).collect()
    };
    assert_eq!(has_the_key(&workers_server), [false; 2]);
    assert_eq!(has_the_key(&reviewers_server), [true; 3]);
}

#[test]
fn the_reviewers_key_is_a_secret_like_any_other() {
    let worker = format!("echo {REVIEWERS_KEY} | tee leak; ok");
    let (mut world, _server) = with_model("openai", &worker, "");
    let _reviewers_server = add_reviewers_model(&mut world, "");
    world.start();

    let job = world.wait(world.request("Fix"), "needs_attention");
    assert_eq!(job["reason"], "secret_found");
    assert!(!world.log(1).contains(REVIEWERS_KEY));
    assert_says!(world.cordon(&["stop-all"]), "REVIEWERS_KEY");

    world.environment.retain(|it| it.0 != "REVIEWERS_KEY");
    let refusal = world.refused(&["config", "check"]);
    assert_says!(refusal, "repo.reviewer.model.key");
}

#[test]
fn a_crash_runs_neither_the_agent_nor_the_reviewer_again() {
    let command = "echo held; until [ -e /output/go ]; do sleep 0.05; done";
    let reviewer = format!("hold; {ASK_THE_MODEL}; block '{command}'");
    let (mut world, server) = with_model("openai", &both("fix", &reviewer), "");
    world.repos += "second_opinion = true\n";
    world.worker += "\nattempts = 1";
    server.queue(chat_reply(70, 0, 0));
    world.start();
    world.request("Fix");

    // The first crash comes while the reviewer runs, and the second after it has finished.
    until_it_says("holding", || log_of(&world, 1, "second_opinion"));
    world.crash();
    let socket = world.path("state/sandboxes/oci/1-1-second_opinion/link/gateway.sock");
    fs::remove_file(&socket).unwrap();
    world.start();
    until(|| socket.exists());
    release(&world, "second_opinion");

    until_it_says("held", || log_of(&world, 1, "reproduce_1"));
    world.crash();
    world.start();
    until(|| starts_of(&world, "reproduce_1") == 2);
    release(&world, "reproduce_1");

    let job = world.wait(1, "awaiting_approval");
    let opinion = &job["second_opinion"];
    let found = json!([job["run"], opinion["verdict"], opinion["spend"]["tokens"]]);
    assert_eq!(found, json!([1, "fail", 70]));
    assert_eq!(starts_of(&world, "second_opinion"), 1);
    world.cordon(&["audit", "verify"]);
    world.until_clean();
}

#[test]
fn a_reviewer_whose_sandbox_is_lost_starts_again_and_the_agent_does_not() {
    let mut world = asking("fix", "hold; pass", "").started();
    world.request("Fix");
    until_it_says("holding", || log_of(&world, 1, "second_opinion"));

    world.crash();
    let name = format!("cordon-{}-1-1-second_opinion", world.installation());
    cordon_testkit::docker(&["rm", "--force", &name]);
    world.start();
    until(|| starts_of(&world, "second_opinion") == 2);
    release(&world, "second_opinion");

    let job = world.wait(1, "awaiting_approval");
    let found = json!([job["run"], job["second_opinion"]["verdict"]]);
    assert_eq!(found, json!([1, "pass"]));
}

#[test]
fn an_automatic_approval_lapses_if_the_config_asks_for_an_opinion_before_publishing() {
    let mut world = world("hold; fix");
    world.repos += AUTOMATIC;
    world.start();
    world.until_held(world.request("Fix"));

    let outage = Fault::status(503, "Down");
    world.github.inject("GET /repos/acme/app", 1000, outage);
    world.release(1, 1);
    until(|| {
        let job = world.job(1);
        job["state"] == "publishing" && job["wait"].is_object()
    });

    world.stop();
    world.github.clear_faults();
    world.repos += "second_opinion = true\n";
    world.start();
    world.wait(1, "awaiting_approval");
    assert_eq!(world.github.writes(), [""; 0]);
}

#[test]
fn a_moved_change_keeps_its_opinion_and_says_what_that_was_about() {
    let mut world = asking("fix", "block", "");
    world.worker += "\nattempts = 1";
    world.repo.sh("git branch main");
    world.repo.commit("echo unreleased >unreleased");
    world.start();
    let before = world.wait(world.request("Fix"), "awaiting_approval");

    world.repo.sh("git switch -q main");
    world.cordon(&["poll"]);
    world.cordon(&["replan", "1"]);
    let job = world.wait(1, "awaiting_approval");
    assert_eq!(job["findings"], before["findings"]);
    assert_says!(job["cautions"], "objects", "before it was moved");
    assert_eq!(starts_of(&world, "second_opinion"), 1);
}

#[test]
fn at_tier_0_the_findings_are_delivered_with_the_patch() {
    let patch = "--- a/README.md\n+++ b/README.md\n@@ -1 +1,2 @@\n hello\n+fixed\n";
    let result = json!({ "status": "success", "patch": patch });
    let worker = format!("cat >$CORDON_RESULT <<'END'\n{result}\nEND");
    let world = asking(&worker, "touch a || block", "tier = 0\n").started();

    let job = world.wait(world.request("Fix"), "done");
    let found = json!([job["run"], job["second_opinion"]["verdict"]]);
    assert_eq!(found, json!([1, "fail"]));
    assert_says!(job["findings"][0]["reproduce_outcome"], "tier 0");
}

#[test]
fn a_config_that_cannot_give_an_opinion_is_refused() {
    let mut on_the_host = asking("fix", "pass", "");
    on_the_host.sandbox = "executor = 'host'\ntrust_host = true".into();
    let with_table = |table| asking("fix", "pass", table);

    for (world, cause) in [
        (on_the_host, "second opinions are refused"),
        (
            with_table("[repo.reviewer]\nharness = 'codex'"),
            "reviewer has no model that its harness can speak to",
        ),
        (
            with_table("[repo.reviewer.model]\nname = 'critic'"),
            "Under [repo.reviewer.model], set `url`",
        ),
    ] {
        world.write_config();
        assert_says!(world.refused(&["config", "check"]), cause);
    }
}
