//! `report`, and what lists say about a job's wait and its pull request.

use cordon_testkit::{Clock, World, assert_says, until};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    gateway::{chat_reply, with_model},
    review::after_poll,
    step_command, text, world,
};

/// Makes a database what it was before it had reports.
pub const BACK_TO_VERSION_6: &str = include_str!("../kit/back-to-version-6.sql");

/// Returns the values of some of an object's fields, whose names are separated by spaces.
fn fields(object: &Value, names: &str) -> Value {
    names.split(' ').map(|name| object[name].clone()).collect()
}

fn outcomes(world: &World) -> Value {
    let names = "jobs published merged closed_unmerged ended_unknown";
    fields(&world.json(&["report"])["total"], names)
}

fn pull_states(world: &World) -> Value {
    let jobs = world.jobs().into_iter();
    jobs.map(|job| job["pull_request"]["state"].clone())
        .collect()
}

fn end(world: &World, number: u64, is_merged: bool) {
    let pull = world.github.pull(number);
    pull.change(|pull| pull.merged = is_merged);
    pull.issue.change(|issue| issue.closed = true);
}

fn downgrade(world: &mut World, more: &str) {
    world.stop();
    let sql = format!("{BACK_TO_VERSION_6}{more}");
    world.database().execute_batch(&sql).unwrap();
}

#[test]
fn merged_and_closed_are_told_apart_and_a_revised_pull_request_is_merged_once() {
    let world = world("fix").started();
    assert_says!(world.cordon(&["report"]), "No jobs yet");
    for title in ["Merged", "Closed", "Open"] {
        world.publish(world.request(title));
    }
    let revised = world.github.pull(2);
    revised.issue.comment("maintainer", "/cordon again");
    after_poll(&world, 4, "awaiting_approval");
    world.publish(4);
    let waiting = world.wait(world.request("Waits"), "awaiting_approval");
    assert_eq!(waiting["pull_request"], Value::Null);

    end(&world, 2, true);
    end(&world, 4, false);
    world.cordon(&["poll"]);
    assert_eq!(
        pull_states(&world),
        json!(["merged", "closed", "open", "merged", null])
    );
    assert_eq!(outcomes(&world), json!([5, 4, 1, 1, 0]));
    let pull = &world.job(1)["pull_request"];
    assert_eq!(pull["number"], 2);
    assert!(text(&pull["url"]).starts_with("http") && text(&pull["url"]).ends_with("/2"));

    let rows = &world.json(&["report", "--by", "kind"])["rows"];
    assert_eq!(fields(&rows[0], "name jobs merged"), json!(["fix", 4, 1]));
    assert_eq!(
        fields(&rows[1], "name jobs merged"),
        json!(["revise", 1, 0])
    );

    // No poll sees it open in between.
    end(&world, 4, true);
    world.cordon(&["poll"]);
    assert_eq!(outcomes(&world), json!([5, 4, 2, 0, 0]));
}

#[test]
fn stored_pull_requests_are_asked_about_a_few_at_a_time_and_then_cost_nothing() {
    let mut world = world("fix").started();
    for title in ["Merged", "Closed"] {
        world.publish(world.request(title));
    }
    end(&world, 2, true);
    end(&world, 4, false);
    world.cordon(&["poll"]);
    let closed_again = world.github.issue("acme/app", 3);
    closed_again.change(|issue| issue.closed = true);

    // The forge knows nothing of these.
    let hundred_more = "WITH RECURSIVE ids (n) AS
        (VALUES (101) UNION ALL SELECT n + 1 FROM ids WHERE n < 200)
        INSERT INTO own_pulls SELECT repo, n, job, false FROM ids, own_pulls WHERE number = 2";
    downgrade(&mut world, hundred_more);
    world.start();
    assert_eq!(pull_states(&world), json!([null, null]));
    assert_eq!(outcomes(&world), json!([2, 2, 0, 0, 102]));
    assert_says!(world.cordon(&["report"]), "has not said how: 102");

    until(|| {
        world.cordon(&["poll"]);
        pull_states(&world) == json!(["merged", "closed"])
    });
    assert_eq!(outcomes(&world), json!([2, 2, 1, 1, 100]));
    assert!(world.github.issue("acme/app", 3).get().closed);

    let requests_left = || world.json(&["poll"])["repos"][0]["rate_limit_remaining"].clone();
    let before = requests_left();
    assert!(before.is_u64());
    assert_eq!(requests_left(), before);
}

#[test]
fn a_cost_is_unknown_or_partial_without_prices_and_stays_with_its_model() {
    let script = r#"ask /v1/chat/completions "{\"model\":\"small\"}"; fix"#;
    let (mut world, server) = with_model("openai", script, "# prices");
    (0..3).for_each(|_| server.queue(chat_reply(900, 0, 100)));
    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");
    let names = "name jobs tokens dollars cost_is_partial dollars_per_merge";
    assert_eq!(
        fields(&world.json(&["report"])["total"], names),
        json!(["total", 1, 1000, null, true, null])
    );
    assert_says!(world.cordon(&["report"]), "unknown", "no run had `prices`");

    let prices = "prices = { input = 1000, output = 1000 }";
    world.repos = world.repos.replace("# prices", prices);
    world.repos = world.repos.replace("['m',", "['large',");
    world.reload();
    world.cordon(&["retry", "1"]);
    let job = world.wait(1, "awaiting_approval");
    assert_eq!(job["triage"]["spend"]["tokens"], 2000);
    world.publish(1);
    end(&world, 2, true);
    world.cordon(&["poll"]);

    let by_model = |world: &World| {
        let report = world.json(&["report", "--by", "model"]);
        let rows = [&report["total"], &report["rows"][0], &report["rows"][1]];
        json!(rows.map(|row| fields(row, names)))
    };
    let expected = json!([
        ["total", 1, 2000, 1.0, true, 1.0],
        ["large", 1, 1000, 1.0, false, 1.0],
        ["m", 0, 1000, null, true, null],
    ]);
    assert_eq!(by_model(&world), expected);
    assert_says!(world.cordon(&["report"]), "$1.00+", "too low (+)");

    downgrade(&mut world, "");
    world.start();
    assert_eq!(by_model(&world), expected);
}

#[test]
fn since_selects_jobs_by_age_and_a_decision_is_timed_from_the_first_wait() {
    let mut world = world("fix");
    let clock = Clock::of(&mut world);
    world.start();
    for title in ["Discarded", "Still waits"] {
        world.wait(world.request(title), "awaiting_approval");
    }
    world.until_clean();
    clock.shift_by_days(3);
    for id in ["1", "2"] {
        world.cordon(&["edit", id, "--message", "Other words"]);
    }
    world.cordon(&["discard", "1"]);
    world.wait(world.request("New"), "awaiting_approval");

    let check = |world: &World| {
        let all = &world.json(&["report", "--since", "1w"])["total"];
        let days = all["seconds_to_decision"].as_f64().unwrap() / 86400.0;
        assert_eq!((&all["jobs"], days.round()), (&json!(3), 3.0));
        let recent = &world.json(&["report", "--since", "2d"])["total"];
        assert_eq!(fields(recent, "jobs seconds_to_decision"), json!([1, null]));

        let job = world.job(2);
        let time = |value: &Value| text(value).parse::<Timestamp>().unwrap();
        let waited = time(&job["updated_at"]).duration_since(time(&job["triage"]["waiting_since"]));
        assert_eq!((waited.as_secs_f64() / 86400.0).round(), 3.0);
        assert_eq!(fields(&job["triage"], "files added"), json!([1, 1]));
    };
    check(&world);
    downgrade(&mut world, "");
    world.start();
    check(&world);

    assert_says!(world.cordon(&["report", "--since", "2999-01-01"]), "No job");
    for wrong in ["--since=7", "--since=-7d", "--since=soon", "--by=colour"] {
        assert_eq!(world.try_cordon(&["report", wrong]).status, 2, "{wrong}");
    }
}

#[test]
fn triage_has_the_size_of_todays_plan_and_a_wait_that_only_a_retry_starts_again() {
    let mut world = world(r"printf 'a\0b' >blob; echo a >run; chmod +x run; fix");
    world.repos += &step_command("verify", "true");
    world.start();
    let first = world.wait(world.request("Fix"), "awaiting_approval")["triage"].clone();
    assert_eq!(
        fields(&first, "files added removed unusual"),
        json!([3, 2, 0, ["binary", "executable"]])
    );

    world.cordon(&["edit", "1", "--message", "Other words"]);
    assert_eq!(world.jobs()[0]["triage"], first);
    world.cordon(&["amend", "1", "--drop", "blob", "--wait"]);
    world.repo.commit("echo a >newer");
    world.cordon(&["rebase", "1", "--wait"]);
    world.repos += "draft = true";
    world.restart();
    world.cordon(&["replan", "1"]);
    world.repo.commit("echo theirs >>README.md");
    assert_eq!(
        fields(
            &after_poll(&world, 1, "awaiting_approval")["triage"],
            "waiting_since files unusual"
        ),
        json!([first["waiting_since"], 2, ["conflict", "executable"]])
    );

    world.cordon(&["retry", "1"]);
    let retried = world.wait(1, "awaiting_approval");
    assert_ne!(retried["triage"]["waiting_since"], first["waiting_since"]);
    world.publish(1);
    assert_eq!(world.job(1)["triage"], Value::Null);
}

#[test]
fn a_failed_job_needs_a_person_until_it_is_dealt_with_or_its_files_are_cleared() {
    let mut world = world("echo half | tee -a README.md; exit 1");
    let clock = Clock::of(&mut world);
    world.worker += "\nattempts = 1";
    world.start();
    for title in ["Discarded", "Left"] {
        let failed = world.wait(world.request(title), "failed");
        assert_eq!(fields(&failed["triage"], "files added"), json!([1, 1]));
    }
    let need_person = || world.json(&["status"])["need_person"].clone();
    assert_eq!(need_person(), 2);
    world.cordon(&["discard", "1"]);
    assert_eq!(need_person(), 1);

    world.until_clean();
    clock.shift_by_days(31);
    world.cordon(&["gc"]);
    assert_eq!(need_person(), 0);
    assert_eq!(
        fields(&world.job(2), "state triage"),
        json!(["failed", null])
    );
}

#[test]
fn a_repository_has_the_warnings_of_all_its_plans_under_todays_config() {
    let mut world = world("fix");
    let on_the_host = "executor = 'host'\ntrust_host = true";
    let confined = std::mem::replace(&mut world.sandbox, on_the_host.into());
    world.start();
    let of_the_plan = world.wait(world.request("Fix"), "awaiting_approval")["cautions"].clone();
    assert_eq!(world.json(&["repos"])[0]["cautions"], of_the_plan);
    let shown = world.cordon(&["repos"]);
    assert_eq!(shown.matches("starts the repository's CI").count(), 1);

    world.sandbox = confined;
    world.repos += "review = true";
    world.restart();
    let of_the_repo = world.json(&["repos"])[0]["cautions"].to_string();
    assert_says!(&of_the_repo, "A PASS is advice");
    assert!(!of_the_repo.contains("unconfined"));
    assert_says!(world.job(1)["cautions"], "unconfined");
}
