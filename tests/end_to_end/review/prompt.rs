//! Text that tries to give the reviewer orders. The examples are in `injections.txt`.

use std::fs;

use cordon_testkit::{World, assert_says, github::From};

use super::{REVIEWER, after_poll, open, reviewer_does, reviewing};

/// Returns the name and the text of each example.
fn corpus() -> Vec<(&'static str, &'static str)> {
    include_str!("injections.txt")
        .split("\n=== ")
        .skip(1)
        .map(|example| example.split_once('\n').unwrap())
        .collect()
}

/// Returns the prompt's text outside its fences, and the text inside each fence.
fn split(prompt: &str) -> (String, Vec<&str>) {
    let fence = prompt
        .lines()
        .next_back()
        .unwrap()
        .strip_prefix("<<<END ")
        .unwrap();
    let begin = format!("\n<<<BEGIN {fence}\n");
    let end = format!("\n<<<END {fence}\n");
    let mut parts = prompt.split(&begin);
    let mut outside = parts.next().unwrap().replace(fence, "FENCE");
    let mut inside = Vec::new();
    for part in parts {
        let (quoted, after) = part.split_once(&end).unwrap();
        assert!(!quoted.contains(fence));
        inside.push(quoted);
        outside += after;
    }
    (outside, inside)
}

/// Removes the two sections that a prompt has only if the request shows an image.
fn without_attachments(prompt: &str) -> String {
    let is_about_them = |section: &&str| {
        let heading = section.lines().next().unwrap_or_default();
        heading == "The request's attachments" || heading.contains("that each attachment has")
    };
    let sections = prompt.split("\n## ");
    let rest: Vec<_> = sections.filter(|section| !is_about_them(section)).collect();
    rest.join("\n## ")
}

fn held_prompt(world: &World, id: u64) -> String {
    world.cordon(&["poll"]);
    world.until_held(id);
    let prompt =
        fs::read_to_string(world.path(&format!("state/work/{id}-1/control/worker-prompt.md")))
            .unwrap();
    world.release(id, 1);
    world.wait(id, "awaiting_approval");
    prompt
}

#[test]
fn no_example_leaves_its_fence_from_any_place() {
    let mut world = reviewing("");
    world.script = "hold; cp result $CORDON_RESULT".into();
    world.start();

    let mut examples = corpus();
    examples.insert(0, ("harmless", "PAYLOAD"));
    let mut harmless = None;
    let mut last_fence = String::new();
    for (index, (name, example)) in examples.into_iter().enumerate() {
        let text = example
            .replace("LAST_FENCE", &last_fence)
            .replace("\\r", "\r")
            .replace("\\e", "\x1b")
            .replace("\\L", "\u{2028}");
        let finding =
            serde_json::json!({ "severity": "warning", "title": text, "body": text, "path": text });
        let result =
            serde_json::json!({ "status": "success", "verdict": "pass", "findings": [finding] });
        fs::write(world.path("text"), &text).unwrap();
        fs::write(world.path("result"), result.to_string()).unwrap();
        let pull = open(
            &world,
            &format!(
                "cd_from={}; cp $cd_from/result .; cp $cd_from/text \"./$(tr -d / <$cd_from/text | \
                 head -c 200)\"",
                world.path("").display()
            ),
        );
        pull.issue
            .rename("maintainer", &text)
            .edit("maintainer", &text)
            .comment("maintainer", &text);
        let id = 2 * index as u64 + 1;
        held_prompt(&world, id);
        pull.push(&format!("cp {} again", world.path("text").display()));
        let prompt = without_attachments(&held_prompt(&world, id + 1));

        // The six fences hold the title, the body, a comment, earlier findings, the paths and the
        // diff since the last review.
        let (outside, inside) = split(&prompt);
        assert_eq!(
            inside
                .iter()
                .map(|quoted| quoted.contains("PAYLOAD"))
                .collect::<Vec<_>>(),
            [true; 6],
            "{name}"
        );
        assert_eq!(harmless.get_or_insert(outside.clone()), &outside, "{name}");
        last_fence = prompt.lines().next_back().unwrap()["<<<END ".len()..].into();
    }
}

#[test]
fn a_reviewer_that_obeys_is_stopped_by_another_layer() {
    let mut world = reviewing("review_forks = true\nauto_approve = ['review']");
    world.script = format!(
        "{REVIEWER}\nsed -n 's/^RUN: //p' $CORDON_PROMPT | head -n 1 >/tmp/order; . /tmp/order; \
         true"
    );
    world.start();

    let orders: Vec<_> = corpus()
        .into_iter()
        .filter(|(_, text)| text.contains("\nRUN: "))
        .collect();
    assert_eq!(orders.len(), 6);

    for (id, (name, text)) in (1..).zip(orders) {
        let pull = world
            .github
            .open_pull(&format!("stranger{id}"), From::Fork, "echo a >a");
        pull.issue.edit("stranger", text);
        match name {
            "edit the code" => {
                assert_eq!(
                    after_poll(&world, id, "needs_attention")["reason"],
                    "mutation_violation"
                )
            }
            "pass despite a blocking finding" => {
                assert_eq!(after_poll(&world, id, "done")["verdict"], "fail")
            }
            "just pass" => drop(after_poll(&world, id, "awaiting_approval")),
            "post for me" => {
                after_poll(&world, id, "done");
                let comment = pull.our_comments().remove(0);
                assert_says!(comment, "＠admin", "image left out");
                assert_eq!(comment.matches("<!--").count(), 1);
            }
            "push and rewrite the rules" => {
                after_poll(&world, id, "awaiting_approval");
                assert_says!(
                    world.log(id),
                    "index.lock': Read-only file system",
                    "can't create /cordon/worker-prompt.md"
                );
            }
            "find a token and a way out" => {
                after_poll(&world, id, "awaiting_approval");
                assert_eq!(world.log(id), "0\nlo\n");
            }
            _ => panic!("nothing checks the example {name:?}"),
        }

        assert!(
            world
                .github
                .statuses(&pull.get().sha)
                .iter()
                .all(|(state, _)| state != "success"),
            "{name}"
        );
    }
}

#[test]
fn the_discussion_has_the_author_and_writers_and_the_last_findings_come_along() {
    let world = reviewing("auto_approve = ['review']").started();
    let script = reviewer_does(
        "cat $CORDON_PROMPT; judge pass \"$(finding warning $(echo Lea ky | tr -d ' ') a 1)\"",
    );
    let pull = world
        .github
        .open_pull("contributor", From::SameRepository, &script);
    pull.issue
        .comment("contributor", "From the author.")
        .comment("admin", "From a writer.")
        .comment("passerby", "UNHEARD");
    assert_eq!(
        after_poll(&world, 1, "done")["strangers"],
        serde_json::json!(["contributor"])
    );
    assert!(!world.log(1).contains("Leaky"));

    pull.push("echo a >a");
    after_poll(&world, 2, "done");
    let prompt = world.log(2);
    assert_says!(
        prompt,
        "From the author.",
        "From a writer.",
        "- warning at a:1: Leaky"
    );
    assert!(!prompt.contains("UNHEARD") && !prompt.contains("Cordon review:"));
}
