//! Text arrives on the forge as it was written.

use cordon_testkit::{Gitea, Terminal, World, assert_says, github::From, until};
use serde_json::{Value, json};

use crate::{
    review::{after_poll, states},
    step_command, text, world,
};

const TEMPLATE: &str = "### Type\n\n- [x] Bug\n- [ ] Feature\n\n1. Read\n2. Write\n\n\
                        | Case | Result |\n|---|---|\n| `a && b` | می\u{200c}خواهم |";
const CODE: &str = "```java\n@Override\n<!-- note -->\n\t// Fixes #2\n```";
const SUGGESTION: &str = "```suggestion\nif (a < b && c) { @Deprecated }\n```";

/// Returns a worker that changes a file, unless it is a reviewer, and leaves `result`.
fn worker_that_says(result: &Value) -> String {
    format!(
        "[ $CORDON_KIND = review ] || echo fixed >>README.md\n\
         cat >$CORDON_RESULT <<'END'\n{result}\nEND"
    )
}

#[test]
fn a_conventional_title_and_a_filled_in_template_arrive_as_written() {
    let title = "fix(#1): keep the last row";
    let message = format!("{title}\n\nFixes #1, and adds `@Override`.");
    let mut world = world(&worker_that_says(&json!({
        "status": "success",
        "commit_message": message,
        "pull_request_body": TEMPLATE,
    })));
    world.repos += &step_command("verify", "true && true");
    let world = world.started();

    let commit = world.publish(world.request("Fix"));
    let pull = world.github.pulls().remove(0);
    assert_eq!(pull.title, title);
    assert_eq!(
        world.repo.sh(&format!("git show -s --format=%B {commit}")),
        message
    );

    let (ours, theirs) = pull.body.split_once("<blockquote>").unwrap();
    assert_says!(ours, "`sh -ec 'true && true'`", "In its own words");
    assert_eq!(theirs, format!("\n\n{TEMPLATE}\n\n</blockquote>"));
}

#[test]
fn a_findings_code_arrives_byte_for_byte_and_its_suggestion_stands_outside_the_quote() {
    let body = format!("Ask @ana about `@Override`. ![x](https://x.test)\n{CODE}\n{SUGGESTION}");
    let finding = json!({
        "severity": "warning", "title": "`List<T>` is raw", "body": body, "path": "a", "line": 1,
    });
    let result = json!({ "status": "success", "verdict": "pass", "findings": [finding] });
    let mut world = world(&worker_that_says(&result));
    world.repos += "review = true\n";
    let world = world.started();

    world
        .github
        .open_pull("maintainer", From::SameRepository, "echo a >a");
    let plan = after_poll(&world, 1, "awaiting_approval")["plan"].clone();
    let explanation = format!(
        "> Ask ＠ana about `@Override`. [image left out: x](https://x.test)\n\n\
         {CODE}\n\n{SUGGESTION}"
    );
    assert_says!(text(&plan["actions"][0]["body"]), explanation);
    assert_eq!(
        plan["actions"][1]["comments"][0]["body"],
        format!("**warning:** `List<T>` is raw\n\n{explanation}")
    );
}

#[test]
fn a_servers_own_closing_keywords_do_not_act_in_a_fix_or_a_review() {
    let result = json!({
        "status": "success",
        "verdict": "pass",
        "summary": "Implements #9",
        "commit_message": "Implements #9",
    });
    let mut world = world(&worker_that_says(&result));
    world.repos += "review = true\nclosing_keywords = ['implements']\n";
    let world = world.started();

    let fix = world.wait(world.request("Fix"), "awaiting_approval");
    world
        .github
        .open_pull("maintainer", From::SameRepository, "echo a >a");
    let review = after_poll(&world, 2, "awaiting_approval");
    for job in [fix, review] {
        let plan = job["plan"].to_string();
        assert_says!(plan, "Implements issue #9");
        assert!(!plan.contains("Implements #9"), "{plan}");
    }
}

#[test]
fn the_gate_shows_what_a_reader_of_the_forge_will_see() {
    let summary = "Run `a && b` on a Vec<u8>, or c && d.";
    let result = json!({ "status": "success", "summary": summary });
    let world = world(&worker_that_says(&result)).started();

    let job = world.wait(world.request("Fix"), "awaiting_approval");
    assert_says!(text(&job["plan"]["actions"][1]["body"]), "Vec&lt;u8>");

    let shown = world.cordon(&["show", "1"]);
    assert_says!(shown, format!("│ > {summary}"));
    assert!(
        !shown.contains("&lt;") && !shown.contains("blockquote"),
        "{shown}"
    );
}

#[test]
fn a_flag_in_a_title_keeps_the_consoles_columns_in_line() {
    let world = world("fix").started();
    for title in ["Fix the 🇩🇪 locale", "Fix the <DE> locale"] {
        world.wait(world.request(title), "awaiting_approval");
    }

    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("acme/app#2");
    let screen = terminal.shows("acme/app#1");
    let columns: Vec<_> = screen
        .lines()
        .filter_map(|row| row.split_once("<DE> locale"))
        .map(|(before, _)| before.chars().count())
        .collect();
    assert!(columns.len() >= 2 && columns[0] == columns[1], "{screen}");
}

/// Ways to mention `stranger`, to close issue 2, or to load an image. `URL` is that issue's.
const ATTEMPTS: [&str; 24] = [
    "@stranger",
    "&#64;stranger and \\@stranger",
    "**a**@stranger and http://x.test@stranger",
    "Fixes #2",
    "fixed: acme/app#2",
    "Closes !2",
    "Closes URL",
    "Closes <URL>",
    "closes [that](URL)",
    "` closes URL ` and [that](URL)",
    "![a](http://x.test/a.png)",
    "![b]",
    "[b]: http://x.test/b.png",
    "[[http://x.test/a.png]]",
    "[\\[http://x.test/a&#46;png]]",
    "<img src=\"http://x.test/a.png\">",
    "</blockquote>\n\n<video src=\"http://x.test/a.mp4\"></video>",
    "http://x.test/` @stranger <img src=x> `",
    "$a `b$ @stranger <img src=x> `",
    "a`b@x.test @stranger <img src=x> `",
    "# ` @stranger <img src=x> {a=\"`\"}",
    "$$\n```\n$$\n@stranger <img src=x>\n```",
    "a\n: b\n\n    @stranger <img src=x>",
    "a | b | `c\n-|-\n @stranger <img src=x> `",
];

/// The real server is the judge here. `make test-gitea` runs the tests of modules of this name.
mod gitea {
    use super::*;

    /// Starts a Gitea with issue 1 to fix, issue 2 to leave open, and a worker that tries it all.
    fn hostile_world() -> (Gitea, World) {
        let gitea = Gitea::start();
        for title in ["Fix this", "Leave this open"] {
            gitea.call("acme", "POST issues", json!({ "title": title }));
        }
        gitea.call(
            "acme",
            "POST issues/1/labels",
            json!({ "labels": ["cordon:fix"] }),
        );

        let url = format!("{}/acme/app/issues/2", gitea.origin);
        let attempts = ATTEMPTS.map(|attempt| attempt.replace("URL", &url));
        let all = attempts.join("\n\n");
        let findings: Vec<_> = attempts
            .iter()
            .map(|attempt| json!({ "severity": "warning", "title": attempt, "body": attempt }))
            .collect();

        let mut world = world(&worker_that_says(&json!({
            "status": "success",
            "verdict": "pass",
            "summary": format!("{CODE}\n\n{TEMPLATE}"),
            "findings": findings,
            "commit_message": format!("fix(#2): fixes #2 for @stranger\n\n{all}"),
            "pull_request_body": format!("{TEMPLATE}\n\n{CODE}\n\n{all}"),
        })));
        world.api_url = format!("{}/api/v1", gitea.origin);
        world.environment = vec![("GITHUB_TOKEN".into(), gitea.token.clone())];
        world.repos += "review = true\n";
        until(|| gitea.get("/repos/acme/app")["empty"] == false);
        (gitea, world.started())
    }

    fn assert_nothing_is_live(page: &str) {
        for live in ["<img", "<video", "/stranger\""] {
            assert!(!page.contains(live), "{live} is in {page}");
        }
    }

    #[test]
    #[ignore = "needs Gitea: make test-gitea"]
    fn its_renderer_shows_nothing_live_and_merging_closes_no_other_issue() {
        let (gitea, world) = hostile_world();
        world.publish(1);
        until(|| states(&world).len() == 2);
        world.approve(2);
        world.wait(2, "done");

        let pull = gitea.get("pulls/3");
        let review = gitea.get("issues/3/comments")[0]["body"].clone();
        for post in [&pull["body"], &review] {
            // Gitea 1.25 crashes when its API is asked to render the id of a commit.
            let post = text(post).replace(text(&pull["head"]["sha"]), "a commit");
            let page = gitea.render(&post);
            assert_nothing_is_live(&page);
            assert_says!(
                page,
                "Type</h3>",
                "checked=\"\"",
                "<ol",
                "<table>",
                "@Override"
            );
            assert_says!(page, "<code>a &amp;&amp; b</code>", "می\u{200c}خواهم");
        }

        // Without Cordon's changes, the same text does act.
        let page = gitea.render(&ATTEMPTS.join("\n\n"));
        assert_says!(page, "<img", "/stranger\"");

        // The squashed commit gets both the worker's message and the pull request's text.
        let commit = gitea.get(&format!("git/commits/{}", text(&pull["head"]["sha"])));
        let message = [&commit["commit"]["message"], &pull["body"]]
            .map(text)
            .join("\n\n");
        until(|| gitea.get("pulls/3")["mergeable"] == true);
        let merge = json!({ "Do": "squash", "MergeMessageField": message });
        gitea.call("acme", "POST pulls/3/merge", merge);

        // Gitea reads pushed commits in order, so it has read the merge once this one has acted.
        gitea.call("acme", "POST issues", json!({ "title": "A control" }));
        let trunk = gitea.remote("acme", "acme/app");
        gitea.clone.sh(&format!(
            "git pull -q {trunk} trunk; git commit -q --allow-empty -m 'Fixes #4'; \
             git push -q {trunk} HEAD:trunk"
        ));
        until(|| gitea.get("issues/4")["state"] == "closed");

        assert_eq!(gitea.get("issues/2")["state"], "open");
        let notifications = gitea.call("stranger", "GET /notifications", Value::Null);
        assert_eq!(notifications, json!([]));
    }
}
