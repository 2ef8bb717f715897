//! A git repository to set up and to look into.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::run;

/// A git repository on disk, which a test changes and inspects with shell scripts.
#[derive(Clone)]
pub struct Repo {
    /// The directory in which scripts run.
    pub path: PathBuf,
}

impl Repo {
    /// Creates an empty repository. Its branch is `trunk`, so that nothing passes by assuming
    /// `main`.
    pub fn create(path: &Path) -> Self {
        fs::create_dir_all(path).unwrap();
        let repo = Self { path: path.into() };
        repo.sh("git init -q -b trunk && git config http.receivepack true");
        repo
    }

    /// Runs a script in the repository, with none of the user's git settings.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        run(isolated("sh").args(["-ec", script]).current_dir(&self.path))
    }

    /// Commits whatever `script` does, and returns the commit's id.
    #[track_caller]
    pub fn commit(&self, script: &str) -> String {
        self.sh(&format!(
            "{script}\ngit add -A\ngit commit -q --allow-empty -m 'Set up'\ngit rev-parse HEAD"
        ))
    }

    /// Commits this many files of about 3 kB, a hundred to a directory, each with its own content.
    pub fn fill(&self, files: usize) {
        for index in 1..files {
            let directory = self.path.join(format!("part{}", index / 100));
            let line = |line: usize| {
                let value = (index * 131 + line).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                format!("let value_{line} = {value:x};\n")
            };
            let content: String = (0..100).map(line).collect();
            fs::create_dir_all(&directory).unwrap();
            fs::write(directory.join(format!("file{index}.rs")), content).unwrap();
        }

        self.commit("git config gc.auto 0");
        self.sh("git repack -adq");
    }

    /// Returns the name of every branch but `trunk`.
    pub fn other_branches(&self) -> Vec<String> {
        let names = self.sh("git for-each-ref --format='%(refname:short)' refs/heads");
        names
            .lines()
            .filter(|name| *name != "trunk")
            .map(Into::into)
            .collect()
    }
}

/// Builds a command that inherits only `PATH`, reads no git settings, and commits as a test user.
pub fn isolated(program: &str) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("GIT_CONFIG_NOSYSTEM", "1");
    for role in ["AUTHOR", "COMMITTER"] {
        command
            .env(format!("GIT_{role}_NAME"), "Test")
            .env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
    }
    command
}
