//! The demo's repository.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

const FILES: [(&str, &str); 3] = [
    (
        "README.md",
        include_str!("../../../assets/demo/sample/README.md"),
    ),
    (
        "test.sh",
        include_str!("../../../assets/demo/sample/test.sh"),
    ),
    (
        "till.sh",
        include_str!("../../../assets/demo/sample/till.sh"),
    ),
];

/// A proposed change, which replaces some text in one file.
pub struct Branch {
    pub name: &'static str,
    pub title: &'static str,
    file: usize,
    old: &'static str,
    new: &'static str,
}

/// The scripted reviewer passes the first, fails the second, and edits a file during the third.
pub const BRANCHES: [Branch; 3] = [
    Branch {
        name: "empty-basket",
        title: "Test an empty basket",
        file: 1,
        old: "check 1000",
        new: "check 0 0\ncheck 1000",
    },
    Branch {
        name: "formulas",
        title: "Allow formulas as prices",
        file: 2,
        old: "total=$((total + price))",
        new: "eval \"total=\\$((total + $price))\"",
    },
    Branch {
        name: "wording",
        title: "Reword the usage line",
        file: 2,
        old: "Usage:",
        new: "Call it as:",
    },
];

pub fn create(repo: &Path) -> Result<()> {
    fs::create_dir(repo)?;
    FILES
        .iter()
        .try_for_each(|(name, text)| fs::write(repo.join(name), text))?;
    git(repo, &["init", "--initial-branch=main"])?;
    commit(repo, "Add the till")?;
    for branch in BRANCHES {
        let (name, text) = FILES[branch.file];
        git(repo, &["switch", "--create", branch.name])?;
        fs::write(repo.join(name), text.replace(branch.old, branch.new))?;
        commit(repo, branch.title)?;
        git(repo, &["switch", "main"])?;
    }
    Ok(())
}

fn commit(repo: &Path, message: &str) -> Result<()> {
    git(repo, &["add", "."])?;
    git(
        repo,
        &[
            "-c",
            "user.name=Cordon demo",
            "-c",
            "user.email=demo@noreply.invalid",
            "commit",
            "-m",
            message,
        ],
    )
    .map(drop)
}

/// The user's own settings, such as hooks and signing, do not apply.
pub fn git(repo: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("GIT_CONFIG_NOSYSTEM", "1");
    let output = git
        .current_dir(repo)
        .args(arguments)
        .output()
        .context("cannot run git. Install it")?;
    ensure!(
        output.status.success(),
        "git ended with {}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(output.stdout)
}
