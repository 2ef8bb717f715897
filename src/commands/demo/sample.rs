//! Creates the demo's sample repository.

use std::{env, fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

struct SampleFile {
    name: &'static str,
    text: &'static str,
}

const README: SampleFile = SampleFile {
    name: "README.md",
    text: include_str!("../../../assets/demo/sample/README.md"),
};
const TESTS: SampleFile = SampleFile {
    name: "test.sh",
    text: include_str!("../../../assets/demo/sample/test.sh"),
};
const TILL: SampleFile = SampleFile {
    name: "till.sh",
    text: include_str!("../../../assets/demo/sample/till.sh"),
};

/// A proposed change, which replaces some text in one file.
pub struct Branch {
    pub name: &'static str,
    /// The message of the branch's one commit, and the title of its review.
    pub title: &'static str,
    file: SampleFile,
    old: &'static str,
    new: &'static str,
}

/// The branches to review. The scripted reviewer passes the first, fails the second, and edits a
/// file during the third.
pub const BRANCHES: [Branch; 3] = [
    Branch {
        name: "empty-basket",
        title: "Test an empty basket",
        file: TESTS,
        old: "check two_prices",
        new: "check empty_basket 0 0\ncheck two_prices",
    },
    Branch {
        name: "formulas",
        title: "Allow formulas as prices",
        file: TILL,
        old: "total=$((total + price))",
        new: "eval \"total=\\$((total + $price))\"",
    },
    Branch {
        name: "wording",
        title: "Reword the usage line",
        file: TILL,
        old: "Usage:",
        new: "Call it as:",
    },
];

/// Creates the repository, with `main` and each of [`BRANCHES`]. The path must not exist yet.
pub fn create(repo: &Path) -> Result<()> {
    fs::create_dir(repo)?;
    for file in [README, TESTS, TILL] {
        fs::write(repo.join(file.name), file.text)?;
    }
    git(repo, &["init", "--initial-branch=main"])?;
    commit(repo, "Add the till")?;

    for branch in BRANCHES {
        git(repo, &["switch", "--create", branch.name])?;
        let changed = branch.file.text.replace(branch.old, branch.new);
        fs::write(repo.join(branch.file.name), changed)?;
        commit(repo, branch.title)?;
        git(repo, &["switch", "main"])?;
    }
    Ok(())
}

fn commit(repo: &Path, message: &str) -> Result<()> {
    let name = "user.name=Cordon demo";
    let email = "user.email=demo@noreply.invalid";

    git(repo, &["add", "."])?;
    git(repo, &["-c", name, "-c", email, "commit", "-m", message])?;
    Ok(())
}

/// Runs git in the repository, and returns what it printed.
///
/// The user's own settings, such as hooks and signing, do not apply.
pub fn git(repo: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.current_dir(repo).args(arguments);
    git.env_clear().env("GIT_CONFIG_NOSYSTEM", "1");
    if let Some(path) = env::var_os("PATH") {
        git.env("PATH", path);
    }

    let output = git.output().context("cannot run git. Install it")?;
    ensure!(
        output.status.success(),
        "git ended with {}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(output.stdout)
}
