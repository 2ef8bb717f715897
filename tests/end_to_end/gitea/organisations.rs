//! The teams and the labels of an organisation.

use cordon_testkit::{Gitea, IMAGE, Ran, World, assert_says};
use serde_json::{Value, json};

use super::on_gitea;
use crate::{init::WORKER, intake::numbers_taken, review::after_poll};

/// Starts a paused world that watches `firm/app`. The user `acme` owns the organisation, which has
/// the label for fixes. `bot` is a collaborator with the given permission.
fn in_an_organisation(permission: &str) -> (Gitea, World) {
    let (gitea, mut world) = on_gitea("");
    gitea.call("acme", "POST /orgs", json!({ "username": "firm" }));
    let label = json!({ "name": "cordon:fix", "color": "00aa00" });
    gitea.call("acme", "POST /orgs/firm/labels", label);
    add_repository(&gitea, "app", permission);

    world.repos = "[[repo]]\nname = 'firm/app'".into();
    world.restart();
    world.cordon(&["pause"]);
    (gitea, world)
}

fn add_repository(gitea: &Gitea, name: &str, permission: &str) {
    let repository = json!({ "name": name, "auto_init": true });
    gitea.call("acme", "POST /orgs/firm/repos", repository);

    let line = format!("PUT /repos/firm/{name}/collaborators/bot");
    gitea.call("acme", &line, json!({ "permission": permission }));
}

/// Makes a team with one new member, as the website would: its rights are set by unit. The team has
/// all repositories, may write to issues, and has the level `code` for code.
fn add_team(gitea: &Gitea, name: &str, code: &str, member: &str) -> Value {
    let fields = json!({
        "name": name,
        "permission": "read",
        "includes_all_repositories": true,
        "units_map": { "repo.code": code, "repo.issues": "write", "repo.pulls": "read" },
    });
    let team = gitea.call("acme", "POST /orgs/firm/teams", fields);

    gitea.add_user(member);
    join(gitea, &team, member);
    team
}

fn join(gitea: &Gitea, team: &Value, member: &str) {
    let line = format!("PUT /teams/{}/members/{member}", team["id"]);
    gitea.call("acme", &line, Value::Null);
}

/// Opens an issue in one of the organisation's repositories, and has somebody label it.
fn request(gitea: &Gitea, repo: &str, author: &str, labeller: &str, label: Value) {
    let line = format!("POST /repos/firm/{repo}/issues");
    let issue = gitea.call(author, &line, json!({ "title": "Paint it" }));

    let line = format!("{line}/{}/labels", issue["number"]);
    gitea.call(labeller, &line, json!({ "labels": [label] }));
}

fn request_by(gitea: &Gitea, person: &str) {
    request(gitea, "app", person, person, json!("cordon:fix"));
}

fn let_the_token_read_organisations(gitea: &Gitea, world: &mut World) {
    world.environment = vec![("GITHUB_TOKEN".into(), gitea.token_for_organisations())];
    world.restart();
}

/// Returns what `doctor` says about the forge.
fn diagnosis(world: &World) -> Value {
    let ran = world.try_cordon(&["doctor", "--json"]);
    let checks: Vec<Value> = serde_json::from_str(&ran.stdout).unwrap();
    checks
        .into_iter()
        .find(|check| check["check"] == "forge")
        .unwrap()
}

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn people_who_push_through_a_team_are_writers_even_if_cordon_is_no_administrator() {
    let (gitea, world) = in_an_organisation("write");
    add_team(&gitea, "developers", "write", "ann");
    let reader = json!({ "permission": "read" });
    gitea.call("acme", "PUT /repos/firm/app/collaborators/stranger", reader);

    request_by(&gitea, "ann");
    request(&gitea, "app", "stranger", "acme", json!("cordon:fix"));
    assert_eq!(numbers_taken(&world), [1, 2]);
    assert_eq!(world.job(1)["strangers"], json!([]));
    assert_eq!(world.job(2)["strangers"], json!(["stranger"]));
    assert_eq!(diagnosis(&world)["standing"], "ok");
}

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn a_team_that_cannot_push_makes_no_writer_and_the_missing_right_is_named() {
    let (gitea, mut world) = in_an_organisation("write");
    let developers = add_team(&gitea, "developers", "write", "ann");
    add_team(&gitea, "triagers", "read", "tom");
    for person in ["ann", "tom", "acme"] {
        request_by(&gitea, person);
    }

    assert_eq!(numbers_taken(&world), [0; 0]);
    assert_says!(
        world.cordon(&["why", "firm/app#1"]),
        "whether ann can push",
        "read:organization",
        "these teams: developers"
    );
    let found = diagnosis(&world);
    assert_eq!(found["standing"], "fail");
    assert_says!(found["remedy"], "read:organization", "developers");

    // The labels need not be applied again.
    join(&gitea, &developers, "bot");
    let_the_token_read_organisations(&gitea, &mut world);
    assert_eq!(numbers_taken(&world), [1, 3]);
    assert_says!(world.cordon(&["why", "firm/app#2"]), "tom", "write");
    assert_eq!(world.json(&["status"])["repos"][0]["troubles"], json!([]));
    assert_eq!(diagnosis(&world)["standing"], "ok");
}

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn in_an_organisation_a_reader_is_not_taken_for_a_writer() {
    let (gitea, world) = in_an_organisation("admin");
    add_team(&gitea, "readers", "read", "rita");
    request_by(&gitea, "rita");
    assert_eq!(numbers_taken(&world), [0; 0]);

    // Now Gitea does not show which of the two teams she is in. That holds up nobody else.
    add_team(&gitea, "developers", "write", "ann");
    request(&gitea, "app", "rita", "acme", json!("cordon:fix"));
    assert_eq!(numbers_taken(&world), [2]);
    assert_eq!(world.job(1)["strangers"], json!(["rita"]));
}

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn a_command_whose_author_is_in_doubt_waits_and_holds_up_no_other() {
    let (gitea, mut world) = in_an_organisation("admin");
    let developers = add_team(&gitea, "developers", "write", "ann");
    add_team(&gitea, "readers", "read", "rita");
    request_by(&gitea, "acme");
    world.cordon(&["resume"]);
    world.cordon(&["poll"]);
    world.publish(1);

    for person in ["ann", "rita", "acme"] {
        let comment = json!({ "body": format!("/cordon as {person} likes it") });
        gitea.call(person, "POST /repos/firm/app/issues/2/comments", comment);
    }
    after_poll(&world, 2, "awaiting_approval");
    assert_says!(world.log(2), "as acme likes it");
    assert!(!world.log(2).contains("as ann") && !world.log(2).contains("as rita"));

    world.cordon(&["discard", "2"]);
    join(&gitea, &developers, "bot");
    let_the_token_read_organisations(&gitea, &mut world);
    after_poll(&world, 3, "awaiting_approval");
    assert_says!(world.log(3), "as ann likes it");
    assert!(!world.log(3).contains("as rita"));
}

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn an_organisations_label_counts_with_or_without_a_twin_in_the_repository() {
    let (gitea, mut world) = in_an_organisation("write");
    let shared = gitea.get("/orgs/firm/labels")[0]["id"].clone();
    request(&gitea, "app", "acme", "acme", shared.clone());
    assert_eq!(numbers_taken(&world), [1]);

    let twin = json!({ "name": "cordon:fix", "color": "aa0000" });
    let twin = gitea.call("acme", "POST /repos/firm/app/labels", twin);
    request(&gitea, "app", "acme", "acme", shared.clone());
    request(&gitea, "app", "acme", "acme", twin["id"].clone());

    // The fourth issue of another repository is none of Cordon's business.
    add_repository(&gitea, "other", "write");
    for _ in 0..4 {
        request(&gitea, "other", "acme", "acme", shared.clone());
    }
    assert_eq!(numbers_taken(&world), [1, 2, 3]);

    let_the_token_read_organisations(&gitea, &mut world);
    assert_eq!(numbers_taken(&world), [1, 2, 3]);
    assert_eq!(world.json(&["status"])["repos"][0]["troubles"], json!([]));
}

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn init_makes_no_twin_of_an_organisations_label() {
    let (gitea, world) = in_an_organisation("write");
    let ran = Ran::of(
        world
            .shell(r#"exec cordon init --yes --repo firm/app --token-env BOT "$@""#)
            .args([
                "--api-url",
                &world.api_url,
                "--command",
                WORKER,
                "--image",
                &IMAGE,
            ])
            .env("BOT", gitea.token_for_organisations())
            .env_remove("CORDON_CONFIG"),
    );

    let labels = gitea.get("/repos/firm/app/labels");
    let names: Vec<_> = labels
        .as_array()
        .unwrap()
        .iter()
        .map(|label| &label["name"])
        .collect();
    assert_eq!(
        names,
        ["cordon:investigate"],
        "{}{}",
        ran.stdout,
        ran.stderr
    );
}
