//! Says where each file of the state directory lives, and keeps a second daemon out of it.

use std::{
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use super::stop_file::StopFile;
use crate::{
    domain::{
        ids::{Digest, RunId, Step, StepId},
        sandbox::ServiceName,
    },
    os::files::remove_tree,
    sandbox::{RunDirs, Volume},
};

/// The file in a plan's directory that has the whole change, as a patch.
pub const PATCH_FILE: &str = "change.patch";
/// The file in a plan's directory that has what changed since the attempt before, as a patch.
pub const SINCE_FILE: &str = "since.patch";
/// The file in the state directory that a daemon locks for as long as it runs.
pub const LOCK_FILE: &str = "daemon.lock";

/// The paths of a state directory. A path that a method returns may not exist yet.
pub struct Layout {
    root: PathBuf,
    /// The locked file. An offline layout has none.
    _lock: Option<File>,
}

impl Layout {
    /// The directories that Cordon makes in the state directory. Only their owner can enter them.
    pub const DIRECTORIES: [&str; 9] = [
        "caches",
        "db",
        "logs",
        "mirrors",
        "plans",
        "sandboxes",
        "spares",
        "work",
        "publishing",
    ];

    /// Creates the state directory, and locks it until the layout is dropped.
    ///
    /// It fails if another daemon has the lock.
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
            .open(root.join(LOCK_FILE))
            .with_context(unusable)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "another daemon is using {}\n\
                     Stop it first, or give this one another `state_dir`.",
                    root.display()
                )
            }
            other => other.with_context(unusable)?,
        }

        let layout = Self {
            root: root.canonicalize()?,
            _lock: Some(lock),
        };

        // The operator may share `root` with other users. The directories in it must be closed to
        // them, because a worker can leave setuid files there.
        for name in Self::DIRECTORIES {
            let directory = layout.root.join(name);
            fs::create_dir_all(&directory).with_context(unusable)?;
            fs::set_permissions(&directory, Permissions::from_mode(0o700))
                .with_context(unusable)?;
        }

        for leftover in fs::read_dir(layout.publishing())? {
            remove_tree(&leftover?.path())?;
        }
        Ok(layout)
    }

    /// Returns a layout that creates and locks nothing, for a command that runs beside a daemon.
    pub fn offline(root: &Path) -> Self {
        Self {
            root: root.into(),
            _lock: None,
        }
    }

    /// Returns the file that `stop-all` makes, whether or not it is there now.
    pub fn stop_file(&self) -> StopFile {
        StopFile::in_state(&self.root)
    }

    /// Lets other users reach a socket in the state directory. All else stays closed to them.
    pub fn open_to_others(&self) -> io::Result<()> {
        fs::set_permissions(self.root.join(LOCK_FILE), Permissions::from_mode(0o600))?;

        let mode = self.root.metadata()?.permissions().mode();
        fs::set_permissions(&self.root, Permissions::from_mode(mode | 0o011))
    }

    /// Returns the file with the cursor of the last audit entry that `notify` has dealt with.
    pub fn notified(&self) -> PathBuf {
        self.databases().join("notified")
    }

    /// Returns the file with the id of the host's boot under the last daemon.
    ///
    /// The file also lists the runs which that daemon synced to disk as it stopped.
    pub fn boot(&self) -> PathBuf {
        self.databases().join("boot")
    }

    /// Returns the file with the id of the last job that came from a backup.
    pub fn restored(&self) -> PathBuf {
        self.databases().join("restored")
    }

    /// Returns the state directory itself. In a claimed layout, the path is canonical.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Measures what is free on the state directory's file system.
    pub fn space(&self) -> io::Result<Space> {
        let found = rustix::fs::statvfs(&self.root)?;
        Ok(Space {
            bytes: found.f_bavail.saturating_mul(found.f_frsize),
            files: (found.f_files > 0).then_some(found.f_favail),
        })
    }

    /// Returns the directory of the database, and of its copies from before each migration.
    pub fn databases(&self) -> PathBuf {
        self.root.join("db")
    }

    /// Returns the SQLite file, which has the jobs and the audit log.
    pub fn database(&self) -> PathBuf {
        self.databases().join("cordon.db")
    }

    /// Returns the directory in which the executors keep their own files.
    pub fn sandboxes(&self) -> PathBuf {
        self.root.join("sandboxes")
    }

    /// Returns the directory that has every repository's mirror.
    pub fn mirrors(&self) -> PathBuf {
        self.root.join("mirrors")
    }

    /// Returns the bare git repository that mirrors the named repository.
    pub fn mirror(&self, repo: &str) -> PathBuf {
        self.mirrors().join(format!("{}.git", file_name(repo)))
    }

    /// Returns the mirror of a submodule. It is inside its parent's mirror, and goes with it.
    pub fn submodule_mirror(&self, repo: &str, submodule: &str) -> PathBuf {
        self.mirror(repo).join("modules").join(file_name(submodule))
    }

    /// Returns the directory of the checkouts that are made before a job needs them.
    pub fn spares(&self) -> PathBuf {
        self.root.join("spares")
    }

    /// Returns the directory that has a directory of caches for each repository.
    pub fn caches(&self) -> PathBuf {
        self.root.join("caches")
    }

    /// Returns the directory that has the named repository's caches of `setup`.
    pub fn setup_caches(&self, repo: &str) -> PathBuf {
        self.caches().join(file_name(repo))
    }

    /// Returns the directory of every step's logs and evidence.
    pub fn logs(&self) -> PathBuf {
        self.root.join("logs")
    }

    /// Returns the file with a step's output, in the form that an operator reads.
    pub fn log(&self, step: StepId) -> PathBuf {
        self.logs().join(format!("{step}.log"))
    }

    /// Returns the file with a harness's own events, of which `log` is the readable form.
    pub fn raw_log(&self, step: StepId) -> PathBuf {
        self.log(step).with_extension("raw")
    }

    /// Returns the file with the output of one of a step's services.
    pub fn service_log(&self, step: StepId, service: &ServiceName) -> PathBuf {
        self.log(step).with_extension(format!("service-{service}"))
    }

    /// Returns the file that records what a step did, for `cordon audit replay`.
    pub fn evidence(&self, step: StepId) -> PathBuf {
        self.log(step).with_extension("evidence")
    }

    /// Returns the file with a line for each way in which a workspace differed from its commit.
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

    /// Returns the directory in which the files of a step's `setup` become a cache.
    pub fn draft_cache(&self, step: StepId) -> PathBuf {
        self.run(step.run).join(format!("{}-cache", step.step))
    }

    /// Returns the git directory with the commits that have only a part of a run's change.
    pub fn mixes(&self, run: RunId) -> PathBuf {
        self.run(run).join("mixes")
    }

    /// Returns the file that says how far a run's second opinion has come.
    pub fn opinion_notes(&self, run: RunId) -> PathBuf {
        self.run(run).join("second-opinion.json")
    }

    /// Returns the directory that has a directory for each plan.
    pub fn plans(&self) -> PathBuf {
        self.root.join("plans")
    }

    /// Returns the directory with a plan's pack and its patches.
    pub fn plan(&self, digest: &Digest) -> PathBuf {
        self.plans().join(digest.as_str())
    }

    /// Returns the directory for what lasts only as long as one attempt to publish.
    ///
    /// `claim` empties it.
    pub fn publishing(&self) -> PathBuf {
        self.root.join("publishing")
    }

    /// Returns the directory that has a directory for each run.
    pub fn runs(&self) -> PathBuf {
        self.root.join("work")
    }

    /// Returns the directory with a run's volumes and its other temporary files.
    pub fn run(&self, run: RunId) -> PathBuf {
        self.runs().join(run.to_string())
    }

    /// Returns the volume that a step works in. A step shares it with its `setup` only.
    pub fn volume(&self, step: StepId) -> Volume {
        let run = self.run(step.run);
        let last_step = step.step.prepares().unwrap_or(step.step);
        let root = match last_step {
            Step::Agent => run,
            Step::BaseVerify => run.join("base"),
            other => run.join(other.to_string()),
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
    /// The bytes that a user other than root can still write.
    pub bytes: u64,
    /// The number of free inodes. Some file systems have no such limit.
    pub files: Option<u64>,
}

/// Turns `Owner/Name` into `owner+name`. Forges ignore the case of a repository's name.
fn file_name(repo: &str) -> String {
    repo.to_lowercase().replace('/', "+")
}
