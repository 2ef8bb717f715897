//! Git knows what it would know in a CI checkout, and nothing of any other branch.

use cordon_testkit::{
    World, assert_says,
    github::{Fault, From, TOKEN},
};
use serde_json::json;

use crate::{
    local::with_local,
    review::{REVIEWER, after_poll},
    step_command, world,
};

/// Prints one line: the nearest tag, the branch, and how far `HEAD` is ahead of `origin/trunk`.
const WHERE: &str = "echo $(git describe --dirty --abbrev=0) $(git rev-parse --abbrev-ref HEAD) \
                     $(git rev-list --count origin/trunk..HEAD)";

fn log_of(world: &World, job: u64, step: &str) -> String {
    world.cordon(&["logs", &job.to_string(), "--step", step])
}

#[test]
fn every_step_knows_the_tag_the_branch_and_the_base() {
    let mut world = world(&format!("{WHERE}; git status -sb; fix"));
    world.repo.sh("git tag -a -m Release v1.2.0");
    world.repos += &step_command("setup", WHERE);
    world.repos += &step_command("verify", &format!("{WHERE}; git describe; false"));
    world.worker += "\nattempts = 1";
    world.start();

    let job = world.wait(world.request("Fix"), "needs_attention");
    assert_eq!(log_of(&world, 1, "setup"), "v1.2.0 trunk 0");
    assert_eq!(world.log(1), "v1.2.0 trunk 0\n## trunk...origin/trunk\n");
    assert_eq!(log_of(&world, 1, "base_verify"), "v1.2.0 trunk 0\nv1.2.0");

    let push = &job["plan"]["actions"][0];
    let branch = crate::text(&push["branch"]);
    let commit = crate::text(&push["commit"]);
    assert_eq!(
        log_of(&world, 1, "verify"),
        format!("v1.2.0 {branch} 1\nv1.2.0-1-g{commit:.7}")
    );
}

#[test]
fn only_tags_in_the_history_are_there_and_they_follow_the_forge() {
    let mut world = world(
        "git for-each-ref --format='%(refname:short) %(subject)' refs/tags
         git cat-file --batch-all-objects --batch | grep -ci secret; git fsck 2>&1; ok",
    );
    world.repo.sh(
        "git tag light; git tag -a -m First moved; git tag -a -m Old deleted
         git tag -a -m Outer nested deleted 2>/dev/null; git tag -a -m Odd 'é/#\"1'
         git checkout -q -b private; echo secret >file; git add file; git commit -qm Secret
         git tag secret-light; git tag -a -m Secret secret; git tag secret-file HEAD:file
         git checkout -q trunk",
    );
    world.start();

    world.wait(world.request("First"), "done");
    assert_eq!(
        world.log(1),
        "deleted Old\nlight Set up\nmoved First\nnested Outer\né/#\"1 Odd\n0\n"
    );

    world.repo.sh(
        "git tag -d deleted nested 'é/#\"1'; git tag -fa -m Second moved
                   git tag -f light private; git tag -a -m New added",
    );
    world.wait(world.request("Second"), "done");
    assert_eq!(world.log(2), "added New\nmoved Second\n0\n");
}

#[test]
fn thousands_of_tags_are_fetched_once() {
    let mut world = world("git tag | wc -l; ok");
    world.repo.sh(r#"for n in $(seq 3000); do
        printf 'tag v%s\nfrom refs/heads/trunk\ntagger A <a@a> 1 +0000\ndata 0\n' $n
    done | git fast-import --quiet; git pack-refs --all"#);
    world.start();

    let packs = || {
        let packs = world.path("state/mirrors");
        world
            .repo
            .sh(&format!("find {} -name '*.pack'", packs.display()))
    };
    world.wait(world.request("First"), "done");
    let after_the_first = packs();
    world.wait(world.request("Second"), "done");
    assert_eq!([world.log(1), world.log(2)], ["3000\n", "3000\n"]);
    assert_eq!(packs(), after_the_first);
}

#[test]
fn origin_has_an_address_and_no_credential() {
    let world = world("git remote get-url origin; git config --list; ok").started();

    world.wait(world.request("Fix"), "done");
    let log = world.log(1);
    let address = format!(
        "{}/git/acme/app.git",
        world.github.api_url.trim_end_matches('/')
    );
    assert_eq!(log.lines().next(), Some(&*address));
    assert!(
        !log.contains(TOKEN) && !log.contains("extraheader"),
        "{log}"
    );
}

#[test]
fn a_run_has_the_last_tags_if_the_forge_fails_and_the_gate_says_so() {
    let world = world("git describe; fix");
    world.repo.sh("git tag -a -m Release v1.2.0");
    let world = world.started();
    world.wait(world.request("First"), "awaiting_approval");

    let down = Fault::Answer(503, Vec::new(), json!({}));
    world.github.inject("GET *refs*", 100, down);
    world.request("Second");

    let job = world.wait(2, "awaiting_approval");
    assert_says!(job["cautions"], "may have lacked the newest tags");
    assert_eq!(world.log(2), "v1.2.0\n");
}

#[test]
fn a_review_knows_its_base_and_the_tags_even_for_a_fork() {
    let mut world = world(&format!(
        "{REVIEWER} {WHERE}; git diff --name-only origin/trunk..."
    ));
    world.repos += "review = true\nreview_forks = true";
    world.repo.sh("git tag -a -m Release v1.2.0");
    world.start();

    for (id, from) in [(1, From::SameRepository), (2, From::Fork)] {
        world.github.open_pull("maintainer", from, "echo a >ours");
        world.repo.commit(&format!("echo {id} >theirs"));
        after_poll(&world, id, "awaiting_approval");
        assert_eq!(world.log(id), "v1.2.0 HEAD 1\nours\n");
    }
}

#[test]
fn a_revision_is_on_its_own_branch_and_knows_the_one_that_it_is_for() {
    let mut world = world(&format!("{WHERE}; fix"));
    world.repo.sh("git tag -a -m Release v1.2.0");
    world.repos += &step_command("verify", WHERE);
    world.start();
    world.publish(world.request("Fix"));

    let pull = world.github.pull(2);
    pull.review("maintainer", "CHANGES_REQUESTED", "More");
    after_poll(&world, 2, "awaiting_approval");
    let branch = pull.get().head;
    assert_eq!(world.log(2), format!("v1.2.0 {branch} 1\n"));
    assert_eq!(log_of(&world, 2, "verify"), format!("v1.2.0 {branch} 2"));
}

#[test]
fn a_local_repository_gives_its_tags_and_takes_no_push_from_the_host() {
    let (mut world, repo) = with_local(&format!(
        "{WHERE}; git push -q origin HEAD:refs/heads/slip 2>/dev/null; ok"
    ));
    repo.sh("git tag -a -m Release v1.2.0");
    world.sandbox = "executor = 'host'\ntrust_host = true".into();
    world.start();

    world.cordon(&["submit", "mine", "Fix"]);
    world.wait(1, "done");
    assert_eq!(world.log(1), "v1.2.0 trunk 0\n");
    assert_eq!(repo.other_branches(), [""; 0]);
}

#[test]
fn a_submitted_range_has_a_base_branch_only_if_it_starts_at_one() {
    let (world, repo) = with_local(&format!(
        "{REVIEWER} git describe --abbrev=0; git branch -r"
    ));
    repo.sh("git tag -a -m Release v1.2.0");
    repo.commit("git checkout -q -b topic; echo a >a");
    let world = world.started();

    for (id, range) in [(1, "trunk..topic"), (2, "HEAD~1..HEAD")] {
        world.cordon(&["submit", "mine", "--review", range]);
        world.wait(id, "done");
    }
    assert_says!(world.log(1), "v1.2.0\n", "origin/trunk");
    assert_eq!(world.log(2), "v1.2.0\n");
}
