//! Tests how Cordon copes with the quirks and the failures of GitHub's API.

use std::{fs, time::Duration};

use cordon_testkit::{
    assert_says,
    github::{Fault, GitHub, TOKEN},
    until,
};
use serde_json::json;

use crate::{
    intake::{numbers_taken, paused},
    world,
};

#[test]
fn every_page_is_read_and_asked_about_again() {
    let world = paused();
    let open = || world.github.open_issue("acme/app", "maintainer", "Fix", "");
    for _ in 0..200 {
        open()
            .label("maintainer")
            .change(|issue| issue.is_pull = true);
    }
    assert_eq!(numbers_taken(&world), [0; 0]);

    // This issue lands on a new third page, behind two pages that do not change.
    let issue = open();
    for index in 0..150 {
        issue
            .event("a_kind_of_tomorrow", "", json!(null))
            .comment("admin", &format!("Comment {index}"));
    }

    issue.label("maintainer");
    assert_eq!(numbers_taken(&world), [201]);
    assert_eq!(world.job(1)["comments"].as_array().unwrap().len(), 150);

    open().label("maintainer");
    assert_eq!(numbers_taken(&world), [201, 202]);
}

#[test]
fn a_poll_that_finds_nothing_new_spends_no_rate_limit() {
    let world = paused();
    world.request("Fix");
    let used = world.github.state().rate_limit_used;
    assert_eq!(
        world.json(&["poll"])["repos"][0]["rate_limit_remaining"],
        5000 - used
    );
    assert_eq!(world.github.state().rate_limit_used, used);
    assert_eq!(world.job(1)["state"], "queued");
}

#[test]
fn null_fields_are_strangers_and_empty_text() {
    let world = paused();
    world
        .github
        .open_issue("acme/app", "", "Fix", "")
        .comment("", "Hello")
        .edit("", "")
        .label("maintainer");
    assert_eq!(numbers_taken(&world), [1]);
    assert_eq!(
        (&world.job(1)["body"], &world.job(1)["strangers"]),
        (&json!(""), &json!(["a deleted account"]))
    );
}

#[test]
fn nothing_is_sent_while_a_rate_limit_holds() {
    let world = paused();
    world
        .github
        .open_issue("acme/app", "maintainer", "Fix", "")
        .label("maintainer");
    world.github.inject(
        "GET *",
        1,
        Fault::Answer(429, vec![("retry-after", "1".into())], json!({})),
    );
    until(|| numbers_taken(&world) == [1]);

    world.github.inject(
        "GET *",
        1,
        Fault::status(403, "You have exceeded a secondary rate limit"),
    );
    world.cordon(&["poll"]);
    let sent = world.github.seen("*").len();
    assert_says!(world.cordon(&["poll"]), "rate limit holds until");
    assert_eq!(world.github.seen("*").len(), sent);
}

#[test]
fn writes_keep_their_distance() {
    let mut world = world("fix");
    world.forge = "write_interval = '1500ms'".into();
    world.start();

    world.publish(world.request("Fix"));
    let times =
        ["POST */pulls", "POST */comments", "PATCH *"].map(|write| world.github.seen(write)[0].at);
    assert!(
        times
            .windows(2)
            .all(|pair| pair[1] - pair[0] >= Duration::from_millis(1500))
    );
}

#[test]
fn a_renamed_repository_is_followed_and_its_old_name_is_not_trusted() {
    let mut world = world("fix").started();
    let id = world.request("Fix");
    world.github.state().rename("acme/app", "acme/new");
    world.publish(id);
    assert_eq!(world.github.pulls().len(), 1);

    world.github.add_repo("acme/app").commit("");
    world
        .github
        .open_issue("acme/app", "maintainer", "Somebody else's", "")
        .label("maintainer");
    world.restart();
    let other = world.github.state().repo("acme/app").id;
    assert_says!(
        world.cordon(&["status"]),
        "belongs to another repository",
        format!("id = {other}")
    );
    assert_eq!(world.jobs().len(), 1);

    world.repos += &format!("id = {other}");
    world.restart();
    assert_eq!(world.jobs().len(), 2);
}

#[test]
fn a_redirected_write_keeps_its_method_and_body() {
    let world = world("fix").started();
    let location = format!(
        "{}/repositories/{}/pulls",
        world.github.api_url,
        world.github.state().repo("acme/app").id
    );
    world.github.inject(
        "POST /repos/*/pulls",
        1,
        Fault::Answer(307, vec![("location", location)], json!({})),
    );
    world.publish(world.request("Fix"));

    assert_eq!(
        (
            world.github.seen("POST /repositories/*").len(),
            &*world.github.pulls()[0].title
        ),
        (1, "Fix it")
    );
}

#[test]
fn the_token_follows_no_redirect_or_link_to_another_origin() {
    let world = paused();
    let elsewhere = GitHub::start("");
    let address = format!("{}/user", elsewhere.api_url);
    for (pattern, fault) in [
        (
            "GET /repos/acme/app",
            Fault::Answer(301, vec![("location", address.clone())], json!({})),
        ),
        (
            "GET */issues?*",
            Fault::Answer(
                200,
                vec![("link", format!("<{address}>; rel=\"next\""))],
                json!([]),
            ),
        ),
    ] {
        world.github.inject(pattern, 1, fault);
        assert_says!(world.cordon(&["poll"]), "where the token must not go");
    }

    let location = format!(
        "{}/git/acme/app.git/info/refs?service=git-upload-pack",
        elsewhere.api_url
    );
    world.github.inject(
        "GET /git/*",
        usize::MAX,
        Fault::Answer(302, vec![("location", location)], json!({})),
    );
    world
        .github
        .open_issue("acme/app", "maintainer", "Fix", "")
        .label("maintainer");
    assert_says!(world.cordon(&["poll"]), "git fetch failed");
    assert!(elsewhere.seen("*").is_empty());
}

#[test]
fn a_wrong_token_shows_in_status_and_a_new_one_needs_no_restart() {
    let mut world = world("fix");
    fs::write(world.path("token"), "expired\n").unwrap();
    world.forge += "\ntoken = { file = 'token' }";
    world.start();

    assert_says!(
        world.cordon(&["status"]),
        "401",
        "Bad credentials",
        "replace it"
    );

    fs::write(world.path("token"), format!("{TOKEN}\r\n")).unwrap();
    world.wait(world.request("Fix"), "awaiting_approval");

    world.github.inject(
        "GET *",
        1,
        Fault::status(403, &format!("{TOKEN} is not welcome")),
    );
    assert_says!(world.cordon(&["poll"]), "[secret] is not welcome");
}

#[test]
fn a_repository_can_have_its_own_server_and_a_token_from_a_command() {
    let mut world = world("fix");
    let other = GitHub::start("/api/v3");
    other.add_repo("corp/tool").commit("");
    other.state().token = "corporate".into();
    other
        .open_issue("corp/tool", "maintainer", "Fix", "")
        .label("maintainer");
    let api = &other.api_url;
    world.repos += &format!(
        "[[repo]]\nname = 'corp/tool'\n[repo.github]\napi_url = '{api}'\n\
         token.command = ['echo', 'corporate']"
    );
    world.start();
    assert_eq!(world.job(1)["repo"], "corp/tool");
}

#[test]
fn a_repository_that_the_token_cannot_or_must_not_push_to_says_so() {
    let world = paused();
    let id = world.github.state().repo("acme/app").id;
    let here = format!("{}/git/acme/app.git", world.github.api_url);
    for (clone_url, push, cause) in [
        (here.clone(), false, "cannot push"),
        (here.replace("127.0.0.1", "localhost"), true, "another host"),
    ] {
        let repo = json!({
            "id": id,
            "full_name": "acme/app",
            "default_branch": "trunk",
            "clone_url": clone_url,
            "permissions": { "push": push },
        });
        world
            .github
            .inject("GET /repos/acme/app", 1, Fault::Answer(200, vec![], repo));
        assert_says!(world.cordon(&["poll"]), cause);
    }
}

#[test]
fn a_branch_is_fetched_only_if_it_has_moved_or_the_forge_does_not_say() {
    let mut world = world("fix");
    world.repos += "auto_approve = ['fix']";
    world.start();

    let fetches_of_a_job = || {
        let before = world.github.seen("GET /git/*upload-pack").len();
        let job = world.wait(world.request("Fix"), "done");
        assert_eq!(job["sha"], world.repo.sh("git rev-parse trunk"));
        // An open pull request would be fetched too, to compare it with a base that has moved.
        let pull = job["pull_request"]["number"].as_u64().unwrap();
        let pull = world.github.pull(pull);
        pull.issue.change(|pull| pull.closed = true);
        world.github.seen("GET /git/*upload-pack").len() - before
    };
    assert_eq!([fetches_of_a_job(), fetches_of_a_job()], [1, 0]);

    world.repo.commit("echo more >>README.md");
    assert_eq!(fetches_of_a_job(), 1);
    world
        .github
        .inject("GET */git/ref/*", 3, Fault::status(404, "Not Found"));
    assert_eq!(fetches_of_a_job(), 2);
}

#[test]
fn a_reply_that_succeeds_without_the_answer_is_named_and_decides_nothing() {
    let world = paused();
    world
        .github
        .open_issue("acme/app", "maintainer", "Fix", "")
        .label("maintainer");
    let hollow_issue = json!({ "data": { "repository": { "issue": {} } } });

    for (pattern, body, question, fault) in [
        (
            "POST /graphql",
            json!({ "data": {} }),
            "who edited issue 1",
            "no `data.repository.issue`",
        ),
        (
            "POST /graphql",
            hollow_issue,
            "who edited issue 1",
            "no `userContentEdits`",
        ),
        (
            "GET */permission",
            json!({}),
            "maintainer/permission",
            "missing field `permission`",
        ),
        (
            "GET */events*",
            json!(null),
            "issues/1/events",
            "null in place of a list",
        ),
        (
            "GET */issues?*",
            json!({}),
            "GET /repos/acme/app/issues",
            "expected a sequence",
        ),
    ] {
        world
            .github
            .inject(pattern, usize::MAX, Fault::Answer(200, vec![], body));
        assert_says!(world.cordon(&["poll"]), question, fault);
        assert_says!(
            world.cordon(&["why", "acme/app#1"]),
            "the last poll failed",
            question
        );
        world.github.clear_faults();
    }

    world.github.inject("POST /graphql", 1, Fault::Cut);
    assert_says!(world.cordon(&["poll"]), "POST /graphql", "it is not JSON");
    assert_eq!(numbers_taken(&world), [1]);
}

#[test]
fn why_says_that_polls_have_been_stopped() {
    let world = paused();
    world.cordon(&["stop-all"]);
    world
        .github
        .open_issue("acme/app", "maintainer", "Fix", "")
        .label("maintainer");

    assert_says!(
        world.cordon(&["why", "acme/app#1"]),
        "until `cordon resume`"
    );
}
