//! The demo's repository.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

const FILES: [(&str, &str); 3] = [
    ("README.md", include_str!("../../assets/demo/sample/README.md")),
    ("test.sh", include_str!("../../assets/demo/sample/test.sh")),
    ("till.sh", include_str!("../../assets/demo/sample/till.sh")),
];

pub fn create(repo: &Path) -> Result<()> {
    fs::create_dir(repo)?;
    FILES.iter().try_for_each(|(name, text)| fs::write(repo.join(name), text))?;
    git(repo, &["init", "--initial-branch=main"])?;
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
            "Add the till",
        ],
    )?;
    Ok(())
}

/// The user's own settings, such as hooks and signing, do not apply.
pub fn git(repo: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("GIT_CONFIG_NOSYSTEM", "1");
    let output = git.current_dir(repo).args(arguments).output().context("cannot run git. Install it")?;
    ensure!(
        output.status.success(),
        "git ended with {}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(output.stdout)
}
