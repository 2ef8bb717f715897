//! Capture beside `git add -A`, on trees that it is safe to show git.

use std::{
    fs::Permissions,
    os::unix::fs::{PermissionsExt, symlink},
};

use proptest::prelude::*;

use super::*;
use crate::{
    git::{Checkout, Mirror, Remote},
    os::files::remove_any,
};

#[derive(Clone, Debug)]
enum Act {
    Write(&'static str, bool),
    Link(&'static str),
    Ignore(&'static str),
    Remove,
}

fn acts() -> impl Strategy<Value = Vec<(PathBuf, Act)>> {
    let name = prop::sample::select(vec![
        "a",
        "b",
        "B",
        "x.log",
        "two words",
        ":(top)",
        "-n",
        "é\n\"*",
    ]);
    let act = prop_oneof![
        4 => (prop::sample::select(vec!["", "one\n", "two\n", "one\r\n", "\0"]), any::<bool>()).prop_map(|(text, runs)| Act::Write(text, runs)),
        1 => prop::sample::select(vec!["a", "../b", "/nowhere"]).prop_map(Act::Link),
        1 => prop::sample::select(vec!["*.log", "a/", "/b", "*\n!a\n!.gitignore"]).prop_map(Act::Ignore),
        2 => Just(Act::Remove),
    ];
    prop::collection::vec(
        (
            prop::collection::vec(name, 1..4).prop_map(PathBuf::from_iter),
            act,
        ),
        0..12,
    )
}

fn play(root: &Path, acts: &[(PathBuf, Act)]) -> io::Result<()> {
    for (path, act) in acts {
        let mut place = root.to_owned();
        for part in path.parent().unwrap() {
            place.push(part);
            if !fs::symlink_metadata(&place).is_ok_and(|found| found.is_dir()) {
                remove_any(&place).and_then(|()| fs::create_dir(&place))?;
            }
        }
        let file = if matches!(act, Act::Ignore(_)) {
            place.join(".gitignore")
        } else {
            root.join(path)
        };
        remove_any(&file)?;
        match act {
            Act::Write(text, runs) => fs::write(&file, text).and(fs::set_permissions(
                &file,
                Permissions::from_mode(if *runs { 0o755 } else { 0o644 }),
            ))?,
            Act::Ignore(rule) => fs::write(file, rule)?,
            Act::Link(target) => symlink(target, file)?,
            Act::Remove => {}
        }
    }
    Ok(())
}

async fn both_trees(
    before: &[(PathBuf, Act)],
    after: &[(PathBuf, Act)],
) -> anyhow::Result<[Sha; 2]> {
    let directory = tempfile::tempdir()?;
    let [source, tree, private] =
        ["source", "tree", "private"].map(|name| directory.path().join(name));
    fs::create_dir_all(&source).and(fs::create_dir_all(tree.join(".git")))?;
    let git = |verb| {
        Git::new(&source.join(".git"), verb)
            .work_tree(&source)
            .setting("user.name", "Test")
            .setting("user.email", "test@example.invalid")
    };
    git("init").args(["-b", "main"]).run().await?;
    play(&source, before)?;
    git("add").args(["--all", "--force"]).run().await?;
    git("commit")
        .args(["--allow-empty", "-m", "Base"])
        .run()
        .await?;

    let (mirror, workspace) = (
        Mirror::open(directory.path().join("mirror"))?,
        Workspace::at(tree.clone(), private),
    );
    let base = mirror
        .fetch(&Remote::Local(source.clone()), "main")
        .await?
        .unwrap();
    workspace
        .check_out(
            &mirror,
            Checkout {
                head: &base,
                files: &base,
                plan: None,
                masked: &[],
            },
            None,
        )
        .await?;
    // Git keeps no empty directory, so both sides start from a checkout.
    git("clean").arg("-fdx").run().await?;
    play(&source, after).and(play(&tree, after))?;
    git("add").arg("--all").run().await?;
    // `add` keeps a file that is gone, if a link that loops has taken the place of its directory.
    let gone = git("ls-files").args(["--deleted", "-z"]).run().await?;
    git("update-index")
        .args(["--force-remove", "-z", "--stdin"])
        .input(gone)
        .run()
        .await?;
    let captured = workspace
        .capture(&base, false)
        .await?
        .tree
        .unwrap_or(workspace.scratch.tree_of(&base).await?);
    Ok([captured, git("write-tree").sha().await?])
}

#[tokio::test]
async fn a_file_is_deleted_when_an_ignored_link_that_loops_replaces_its_directory() {
    let (rule, link) = (
        ("a".into(), Act::Ignore("/b")),
        ("a".into(), Act::Link("a")),
    );
    let before = [
        rule.clone(),
        link.clone(),
        ("b/a".into(), Act::Write("", false)),
    ];
    let [_, without_it] = both_trees(&[rule, link], &[]).await.unwrap();
    let trees = both_trees(&before, &[("b".into(), Act::Link("a"))])
        .await
        .unwrap();
    assert_eq!(trees, [without_it.clone(), without_it]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]
    #[test]
    fn it_gives_the_tree_that_git_would(before in acts(), after in acts()) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let [ours, theirs] = runtime.block_on(both_trees(&before, &after)).unwrap();
        prop_assert_eq!(ours, theirs);
    }
}
