//! The commit holds what the worker changed, and nothing more.

use std::fs;

use cordon_testkit::{World, assert_says};

use crate::world;

fn run(base: &str, script: &str) -> (World, String) {
    let world = world(&format!("set -e\n{script}\nok"));
    world.repo.commit(base);
    let world = world.started();

    let commit = world.publish(world.request("Fix"));
    (world, commit)
}

fn changes(world: &World, commit: &str) -> String {
    world.repo.sh(&format!(
        "git diff --name-status --no-renames trunk {commit} | xargs"
    ))
}

#[test]
fn names_modes_links_and_renames_come_out_as_git_itself_would_commit_them() {
    let base = "
        printf 'build/\\n*.log\\n!keep.log\\n' >.gitignore
        seq 100 >old-name; echo x >script; echo x >tool; chmod +x tool; ln -s README.md link; \
            ln -s script relink
        mkdir -p to-file to-link/deep left right gone/deep
        echo a >to-file/a; echo a >to-link/deep/a; echo a >to-folder; echo a >file-to-link; \
            echo a >gone/deep/a
        echo l >left/same; echo r >right/same; echo 1234 >restamped
        echo tracked >tracked.log; git add -f tracked.log; echo a >'sp ace'";
    let edits = r#"
        for name in 'new file' ' lead' '-dash' ':(glob)x' '*' 'a"b\c' 'é漢' "$(printf 'line\nfeed')" "$(printf 'tab\there')" \
            "$(printf 'bad\377')" 'diff --git a'; do printf %s "$name" >"./$name"; done
        mv old-name 'new name'; chmod +x script; chmod -x tool; chmod 600 README.md; echo b >>'sp ace'
        rm link; echo real >link; ln -sf tool relink; rm file-to-link; ln -s nowhere file-to-link
        rm -r to-file to-link to-folder gone; echo a >to-file; ln -s left to-link; mkdir to-folder; echo a >to-folder/a
        mv left swap; mv right left; mv swap right
        cp -p restamped copy; echo 4321 >restamped; touch -r copy restamped; rm copy
        printf '\0\1\2' >binary; : >empty; echo linked >one; ln one two
        mkdir -p build sub/build; echo a >build/a; echo a >sub/build/a; echo a >new.log; echo a >keep.log; echo b >>tracked.log
        echo local >sub/.gitignore; echo a >sub/local; echo a >local"#;
    let (world, commit) = run(base, edits);

    assert_says!(
        world.job(1)["cautions"],
        "ignored by .gitignore): build/a, new.log, sub/build/a, sub/local",
        "in binary files: binary"
    );

    let files = world.job(1)["files"].clone();
    assert_says!(
        files,
        r#""path":"new name","old_path":"old-name","change":"renamed""#,
        r#""added":null"#,
        "retyped"
    );

    fs::write(
        world.path("patch"),
        world.command(&["diff", "1"]).output().unwrap().stdout,
    )
    .unwrap();
    let applied = world.repo.sh(&format!(
        "git apply --cached {}; git write-tree; git reset -q",
        world.path("patch").display()
    ));

    // Git trusts a file whose size and time were restored, so the index is removed to make git read
    // every file.
    let expected = world.repo.sh(&format!(
        "{edits}\nrm .git/index; git read-tree HEAD; git add -A; git write-tree"
    ));
    assert_eq!(
        world
            .repo
            .sh(&format!("git diff --raw {expected} {commit}")),
        ""
    );
    assert_eq!(applied, expected, "the diff is the whole commit");
}

#[test]
fn attributes_and_line_endings_cause_no_false_change_and_hide_no_real_one() {
    let base = r#"
        printf 'a\r\nb\r\n' | tee legacy.txt auto.md >plain.dat; echo '$Id: stale $' >old.c; git add -A; git commit -qm Before
        printf '*.txt text\n*.md text=auto\n*.bat eol=crlf\n*.c ident\n*.lock -diff\n' >.gitattributes
        printf 'a\n' | tee touched.bat edited.bat >deps.lock; echo '$Id$' >new.c
        git add .gitattributes *.bat new.c deps.lock; git commit -qm Attributes
        git update-index --assume-unchanged legacy.txt old.c"#;
    let script = "
        for file in legacy.txt old.c new.c touched.bat plain.dat; do cp $file copy; mv copy $file; \
            done
        printf 'c\\r\\n' | tee -a auto.md >>edited.bat; echo sneaky >>deps.lock";
    let (world, commit) = run(base, script);
    assert_eq!(
        changes(&world, &commit),
        "M auto.md M deps.lock M edited.bat"
    );

    let stored = world.repo.sh(&format!(
        "git cat-file blob {commit}:auto.md; git cat-file blob {commit}:edited.bat"
    ));
    assert_eq!(stored, "a\r\nb\r\nc\r\na\nc");
    assert_says!(world.cordon(&["diff", "1"]), "+sneaky");
}

#[test]
fn submodule_and_lfs_pointers_survive() {
    let base = "
        mkdir kept removed; for name in kept removed; \
            do git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),$name; done
        echo '*.bin filter=lfs diff=lfs -text' >.gitattributes
        printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:%064d\\nsize 3\\n' 0 | \
            tee kept.bin >replaced.bin";
    let (world, commit) = run(
        base,
        "rmdir removed; touch kept.bin; cp kept.bin copied.bin; echo raw >replaced.bin",
    );
    assert_eq!(changes(&world, &commit), "A copied.bin M replaced.bin");
    assert_says!(
        world.job(1)["cautions"],
        "not through Git LFS: replaced.bin\""
    );
}

#[test]
fn a_change_that_git_cannot_store_is_the_workers_failure() {
    let mut world = world("printf x >a.txt; ok");
    world
        .repo
        .commit("echo '*.txt working-tree-encoding=UTF-16' >.gitattributes");
    world.worker += "\nattempts = 1";
    world.start();

    assert_says!(
        world.wait(world.request("Fix"), "failed")["detail"],
        "git cannot store the change",
        "a.txt"
    );
}
