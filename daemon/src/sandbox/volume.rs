//! The files that a step works on.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use super::jvm;
use crate::{
    domain::ids::StepId,
    git::Workspace,
    os::files::{Owner, blocking},
};

/// The control file that holds the prompt.
pub const PROMPT_FILE: &str = "worker-prompt.md";
/// The control file that describes the job in JSON.
pub const JOB_FILE: &str = "job.json";
/// The control file that holds the diff of a review.
pub const DIFF_FILE: &str = "change.diff";
/// The control file that holds the host's certificate authorities. Only a step with a proxy has it.
pub const CA_FILE: &str = "ca.pem";
/// The control file that holds the same authorities in a form that the JVM reads.
pub const JVM_CA_FILE: &str = "ca.jks";
/// The file in the output directory where the worker writes its result.
pub const RESULT_FILE: &str = "worker-result.json";
/// The file in the output directory where the tests may write JUnit XML.
pub const TEST_REPORT_FILE: &str = "test-report.xml";

/// The files that a step shares with its `setup`, and with no other step.
#[derive(Clone, Debug)]
pub struct Volume {
    /// The last step that works in the volume: the agent, or a check.
    pub id: StepId,
    /// Where the daemon writes those files before a step, and reads them after it.
    pub dirs: RunDirs,
}

/// The error for a volume whose files cannot be brought to the host, through the fault of the step
/// that left them. The host's copy is then only partly up to date.
#[derive(Debug, thiserror::Error)]
#[error("the files that were left in the sandbox cannot be read: {0}")]
pub struct Unreadable(pub String);

/// The directories of one volume, on the host.
#[derive(Clone, Debug)]
pub struct RunDirs {
    pub root: PathBuf,
}

impl RunDirs {
    /// Returns the directory of the checkout. Its `.git` is the shadow.
    pub fn workspace(&self) -> PathBuf {
        self.root.join("workspace")
    }

    /// Returns the directory of the control files, which a worker can only read.
    pub fn control(&self) -> PathBuf {
        self.root.join("control")
    }

    /// Returns the directory for the worker's result and caches.
    pub fn output(&self) -> PathBuf {
        self.root.join("output")
    }

    /// Returns the daemon's own git directory for the checkout. No worker sees it.
    pub fn private_git(&self) -> PathBuf {
        self.root.join("git")
    }

    /// Returns the file that exists while the volume has files that these directories lack.
    pub fn partial_marker(&self) -> PathBuf {
        self.root.join("partial")
    }

    /// Returns the means to fill the workspace and to read its changes.
    pub fn git_workspace(&self) -> Workspace {
        Workspace::at(self.workspace(), self.private_git())
    }

    /// Writes the control files that make a worker's tools trust the certificates in `pem`.
    pub fn write_authorities(&self, pem: &str) -> io::Result<()> {
        for (name, content) in [(CA_FILE, pem.into()), (JVM_CA_FILE, jvm::trust_store(pem))] {
            let file = self.control().join(name);
            fs::write(&file, content)?;
            fs::set_permissions(&file, Permissions::from_mode(0o444))?;
        }
        Ok(())
    }

    /// Makes the empty directories that a worker sees. `owner` gets those that it may write to.
    pub(super) async fn create(&self, owner: Option<Owner>) -> io::Result<()> {
        let dirs = self.clone();
        blocking(move || {
            let git = dirs.workspace().join(".git");
            for directory in [dirs.workspace(), git, dirs.control(), dirs.output()] {
                fs::create_dir_all(&directory)?;
                fs::set_permissions(&directory, Permissions::from_mode(0o755))?;
            }

            if let Some(owner) = owner {
                owner.chown(&dirs.workspace())?;
                owner.chown(&dirs.output())?;
            }
            Ok(())
        })
        .await
    }
}
