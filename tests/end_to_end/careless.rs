//! Workers that hang, flood, and leave things behind.

use std::fs;

use cordon_testkit::{World, assert_says};

use crate::{as_root, text, world};

fn one_attempt(script: &str, sandbox: &str) -> World {
    let mut world = world(script);
    world.worker += "\nattempts = 1";
    world.sandbox += sandbox;
    world.started()
}

#[test]
fn one_that_hangs_is_stopped_at_its_timeout() {
    let mut world = world("trap '' TERM; fix; echo stuck; sleep 1000");
    world.worker += "\nattempts = 1\ntimeout = '2s'";
    world.start();

    assert_eq!(
        world.wait(world.request("Fix"), "failed")["detail"],
        "the worker ran past its `timeout` of 2s"
    );
    assert_eq!(world.log(1), "stuck\n");
    world.until_clean();
}

#[test]
fn its_exit_status_is_passed_on_as_its_own() {
    let world = one_attempt("fix; [ $title = signal ] && kill -KILL $$; exit $title", "");
    for (title, status) in [("124", 124), ("125", 125), ("signal", 137)] {
        assert_eq!(
            world.wait(world.request(title), "failed")["detail"],
            format!("the worker exited with status {status}")
        );
    }
}

#[test]
fn a_flood_keeps_its_head_and_tail_within_the_cap() {
    let world = one_attempt(
        "echo first; head -c 200000000 /dev/zero; echo last; fix",
        "",
    );
    world.wait(world.request("Fix"), "awaiting_approval");
    let log = fs::read(world.path("state/logs/1-1-agent.log")).unwrap();
    let notice = format!(
        "\n[cordon: {} bytes of this log were dropped]\n",
        200_000_011 - (33 << 20)
    );
    assert!(
        log.starts_with(b"first\n")
            && log.ends_with(b"last\n")
            && log[32 << 20..].starts_with(notice.as_bytes())
    );
    assert_eq!(log.len(), (33 << 20) + notice.len());
}

#[test]
fn orphans_are_reaped_and_children_end_with_the_worker() {
    let script = r#"
        for round in $(seq 6); do
            for i in $(seq 10); do (true &); done
            until ! ps -o stat | grep -q Z; do sleep 0.05; done
        done
        setsid sh -c 'trap "" TERM HUP; sleep 20; echo late >late' &
        fix"#;
    let world = one_attempt(script, "\npids = 32");
    let job = world.wait(world.request("Fix"), "awaiting_approval");
    assert_eq!(job["files"].as_array().unwrap().len(), 1);
}

#[test]
fn one_that_takes_too_much_memory_says_so() {
    let world = one_attempt(
        "exec dd if=/dev/zero of=/dev/null bs=200M count=1",
        "\nmemory = '32MiB'",
    );
    assert_says!(
        world.wait(world.request("Fix"), "failed")["detail"],
        "ran out of memory"
    );
}

/// A worker that leaves traps in its workspace. `$outside` is a directory that the test made on the
/// host. The worker knows that directory's path, and cannot reach it.
const LITTER: &str = r#"
set -e
hook="touch $outside/ran"
for place in module nested; do
    git init -q $place
    git -C $place config core.fsmonitor "$hook"
    echo kept >$place/file
done
git -C module -c user.name=a -c user.email=a@a commit -q --allow-empty -m a
mkdir pipes pointer .GIT; mkfifo pipes/.gitignore pipes/.gitattributes; rm tracked; mkfifo tracked
echo "gitdir: $outside" >pointer/.git; touch .GIT/config git~1
printf '* filter=evil -diff\n*.md working-tree-encoding=UTF-16\n' >.gitattributes
ln -s $outside/secret leak; rm -r folder; ln -s $outside folder; ln -s $outside/secret nested/.gitignore
mkdir -p locked/inner; echo locked >locked/inner/file; chmod 000 locked/inner/file locked/inner locked
echo fixed >>README.md
path=$(seq 1000 | sed 's/.*/d/' | tr '\n' /)
mkdir -p deep/$path
for i in $(seq 11); do mkdir -p next/$path; mv deep next/$path; mv next deep; done
ok
chmod 000 $CORDON_RESULT /output /workspace
"#;

fn litter(mut world: World) {
    let outside = world.path("outside");
    world.repo.sh(&format!(
        "mkdir -m 777 {0}; echo private >{0}/secret; chmod 400 {0}/secret",
        outside.display()
    ));
    world.repo.commit(
        "echo a >tracked; mkdir folder module; echo a >folder/secret; \
         git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),module",
    );
    world.script = format!("outside={}\n{LITTER}", outside.display());
    world.worker += "\nattempts = 1";
    world.start();

    assert_eq!(
        world.wait(world.request("Fix"), "needs_attention")["reason"],
        "unsafe_link"
    );

    world.approve_anyway(1);
    let commit = text(&world.wait(1, "done")["plan"]["actions"][0]["commit"]).to_owned();

    let changes = world.repo.sh(&format!(
        "git diff --name-status --no-renames trunk {commit} | xargs"
    ));
    let expected = "A .gitattributes M README.md A folder D folder/secret A leak \
                    A locked/inner/file A nested/.gitignore A nested/file D tracked";
    assert_eq!(changes, expected);
    assert_eq!(
        world.repo.sh(&format!("git cat-file blob {commit}:leak")),
        format!("{}/secret", outside.display())
    );
    assert_says!(world.cordon(&["diff", "1"]), "+fixed");

    let cautions = &world.job(1)["cautions"];
    assert_says!(
        cautions,
        "pipes/.gitignore",
        "nested/.git,",
        "module/file",
        "too long",
        "git refuses the name): git~1"
    );

    world.until_clean();
    assert_eq!(
        world.repo.sh(&format!(
            "cd {}; ls; stat -c %a . secret; cat secret",
            outside.display()
        )),
        "secret\n777\n400\nprivate"
    );
}

#[test]
fn the_host_obeys_nothing_in_the_workspace_as_root() {
    if as_root("cleaning up as root") {
        litter(world(""));
    }
}

#[test]
fn the_host_obeys_nothing_in_the_workspace_as_an_ordinary_user() {
    litter(world("").as_ordinary_user());
}

#[test]
fn git_ignores_the_daemon_users_own_config() {
    let mut world = world("fix");
    let home = world.path("");
    let config = format!(
        "[filter \"own\"]\nsmudge = touch {0}ran\nclean = touch {0}ran\n",
        home.display()
    );
    fs::write(world.path(".gitconfig"), config).unwrap();
    world.environment.push((
        "GIT_CONFIG_GLOBAL".into(),
        format!("{}.gitconfig", home.display()),
    ));
    world.repo.commit("echo '* filter=own' >.gitattributes");
    world.start();

    world.publish(world.request("Fix"));
    assert!(!world.path("ran").exists());
}
