//! The state directory.

use std::{
    fs::{
        DirBuilder, File, Permissions, TryLockError, {self},
    },
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use super::stop_file::StopFile;
use crate::{
    domain::ids::{Digest, RunId, Step, StepId},
    os::files::remove_tree,
    sandbox::{RunDirs, Volume},
};

pub const PATCH_FILE: &str = "change.patch";
/// From the attempt before a plan's own.
pub const SINCE_FILE: &str = "since.patch";

pub struct Layout {
    root: PathBuf,
    /// Held by the daemon until it ends.
    _lock: Option<File>,
}

impl Layout {
    pub const OWN: [&str; 7] = [
        "db",
        "logs",
        "mirrors",
        "plans",
        "sandboxes",
        "work",
        "publishing",
    ];

    /// Creates the directory, and makes sure that no other daemon uses it.
    pub fn claim(root: &Path) -> Result<Self> {
        let unusable = || {
            format!(
                "cannot use the state directory {}. Correct `state_dir` or its permissions",
                root.display()
            )
        };
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(root)
            .with_context(unusable)?;
        let lock = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(root.join("daemon.lock"))
            .with_context(unusable)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "another daemon is using {}\nStop it first, or give this one another `state_dir`.",
                    root.display()
                )
            }
            other => other.with_context(unusable)?,
        }
        let layout = Self {
            root: root.canonicalize()?,
            _lock: Some(lock),
        };
        // `root` may be a directory that the operator shares. A worker can leave setuid files in these.
        for part in Self::OWN {
            let directory = layout.root.join(part);
            fs::create_dir_all(&directory).with_context(unusable)?;
            fs::set_permissions(&directory, Permissions::from_mode(0o700))
                .with_context(unusable)?;
        }
        for leftover in fs::read_dir(layout.publishing())? {
            remove_tree(&leftover?.path())?;
        }
        Ok(layout)
    }

    /// For a command that looks at a state directory, which a daemon may be using.
    pub fn offline(root: &Path) -> Self {
        Self {
            root: root.into(),
            _lock: None,
        }
    }

    pub fn stop_file(&self) -> StopFile {
        StopFile::in_state(&self.root)
    }

    /// Lets other users reach a socket in it. All else there stays closed to them.
    pub fn open_to_others(&self) -> std::io::Result<()> {
        fs::set_permissions(self.root.join("daemon.lock"), Permissions::from_mode(0o600))?;
        fs::set_permissions(
            &self.root,
            Permissions::from_mode(self.root.metadata()?.permissions().mode() | 0o011),
        )
    }

    /// Holds the cursor of the last audit entry that `notify` has had its turn at.
    pub fn notified(&self) -> PathBuf {
        self.databases().join("notified")
    }

    /// Holds the id of the host's boot under the last daemon, and the runs that it synced as it stopped.
    pub fn boot(&self) -> PathBuf {
        self.databases().join("boot")
    }

    /// Holds the id of the last job that came from a backup.
    pub fn restored(&self) -> PathBuf {
        self.databases().join("restored")
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn space(&self) -> std::io::Result<Space> {
        let found = rustix::fs::statvfs(&self.root)?;
        Ok(Space {
            bytes: found.f_bavail.saturating_mul(found.f_frsize),
            files: (found.f_files > 0).then_some(found.f_favail),
        })
    }

    /// Holds the database, and its copies from before each migration.
    pub fn databases(&self) -> PathBuf {
        self.root.join("db")
    }

    pub fn database(&self) -> PathBuf {
        self.databases().join("cordon.db")
    }

    pub fn sandboxes(&self) -> PathBuf {
        self.root.join("sandboxes")
    }

    pub fn mirrors(&self) -> PathBuf {
        self.root.join("mirrors")
    }

    pub fn mirror(&self, repo: &str) -> PathBuf {
        self.mirrors()
            .join(format!("{}.git", repo.to_lowercase().replace('/', "+")))
    }

    pub fn submodule_mirror(&self, repo: &str, submodule: &str) -> PathBuf {
        self.mirror(repo)
            .join("modules")
            .join(submodule.to_lowercase().replace('/', "+"))
    }

    pub fn logs(&self) -> PathBuf {
        self.root.join("logs")
    }

    pub fn log(&self, step: StepId) -> PathBuf {
        self.logs().join(format!("{step}.log"))
    }

    /// A harness's own events, of which `log` is then the readable form.
    pub fn raw_log(&self, step: StepId) -> PathBuf {
        self.log(step).with_extension("raw")
    }

    pub fn evidence(&self, step: StepId) -> PathBuf {
        self.log(step).with_extension("evidence")
    }

    /// Holds a line for each way in which the workspace was not simply its commit.
    pub fn remarks(&self, run: RunId) -> PathBuf {
        self.run(run).join("remarks")
    }

    /// Returns the file that holds the digest of a step's model token.
    pub fn token_digest(&self, step: StepId) -> PathBuf {
        let name = match step.step {
            Step::Agent => "token-digest".into(),
            other => format!("{other}-token-digest"),
        };
        self.run(step.run).join(name)
    }

    /// Returns the directory for the files of a run's plan, until that plan has its digest.
    pub fn draft_plan(&self, run: RunId) -> PathBuf {
        self.run(run).join("plan")
    }

    pub fn plans(&self) -> PathBuf {
        self.root.join("plans")
    }

    /// Holds the plan's pack and its patch.
    pub fn plan(&self, digest: &Digest) -> PathBuf {
        self.plans().join(digest.as_str())
    }

    /// For git directories that last as long as one attempt to publish.
    pub fn publishing(&self) -> PathBuf {
        self.root.join("publishing")
    }

    pub fn runs(&self) -> PathBuf {
        self.root.join("work")
    }

    pub fn run(&self, run: RunId) -> PathBuf {
        self.runs().join(run.to_string())
    }

    /// Returns the volume that a step works in. A step shares it with its `setup` only.
    pub fn volume(&self, step: StepId) -> Volume {
        let run = self.run(step.run);
        let (last_step, root) = match step.step {
            Step::Setup | Step::Agent => (Step::Agent, run),
            Step::VerifySetup | Step::Verify => (Step::Verify, run.join("verify")),
            Step::BaseSetup | Step::BaseVerify => (Step::BaseVerify, run.join("base")),
        };
        Volume {
            id: step.run.step(last_step),
            dirs: RunDirs { root },
        }
    }

    /// Returns the directories that a run's agent works in.
    pub fn agent_dirs(&self, run: RunId) -> RunDirs {
        self.volume(run.agent()).dirs
    }
}

/// What is free on the state directory's file system.
pub struct Space {
    pub bytes: u64,
    /// The number of free inodes. Some file systems have no such limit.
    pub files: Option<u64>,
}
