//! The way from a label to a merge, and what it costs while nothing happens.

use cordon_testkit::{
    World, assert_says, be_patient,
    github::{Fault, From, GitHub},
    until,
};
use serde_json::json;

use super::opened;
use crate::{review::REVIEWER, world};

/// Asks before it fixes, replies when it revises, and keeps both sides of a conflict.
pub const COLLEAGUE: &str = r#"
say() { echo "$1" >$CORDON_RESULT; }
if [ ! -e begun ]; then
    touch begun
    say '{"status":"question","summary":"Which colour?"}'
elif [ $CORDON_KIND = fix ]; then
    grep -m 1 -o Blue $CORDON_PROMPT >>README.md
    ok
elif grep -q '^<<<<<<<' README.md; then
    sed -i '/^[<=>]\{7\}/d' README.md
    ok 'Kept both.'
else
    echo much >shine
    say '{"status":"success","summary":"Done.","replies":[{"thread":1,"body":"It shines now."}]}'
fi"#;

/// The settings with which nobody needs the console.
pub const UNATTENDED: &str = "auto_approve = ['fix', 'revise']\nstatus_comments = true\n\
                              close_issue = 'on-merge'\nverify = ['grep', 'Blue', 'README.md']\n";

/// A world whose daemon is killed each time that a write has landed, before it hears of that.
struct Killing {
    world: World,
    kills: usize,
}

impl Killing {
    fn until(&mut self, condition: impl Fn(&GitHub) -> bool) {
        // A reaction is simply made again, so only its first try may hang.
        let github = &self.world.github;
        github.inject("POST */reactions", 1, Fault::HangAfter);
        for write in ["*/comments", "*/replies", "*/pulls", "*/git-receive-pack"] {
            github.inject(&format!("POST {write}"), usize::MAX, Fault::HangAfter);
        }

        until(|| {
            let world = &mut self.world;
            let is_so = condition(&world.github);
            let hung = world.github.seen("*").iter().filter(|it| it.hangs).count();
            if hung > self.kills {
                self.kills = hung;
                world.crash();
                world.spawn();
            }
            is_so
                && hung
                    == world.github.landed("*") + world.github.seen("*/git-receive-pack").len()
                        - repeated_reactions(&world.github)
        });
        self.world.github.clear_faults();
    }
}

fn repeated_reactions(github: &GitHub) -> usize {
    github.landed("*/reactions") - github.reactions().len()
}

#[test]
fn killed_at_every_write_from_the_label_to_the_merge_it_posts_nothing_twice() {
    be_patient();
    let mut world = world(COLLEAGUE);
    world.top = "poll_interval = '1s'".into();
    world.repos += UNATTENDED;
    let mut story = Killing {
        world: world.started(),
        kills: 0,
    };
    let said = |github: &GitHub, number| github.issue("acme/app", number).our_comments();
    let has_said = |github: &GitHub, number, words| said(github, number).concat().contains(words);

    let github = &story.world.github;
    github.inject("POST */comments", usize::MAX, Fault::HangAfter);
    let issue = github.open_issue("acme/app", "maintainer", "Paint it", "Please.");
    issue.label("maintainer");
    story.until(|github| has_said(github, 1, "Which colour?"));

    story
        .world
        .github
        .issue("acme/app", 1)
        .comment("admin", "Blue");
    story.until(|github| has_said(github, 1, "Cordon opened #2"));

    let pull = story.world.github.pull(2);
    pull.thread("admin", "/cordon Make it shine", false);
    story.until(|github| !github.pull(2).our_replies(0).is_empty());

    story.world.repo.commit("echo Red >>README.md");
    story.until(|github| has_said(github, 2, "conflicts with its base"));
    story
        .world
        .github
        .pull(2)
        .issue
        .comment("admin", "/cordon rebase");
    story.until(|github| has_said(github, 2, "Cordon merged"));

    let Killing { mut world, kills } = story;
    world.crash();
    world.start();
    let pull = world.github.pull(2);
    world
        .repo
        .sh(&format!("git merge -q --ff-only {}", pull.get().sha));
    pull.change(|pull| pull.merged = true);
    pull.issue.change(|issue| issue.closed = true);
    world.cordon(&["poll"]);

    let openings = |number| -> Vec<String> {
        let opening = |text: &String| text.split(' ').take(3).collect::<Vec<_>>().join(" ");
        said(&world.github, number).iter().map(opening).collect()
    };
    let taken = "Cordon has taken";
    assert_eq!(openings(1), [taken, "A coding agent", "Cordon opened #2"]);
    assert_eq!(
        openings(2),
        [
            taken,
            "Cordon pushed a",
            "Cordon sees that",
            taken,
            "Cordon merged `trunk`"
        ]
    );
    assert_eq!(
        (pull.our_replies(0).len(), world.github.pulls().len()),
        (1, 1)
    );
    assert_eq!(world.github.reactions(), ["eyes"; 3]);
    assert_eq!(
        world.repo.sh("cat README.md shine"),
        "hello\nRed\nBlue\nmuch"
    );
    assert_eq!(world.json(&["report"])["total"]["merged"], 1);
    assert_eq!(kills, 16);
}

#[test]
fn two_daemons_on_one_repository_come_to_rest() {
    let script = format!("[ $CORDON_KIND = review ] || {{\n{COLLEAGUE}\nexit; }}\n{REVIEWER}");
    let settings = UNATTENDED.replace("'fix'", "'review', 'fix'")
        + "review = true\nrevise_on_failed_check = true";
    let [mut one, mut other] = [world(&script), world(&script)];
    other.api_url = one.api_url.clone();
    for world in [&mut one, &mut other] {
        world.repos += &settings;
        world.start();
    }

    // Each round lets both daemons answer all that the other has posted.
    let settle = || {
        let mut writes = usize::MAX;
        for _ in 0..8 {
            for world in [&one, &other] {
                world.cordon(&["poll"]);
                until(|| {
                    let states = ["done", "needs_attention"];
                    let mut jobs = world.jobs().into_iter();
                    jobs.all(|job| states.iter().any(|state| job["state"] == *state))
                });
            }
            if std::mem::replace(&mut writes, one.github.writes().len()) == writes {
                return;
            }
        }
        panic!("they keep writing: {:#?}", one.github.writes());
    };

    let issue = one
        .github
        .open_issue("acme/app", "maintainer", "Paint", "Please.");
    issue.label("maintainer");
    settle();
    assert_says!(other.job(1)["reason"], "question");
    assert_says!(one.job(1)["reason"], "question");

    issue.comment("admin", "Blue");
    settle();
    one.github.pull(2).issue.comment("admin", "/cordon help");
    one.github
        .pull(2)
        .thread("admin", "/cordon Make it shine", false);
    settle();

    let revisions = |world: &World| {
        world
            .jobs()
            .iter()
            .filter(|it| it["kind"] == "revise")
            .count()
    };
    assert_eq!((revisions(&one), revisions(&other)), (1, 0));
    let replies = one.github.pull(2).our_replies(0).concat();
    assert!(!replies.contains("did not take"), "{replies}");
}

#[test]
fn a_hundred_open_pull_requests_of_its_own_cost_no_rate_limit() {
    let world = opened("", "revise_on_failed_check = true");
    let first = world.github.pull(2);
    first
        .thread("admin", "A remark", false)
        .issue
        .comment("admin", "/cordon help");
    world
        .github
        .issue("acme/app", 1)
        .comment("stranger", "/cordon hello");

    world.copy_own_pull(2, 99);
    world.repo.commit("echo theirs >>README.md");
    world.cordon(&["poll"]);
    world.cordon(&["poll"]);
    assert_eq!(world.job(1)["pull_request"]["conflicts"], true);

    let spent = || {
        let git = world.github.seen("* /git/*").len();
        json!([world.github.state().rate_limit_used, git])
    };
    let before = spent();
    world.cordon(&["poll"]);
    assert_eq!(spent(), before);

    // The list's only page is full and unchanged, and the next one must still be found.
    let newest = world
        .github
        .open_pull("admin", From::SameRepository, "echo a >a");
    let sql = "INSERT INTO own_pulls SELECT repo, ?, job, 0, NULL, 0 FROM own_pulls LIMIT 1";
    world
        .database()
        .execute(sql, [newest.issue.number])
        .unwrap();
    newest.thread("admin", "/cordon help", false);
    world.cordon(&["poll"]);
    assert_eq!(newest.our_replies(0).len(), 1);
}
