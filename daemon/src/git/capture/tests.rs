//! Compares capture with `git add --all`, on trees that it is safe to show git.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use proptest::{prelude::*, sample::select};

use crate::{
    domain::ids::Sha,
    git::{
        command::Git,
        mirror::Mirror,
        remote::Remote,
        workspace::{Checkout, Workspace},
    },
    os::files::remove_any,
};

/// Something that is done to a path.
#[derive(Clone, Debug)]
enum Edit {
    /// Writes this text, and makes the file executable if the flag is set.
    Write(&'static str, bool),
    /// Makes a link with this target.
    Link(&'static str),
    /// Writes these rules to the `.gitignore` beside the path.
    Ignore(&'static str),
    Remove,
}

fn edits() -> impl Strategy<Value = Vec<(PathBuf, Edit)>> {
    let name = select(vec![
        "a",
        "b",
        "B",
        "x.log",
        "two words",
        ":(top)",
        "-n",
        "é\n\"*",
    ]);
    let path = prop::collection::vec(name, 1..4).prop_map(PathBuf::from_iter);

    let text = select(vec!["", "one\n", "two\n", "one\r\n", "\0"]);
    let target = select(vec!["a", "../b", "/nowhere"]);
    let rules = select(vec!["*.log", "a/", "/b", "*\n!a\n!.gitignore"]);
    let edit = prop_oneof![
        4 => (text, any::<bool>()).prop_map(|(text, executable)| Edit::Write(text, executable)),
        1 => target.prop_map(Edit::Link),
        1 => rules.prop_map(Edit::Ignore),
        2 => Just(Edit::Remove),
    ];
    prop::collection::vec((path, edit), 0..12)
}

fn apply_edits(root: &Path, edits: &[(PathBuf, Edit)]) -> io::Result<()> {
    for (path, edit) in edits {
        let directory = force_directory(root, path.parent().unwrap())?;
        let file = if matches!(edit, Edit::Ignore(_)) {
            directory.join(".gitignore")
        } else {
            root.join(path)
        };

        remove_any(&file)?;
        match edit {
            Edit::Write(text, executable) => {
                let mode = if *executable { 0o755 } else { 0o644 };
                fs::write(&file, text)?;
                fs::set_permissions(&file, Permissions::from_mode(mode))?;
            }
            Edit::Ignore(rules) => fs::write(file, rules)?,
            Edit::Link(target) => symlink(target, file)?,
            Edit::Remove => {}
        }
    }
    Ok(())
}

/// Makes `path` a directory below `root`, replacing whatever is in the way.
fn force_directory(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let mut directory = root.to_owned();
    for name in path {
        directory.push(name);
        let is_directory = fs::symlink_metadata(&directory).is_ok_and(|found| found.is_dir());
        if !is_directory {
            remove_any(&directory)?;
            fs::create_dir(&directory)?;
        }
    }
    Ok(directory)
}

fn git(repository: &Path, verb: &'static str) -> Git {
    Git::new(&repository.join(".git"), verb)
        .work_tree(repository)
        .setting("user.name", "Test")
        .setting("user.email", "test@example.invalid")
}

async fn create_repository(source: &Path, edits: &[(PathBuf, Edit)]) -> anyhow::Result<()> {
    fs::create_dir_all(source)?;
    git(source, "init").args(["-b", "main"]).run().await?;

    apply_edits(source, edits)?;
    git(source, "add").args(["--all", "--force"]).run().await?;
    git(source, "commit")
        .args(["--allow-empty", "-m", "Base"])
        .run()
        .await?;
    Ok(())
}

/// Checks `source` out below `directory`, edits the workspace, and returns the captured tree.
async fn tree_by_capture(
    source: &Path,
    directory: &Path,
    edits: &[(PathBuf, Edit)],
) -> anyhow::Result<Sha> {
    let mirror = Mirror::open(directory.join("mirror"))?;
    let remote = Remote::Local(source.to_owned());
    let base = mirror.fetch(&remote, "main").await?.unwrap();

    let tree = directory.join("tree");
    fs::create_dir_all(tree.join(".git"))?;
    let workspace = Workspace::at(tree.clone(), directory.join("private"));
    let checkout = Checkout {
        head: &base,
        files: &base,
        plan: None,
        hidden: &[],
    };
    workspace.begin(&mirror, checkout)?;
    workspace
        .check_out(&mirror, checkout, Default::default())
        .await?;

    apply_edits(&tree, edits)?;
    match workspace.capture(&base, false).await?.tree {
        Some(captured) => Ok(captured),
        None => Ok(workspace.private_git.tree_of(&base).await?),
    }
}

/// Edits `source` itself, and returns the tree that git makes of it.
async fn tree_by_git(source: &Path, edits: &[(PathBuf, Edit)]) -> anyhow::Result<Sha> {
    // Git keeps no empty directory, so both sides start from a checkout.
    git(source, "clean").arg("-fdx").run().await?;
    apply_edits(source, edits)?;
    git(source, "add").arg("--all").run().await?;

    // `add` keeps a file that is gone, if a link that loops has taken the place of its directory.
    let gone = git(source, "ls-files")
        .args(["--deleted", "-z"])
        .run()
        .await?;
    git(source, "update-index")
        .args(["--force-remove", "-z", "--stdin"])
        .input(gone)
        .run()
        .await?;

    Ok(git(source, "write-tree").sha().await?)
}

/// Commits `before`, applies `after`, and returns capture's tree and then git's.
async fn both_trees(
    before: &[(PathBuf, Edit)],
    after: &[(PathBuf, Edit)],
) -> anyhow::Result<[Sha; 2]> {
    let directory = tempfile::tempdir()?;
    let source = directory.path().join("source");
    create_repository(&source, before).await?;

    let ours = tree_by_capture(&source, directory.path(), after).await?;
    let theirs = tree_by_git(&source, after).await?;
    Ok([ours, theirs])
}

#[tokio::test]
async fn a_file_is_deleted_when_an_ignored_link_that_loops_replaces_its_directory() {
    let rule = ("a".into(), Edit::Ignore("/b"));
    let link = ("a".into(), Edit::Link("a"));
    let file = ("b/a".into(), Edit::Write("", false));
    let before = [rule.clone(), link.clone(), file];
    let after = [("b".into(), Edit::Link("a"))];

    let [_, without_it] = both_trees(&[rule, link], &[]).await.unwrap();
    let trees = both_trees(&before, &after).await.unwrap();
    assert_eq!(trees, [without_it.clone(), without_it]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]
    #[test]
    fn it_gives_the_tree_that_git_would(before in edits(), after in edits()) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let [ours, theirs] = runtime.block_on(both_trees(&before, &after)).unwrap();
        prop_assert_eq!(ours, theirs);
    }
}
