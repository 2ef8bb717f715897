//! What the worker gets of the files that people upload to a request, and what it never gets.

use std::fs;

use cordon_testkit::{
    Gitea, Terminal, World, assert_says,
    github::{Fault, From},
    until,
};
use serde_json::{Value, json};

use crate::{app::with_app, gateway::proxy::server, text, world};

/// A worker that prints its prompt, and then each file that the prompt names.
const LOOK: &str = r#"
cat $CORDON_PROMPT
for file in $(sed -n 's|^[0-9]*\. \(/.*/attachment-.*\)$|\1|p' $CORDON_PROMPT); do
    echo "$(basename $file) has $(tail -n 1 $file)"
    [ "$title" != Write ] || { chmod u+w $file; echo more >>$file; } 2>&1
done
[ "$title" != Fail ] || exit 1
[ $CORDON_KIND = review ] || { fix; exit; }
echo '{"status":"success","verdict":"pass"}' >$CORDON_RESULT"#;

fn png(words: &str) -> Vec<u8> {
    [b"\x89PNG\r\n\x1a\n", words.as_bytes()].concat()
}

/// Has `author` open an issue that the maintainer labels, and returns its job at the gate.
fn ask(world: &World, author: &str, body: &str) -> Value {
    let issue = world.github.open_issue("acme/app", author, "Fix", body);
    issue.label("maintainer");
    world.cordon(&["poll"]);
    world.wait(issue.number, "awaiting_approval")
}

/// Returns the lines in which a job's worker printed its files.
fn files_of(world: &World, job: u64) -> Vec<String> {
    let log = world.log(job);
    let lines = log.lines().filter(|line| line.starts_with("attachment-"));
    lines.map(Into::into).collect()
}

fn add_private_repo(world: &World) {
    world.github.add_repo("acme/secret");
    world.github.state().repo("acme/secret").private = true;
}

#[test]
fn the_worker_gets_each_upload_once_as_a_read_only_file_with_a_name_of_ours() {
    let world = world(LOOK).started();
    let github = &world.github;
    let first = github.upload("acme/app", &png("one"));
    let second = github.upload("acme/app", b"\xff\xd8\xff\ntwo");
    let third = github.upload("acme/app", b"three");
    let hidden = github.upload("acme/app", b"hidden");

    let body = format!(
        "![../../x.sh]({first})\r\n\r\n<img width=\"9\" src=\"{second}\" />\r\n\r\n\
         ![again]({first}) <!-- ![]({hidden}) -->"
    );
    github
        .open_issue("acme/app", "stranger", "Write", &body)
        .comment("stranger", &format!("[build.log]({third})"))
        .label("maintainer");
    world.cordon(&["poll"]);
    let job = world.wait(1, "awaiting_approval");

    assert_eq!(
        files_of(&world, 1),
        [
            "attachment-1.png has one",
            "attachment-2.jpg has two",
            "attachment-3.txt has three"
        ]
    );
    assert_says!(
        world.log(1),
        "Read-only file system",
        format!("2. {second}")
    );
    assert_eq!(job["attachments_left_out"], json!([]));
    assert!(github.state().uploads.signed_in.is_empty());
}

#[test]
fn a_reviewer_on_a_pull_request_gets_its_uploads() {
    let mut world = world(LOOK);
    world.repos += "review = true";
    let body = format!("![]({})", world.github.upload("acme/app", &png("after")));
    let github = &world.github;
    let pull = github.open_pull("maintainer", From::SameRepository, "echo a >a");
    pull.issue.change(|issue| issue.body = body);
    world.start();

    world.wait(1, "awaiting_approval");
    assert_eq!(files_of(&world, 1), ["attachment-1.png has after"]);
}

#[test]
fn a_worker_on_the_host_is_told_where_its_files_really_are() {
    let mut world = world(LOOK);
    world.sandbox = "executor = 'host'\ntrust_host = true".into();
    world.start();

    let upload = world.github.upload("acme/app", &png("here"));
    ask(&world, "maintainer", &upload);
    assert_eq!(files_of(&world, 1), ["attachment-1.png has here"]);
}

#[test]
fn worker_and_operator_are_told_of_each_file_that_is_left_out_and_nothing_else_is_fetched() {
    let mut world = world(LOOK);
    world.worker += "\nattempts = 1";
    world.start();
    let github = &world.github;
    let (port, heard) = server();
    let elsewhere = format!("http://127.0.0.1:{port}/user-attachments/assets/0a");
    let page = format!("{}/repos/acme/app/labels", github.api_url);

    let failing = |status, location: &str| {
        let upload = github.upload("acme/app", b"never");
        let id = upload.rsplit('/').next().unwrap();
        let fault = Fault::Answer(status, vec![("location", location.into())], Value::Null);
        github.inject(&format!("GET /user-attachments/assets/{id}"), 9, fault);
        upload
    };
    let cases = [
        (github.upload("acme/app", &[0; 11 << 20]), "it is larger"),
        (failing(503, ""), "the forge answered with status 503"),
        (failing(302, &elsewhere), "the forge redirects to an"),
        (failing(302, &page), "the forge redirects to an"),
        (elsewhere, "it is not a file that was uploaded"),
        (page, "it is not a file that was uploaded"),
    ];
    let images = cases.iter().map(|(url, _)| format!("![]({url})"));
    let body = images.collect::<Vec<_>>().join("\n");
    let issue = github.open_issue("acme/app", "maintainer", "Fail", &body);
    issue.label("maintainer");
    world.cordon(&["poll"]);

    // This job has no plan, and the operator is told all the same.
    world.wait(1, "failed");
    let shown = world.cordon(&["show", "1"]);
    for (number, (url, why)) in (1..).zip(&cases) {
        assert_says!(world.log(1), format!("{number}. Left out: {why}"));
        assert_says!(shown, format!("{url}: {why}"));
    }
    assert!(files_of(&world, 1).is_empty());
    assert!(heard.try_recv().is_err());
    assert!(github.seen("GET /repos/acme/app/labels").is_empty());

    let job = ask(&world, "maintainer", &body);
    assert_says!(job["cautions"], "did not get all of the request's");
    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("awaits your approval");
    terminal.press("Enter", "+fixed");
    terminal.press("1", "Attachments that the worker did not get");
}

#[test]
fn a_personal_token_opens_private_uploads_only_for_a_writers_job_in_a_private_repository() {
    let world = world(LOOK).started();
    let github = &world.github;
    add_private_repo(&world);
    let foreign = format!("![]({})", github.upload("acme/secret", &png("secret")));
    let own = format!("![]({})", github.upload("acme/app", &png("ours")));

    let in_public = ask(&world, "maintainer", &foreign);
    github.state().repo("acme/app").private = true;
    let by_a_stranger = ask(&world, "stranger", &foreign);
    for job in [in_public, by_a_stranger] {
        assert_says!(job["attachments_left_out"], "belong to another repository");
    }
    assert!(files_of(&world, 1).is_empty() && files_of(&world, 2).is_empty());
    assert!(github.seen("POST /markdown").is_empty());

    ask(&world, "maintainer", &own);
    assert_eq!(files_of(&world, 3), ["attachment-1.png has ours"]);
    assert!(github.state().uploads.signed_in.is_empty());

    // With no signed address, the token goes to the website, and does not follow its redirect.
    github.state().uploads.signs_nothing = true;
    ask(&world, "maintainer", &own);
    assert_eq!(files_of(&world, 4), ["attachment-1.png has ours"]);
    let signed_in = github.state().uploads.signed_in.clone();
    assert!(matches!(&signed_in[..], [path] if path.starts_with("/user-attachments/")));
}

#[test]
fn an_app_opens_its_own_repositorys_private_uploads_for_anyone_and_no_others() {
    let world = with_app(LOOK).started();
    add_private_repo(&world);
    world.github.state().repo("acme/app").private = true;
    let own = world.github.upload("acme/app", &png("ours"));
    let foreign = world.github.upload("acme/secret", &png("secret"));

    let job = ask(&world, "stranger", &format!("![]({own}) ![]({foreign})"));
    assert_eq!(files_of(&world, 1), ["attachment-1.png has ours"]);
    assert_says!(job["attachments_left_out"], foreign, "status 404");
}

mod gitea {
    use super::*;

    #[test]
    #[ignore = "needs Gitea: make test-gitea"]
    fn a_private_repositorys_uploads_arrive_and_another_repositorys_do_not() {
        let gitea = Gitea::start();
        let mut world = world(LOOK);
        world.api_url = format!("{}/api/v1", gitea.origin);
        world.environment = vec![("GITHUB_TOKEN".into(), gitea.token.clone())];
        until(|| gitea.get("/repos/acme/app")["empty"] == false);
        gitea.call("acme", "PATCH /repos/acme/app", json!({ "private": true }));

        let file = world.path("upload.png");
        let upload = |user: &str, path: &str, words: &str| {
            fs::write(&file, png(words)).unwrap();
            text(&gitea.upload(user, path, &file)["uuid"]).to_owned()
        };
        let title = json!({ "title": "Fix" });

        // Cordon's own account can read this repository.
        let secret = json!({ "name": "secret", "private": true });
        gitea.call("acme", "POST /user/repos", secret);
        let access = json!({ "permission": "write" });
        gitea.call("acme", "PUT /repos/acme/secret/collaborators/bot", access);
        gitea.call("acme", "POST /repos/acme/secret/issues", title.clone());
        let foreign = upload("acme", "/repos/acme/secret/issues/1/assets", "secret");

        gitea.call("acme", "POST issues", title);
        let pasted = upload("acme", "issues/1/assets", "pasted");
        let tagged = upload("acme", "issues/1/assets", "tagged");
        upload("acme", "issues/1/assets", "dropped");
        let body = format!(
            "![a](/attachments/{pasted}) <img src=\"attachments/{tagged}\"> \
             ![b](/acme/app/attachments/{foreign})"
        );
        gitea.call("acme", "PATCH issues/1", json!({ "body": body }));
        let comment = gitea.call("acme", "POST issues/1/comments", json!({ "body": "Also" }));
        let assets = format!("issues/comments/{}/assets", comment["id"]);
        upload("acme", &assets, "commented");

        let labels = json!({ "labels": ["cordon:fix"] });
        gitea.call("acme", "POST issues/1/labels", labels);
        world.start();

        let job = world.wait(1, "awaiting_approval");
        let expected = [
            "attachment-1.png has pasted",
            "attachment-2.png has tagged",
            "attachment-4.png has dropped",
            "attachment-5.png has commented",
        ];
        assert_eq!(files_of(&world, 1), expected);
        assert_says!(job["attachments_left_out"], foreign, "another repository");

        // Gitea's times are whole seconds, so the upload is repeated until it counts as later.
        let now = jiff::Timestamp::now();
        until(|| {
            let asset = gitea.upload("acme", "issues/1/assets", &file);
            let uploaded_at: jiff::Timestamp = text(&asset["created_at"]).parse().unwrap();
            if uploaded_at <= now {
                let delete = format!("DELETE issues/1/assets/{}", asset["id"]);
                gitea.call("acme", &delete, Value::Null);
            }
            uploaded_at > now
        });
        world.cordon(&["retry", "1"]);
        let job = world.wait(1, "awaiting_approval");
        assert_eq!(files_of(&world, 1), expected);
        assert_says!(
            job["attachments_left_out"],
            "upload.png: it was attached after"
        );
    }
}
