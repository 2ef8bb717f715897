//! Pull requests from forks.

use cordon_testkit::{
    World, assert_says,
    github::{From, PullRef},
    until,
};

use super::{after_poll, open, reviewer_does, reviewing, states};

fn fork<'a>(world: &'a World, script: &str) -> PullRef<'a> {
    world.github.open_pull("stranger", From::Fork, script)
}

/// Returns the git directories under `place` that have this object.
fn holders(world: &World, place: &str, object: &str) -> String {
    let found = format!(
        "find {} -name objects -type d 2>/dev/null",
        world.path(place).display()
    );
    world.repo.sh(&format!(
        "for objects in $({found}); \
         do GIT_OBJECT_DIRECTORY=$objects git cat-file -e {object} 2>/dev/null && \
         echo ${{objects#*/state/}}; done | sort; true"
    ))
}

#[test]
fn forks_are_skipped_by_default_with_the_reason_on_record_once() {
    let world = reviewing("").started();
    fork(&world, "echo a >a");
    world
        .github
        .open_pull("maintainer", From::DeletedFork, "echo b >b");
    assert!(states(&world).is_empty() && states(&world).is_empty());
    assert_says!(
        world.cordon(&["status"]),
        "#1 not taken: it comes from a fork",
        "#2 not taken: it comes from a fork"
    );

    let sql = "SELECT count(*) FROM audit WHERE entry ->> 'why' LIKE '%fork%'";
    assert_eq!(
        world
            .database()
            .query_row(sql, [], |row| row.get::<_, u32>(0))
            .unwrap(),
        2
    );
    assert!(
        world.github.seen("POST /git/*").len() <= 1,
        "nothing is fetched"
    );
}

#[test]
fn a_fork_stays_in_its_quarantine_clone_which_goes_even_after_a_crash() {
    let mut world = reviewing("review_forks = true");
    world.sandbox += "\nnetwork = 'unrestricted'";
    world.start();

    let base = world.repo.sh("git rev-parse trunk");
    let other = fork(&world, "echo other >other")
        .change(|pull| pull.draft = true)
        .get()
        .sha;
    let head = fork(&world, &reviewer_does("ls /sys/class/net; hold"))
        .get()
        .sha;
    world.repo.commit("echo later >later");
    world.cordon(&["poll"]);
    world.until_held(1);
    assert_eq!(world.log(1), "lo\nholding\n", "a fork gets no network");
    assert_eq!(
        holders(&world, "state", &head),
        "work/1-1/git/objects\nwork/1-1/workspace/.git/objects"
    );
    assert_eq!(holders(&world, "state", &other), "");
    assert_eq!(world.job(1)["merge_base"], base);
    assert_says!(world.job(1)["cautions"], "from a fork", "by stranger");

    world.crash();
    world
        .github
        .issue("acme/app", 2)
        .change(|issue| issue.closed = true);
    world.start();

    world.until_clean();
    assert_eq!(holders(&world, "state", &head), "");
}

#[test]
fn the_clone_goes_while_a_mutated_workspace_is_kept() {
    let world = reviewing("review_forks = true").started();
    fork(&world, &reviewer_does("echo >>README.md"));
    after_poll(&world, 1, "needs_attention");
    until(|| !world.path("state/work/1-1/git").exists());
    assert!(world.path("state/work/1-1/workspace/README.md").exists());
}

#[test]
fn only_a_person_gives_a_fork_a_passing_status() {
    let world = reviewing("review_forks = true\nauto_approve = ['review']").started();
    let failing = fork(&world, &reviewer_does("judge fail")).get().sha;
    after_poll(&world, 1, "done");
    assert_eq!(world.github.statuses(&failing)[0].0, "failure");

    let passing = world
        .github
        .open_pull("maintainer", From::DeletedFork, "echo a >a")
        .get()
        .sha;
    after_poll(&world, 2, "awaiting_approval");
    assert!(world.github.statuses(&passing).is_empty());

    world.approve(2);
    world.wait(2, "done");
    assert_eq!(world.github.statuses(&passing)[0].0, "success");
}

#[test]
fn malformed_and_oversized_forks_are_refused_before_any_run() {
    let mut world = reviewing("review_forks = true\nmax_fork_size = '1MiB'");
    world.script = "echo ran".into();
    world.start();

    let on_trunk = |tree: &str| {
        world
            .repo
            .sh(&format!("{tree}\ngit commit-tree -p trunk -m Odd $tree"))
    };
    let blob = "blob=$(git rev-parse trunk:README.md)";
    let dot_git = on_trunk(&format!(
        "{blob}; tree=$(printf '100644 blob %s\\t.git\\n' $blob | git mktree)"
    ));
    let bomb = on_trunk(&format!(
        "{blob}; entry=\"100644 blob $blob\"
         for level in $(seq 10); do tree=$(seq 10 | sed \"s/^/$entry\\t/\" | git mktree); \
             entry=\"040000 tree $tree\"; done"
    ));
    let first = fork(&world, "");
    first.move_to(&dot_git);
    fork(&world, "").move_to(&bomb);
    fork(&world, "head -c 2000000 /dev/urandom >noise");
    fork(&world, "head -c 20000000 /dev/zero >zeros");

    for (id, cause) in (1..).zip([
        "fsck",
        "too many paths",
        "the fork adds more than 1.0 MiB",
        "checked out, the fork adds",
    ]) {
        let job = after_poll(&world, id, "needs_attention");
        assert_says!(job["detail"], cause);
        assert_eq!(
            (job["reason"].as_str(), world.log(id).as_str()),
            (Some("unusable_commit"), "")
        );
    }

    // Each of these jobs costs a fetch, so each counts against the quota. A push replaces a job,
    // and does not add one.
    for round in 0..3 {
        first
            .change(|pull| pull.sha = "trunk".into())
            .push(&format!("head -c 200000{round} /dev/urandom >noise"));
        until(|| {
            !states(&world)
                .iter()
                .any(|state| state == "queued" || state == "preparing")
        });
    }

    assert_eq!(
        states(&world)
            .iter()
            .filter(|state| *state == "needs_attention")
            .count(),
        3
    );
    assert_says!(world.cordon(&["status"]), "have had their 6 runs");
    world.until_clean();
}

#[test]
fn one_author_holds_one_slot_and_gets_only_so_many_runs() {
    let world = reviewing("review_forks = true").started();
    let pulls = [(); 3].map(|()| fork(&world, &reviewer_does("hold")));
    open(&world, "echo a >a");
    after_poll(&world, 4, "awaiting_approval");
    assert_eq!(
        states(&world),
        ["running", "queued", "queued", "awaiting_approval"]
    );

    // Pushing again and again replaces the waiting job, and adds nothing.
    for round in 0..8 {
        pulls[2].push(&format!("echo {round} >a"));
        assert_eq!(
            states(&world)
                .iter()
                .filter(|state| *state == "queued")
                .count(),
            2
        );
    }

    world.until_held(1);
    for _ in 0..5 {
        fork(&world, "echo a >a");
    }
    assert_eq!(
        states(&world)
            .iter()
            .filter(|state| *state == "queued")
            .count(),
        5
    );
    assert_says!(
        world.cordon(&["status"]),
        "#9 not taken: forks by stranger have had their 6 runs"
    );
}

#[test]
fn only_so_many_are_kept_in_quarantine() {
    let world = reviewing("review_forks = true").started();
    for id in 1..=11 {
        world.github.open_pull(
            &format!("stranger-{id}"),
            From::Fork,
            &reviewer_does("rm README.md"),
        );
        world.cordon(&["poll"]);
        if id <= 10 {
            world.wait(id, "needs_attention");
        }
    }

    assert_says!(world.cordon(&["why", "acme/app#11"]), "are in quarantine");
    world.cordon(&["discard", "1"]);
    after_poll(&world, 11, "needs_attention");
}
