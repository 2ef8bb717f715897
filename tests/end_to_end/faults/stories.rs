//! What happens in a round: what people do, and what the forge must have in the end.

use cordon_testkit::{World, until};

use crate::{colleague::story::COLLEAGUE, review::REVIEWER, services::service, step_command, text};

/// Something that a person does, given the number of jobs that are done. It returns false while it
/// is too early, or if the daemon was not there to take it.
type Act = fn(&World, usize) -> bool;

pub struct Story {
    pub set_up: fn(&mut World),
    pub acts: &'static [Act],
    /// The kind of each job. The first two are in alphabetical order.
    pub jobs: &'static [&'static str],
    /// Steps that the daemon must be killed in.
    pub steps: &'static [&'static str],
    /// Each write that must never be repeated, and how often it is made.
    pub writes: &'static [(&'static str, usize)],
    /// The pushes, and the writes that change nothing when they are made again.
    pub repeatable_writes: &'static [(&'static str, usize)],
    /// How many commits the pull request has in the end.
    pub commits: usize,
    pub check: fn(&World),
}

/// Issue 1 is investigated and issue 2 is fixed. Pull request 3 is reviewed, revised and reviewed.
pub const STRAIGHT: Story = Story {
    set_up: |world| {
        world.script = format!(
            "case $CORDON_KIND in fix | revise) fix; exit ;; esac\n{REVIEWER}\n\
             judge pass \"$(finding warning Vague README.md 2)\""
        );
        world.repos += "review = true\nauto_approve = ['fix', 'investigate', 'review', 'revise']";
        world.repos += &step_command("setup", "true");
        world.repos += &step_command("verify", "true");
    },
    acts: &[
        |world, _| {
            label_an_issue(world, "cordon:investigate") && label_an_issue(world, "cordon:fix")
        },
        |world, done| done == 3 && comment(world, 3, "/cordon more"),
    ],
    jobs: &["fix", "investigate", "review", "revise", "review"],
    steps: &[],
    writes: &[
        ("POST */pulls", 1),
        ("POST */issues/1/comments", 1),
        ("POST */issues/2/comments", 1),
        ("PATCH */issues/2", 1),
        ("POST */issues/3/comments", 2),
        ("PATCH */issues/comments/*", 1),
        ("POST */pulls/3/reviews", 1),
        ("POST */statuses/*", 2),
    ],
    repeatable_writes: &[("POST */git-receive-pack", 2)],
    commits: 2,
    check: |_| {},
};

/// The worker asks a question, and its fix is proven with a service and gets a second opinion. An
/// operator rebases the fix. Pull request 2 is revised from a thread, and a conflict is resolved.
pub const TEAMWORK: Story = Story {
    set_up: |world| {
        world.script = format!(
            "if [ $CORDON_KIND = review ]; then\n{REVIEWER}\njudge pass; exit; fi
            mkdir -p tests; echo 'grep Blue README.md' >tests/colour.sh\n{COLLEAGUE}"
        );
        world.repos += "auto_approve = ['revise']\nsecond_opinion = true\n\
                        close_issue = 'on-merge'\nlabels = ['bot']\nreviewers = ['admin']\n\
                        setup_cache = ['README.md']";
        world.repos += &step_command("setup", "mkdir -p $CORDON_CACHE/fetched");
        world.repos += &step_command("verify", "[ ! -e tests ] || sh tests/colour.sh");
        world.repos += &service("db", "");
    },
    acts: &[
        |world, _| label_an_issue(world, "cordon:fix"),
        |world, _| decide(world, "ask", "/asking/plan/digest"),
        |world, _| has_said(world, 1, "Which colour?") && comment(world, 1, "Blue"),
        |world, _| {
            let waits = the_fix(world)["state"] == "awaiting_approval";
            waits && !world.repo.commit("echo a >newer").is_empty()
        },
        |world, _| world.try_cordon(&["rebase", "1"]).status == 0,
        |world, _| decide(world, "approve", "/plan/digest"),
        |world, done| {
            let ask = || _ = world.github.pull(2).thread("admin", "/cordon Shine", false);
            (done == 1).then(ask).is_some()
        },
        |world, done| done == 2 && !world.repo.commit("echo Red >>README.md").is_empty(),
        |world, _| comment(world, 2, "/cordon rebase"),
    ],
    jobs: &["fix", "revise", "revise"],
    steps: &["setup", "verify", "base_verify", "second_opinion"],
    writes: &[
        ("POST */pulls", 1),
        ("POST */issues/1/comments", 2),
        ("POST */issues/2/comments", 2),
        ("POST */replies", 1),
    ],
    repeatable_writes: &[
        ("POST */git-receive-pack", 3),
        ("POST */labels", 1),
        ("POST */requested_reviewers", 1),
        ("POST */reactions", 3),
    ],
    commits: 3,
    check: |world| {
        let pull = world.github.pull(2);
        let files = format!("git show {0}:README.md {0}:shine {0}:newer", pull.get().sha);
        assert_eq!(world.repo.sh(&files), "hello\nRed\nBlue\nmuch\na");
        assert_eq!(pull.get().reviewers["reviewers"][0], "admin");
        assert!(pull.issue.get().labels.contains(&"bot".into()));
        until(|| world.github.reactions() == ["eyes"; 3]);
    },
};

fn label_an_issue(world: &World, label: &str) -> bool {
    let issue = world
        .github
        .open_issue("acme/app", "maintainer", "Look", "");
    issue.label_as("maintainer", label);
    true
}

fn comment(world: &World, number: u64, text: &str) -> bool {
    world
        .github
        .issue("acme/app", number)
        .comment("maintainer", text);
    true
}

fn has_said(world: &World, number: u64, words: &str) -> bool {
    let issue = world.github.issue("acme/app", number);
    issue.our_comments().concat().contains(words)
}

/// Returns job 1, or null while the daemon is away.
fn the_fix(world: &World) -> serde_json::Value {
    serde_json::from_str(&world.try_cordon(&["show", "1", "--json"]).stdout).unwrap_or_default()
}

/// Runs `verb` on the plan of job 1 whose digest is at `pointer`, once that plan is there.
fn decide(world: &World, verb: &str, pointer: &str) -> bool {
    let job = the_fix(world);
    let digest = job.pointer(pointer).filter(|digest| digest.is_string());
    digest.is_some_and(|digest| {
        world
            .try_cordon(&[verb, "1", "--plan", text(digest)])
            .status
            == 0
    })
}
