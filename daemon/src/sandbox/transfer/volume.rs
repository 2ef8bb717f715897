//! An executor's own files about a volume that the host cannot see, and its downloads.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    path::PathBuf,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::{
    channel::Channel,
    download::{Download, Fetch},
};
use crate::{
    domain::{
        ids::Step,
        sandbox::{Sandbox, StepSpec},
    },
    git::CaptureError,
    os::files::remove_any,
    sandbox::volume::RunDirs,
};

/// The directory of one volume.
#[derive(Clone)]
pub struct VolumeFiles(pub PathBuf);

/// The step that was last started on a volume.
#[derive(Serialize, Deserialize)]
pub struct Tenant {
    pub step: Step,
    pub sandbox: Sandbox,
    pub has_scratch_git: bool,
    /// What the host needs of the step's files, if it needs anything.
    pub fetch: Option<Fetch>,
}

impl Tenant {
    /// Describes a step that runs in `sandbox`.
    pub fn new(step: Step, spec: &StepSpec, sandbox: &Sandbox) -> Self {
        let is_for_a_check = matches!(
            step.prepares().unwrap_or(step),
            Step::Verify | Step::BaseVerify | Step::OldTests | Step::OldCode | Step::Reproduce(_)
        );
        let fetch = if step.is_setup() && !spec.setup_cache.is_empty() {
            Some(Fetch::Everything)
        } else if !is_for_a_check {
            Some(Fetch::Changes)
        } else {
            (!step.is_setup() && spec.test_report).then_some(Fetch::Results)
        };

        Self {
            step,
            sandbox: sandbox.clone(),
            has_scratch_git: spec.may_write_git(),
            fetch,
        }
    }
}

impl VolumeFiles {
    /// Returns a microVM's disk with the workspace and the output.
    pub fn disk(&self) -> PathBuf {
        self.0.join("disk")
    }

    /// Returns the file with the record of the last transfer.
    pub fn known(&self) -> PathBuf {
        self.0.join("known")
    }

    /// Returns the file that exists from the end of an upload to the end of the next download.
    ///
    /// At any other time the volume is not read. It may hold only a part of the files, and the rest
    /// would pass for deleted.
    pub fn in_use(&self) -> PathBuf {
        self.0.join("in-use")
    }

    /// Waits until no other thread moves the volume's files. This call blocks.
    pub fn lock(&self) -> io::Result<File> {
        let directory = File::open(&self.0)?;
        directory.lock()?;
        Ok(directory)
    }

    /// Returns what the host still needs of the volume, and forgets the use if that is nothing.
    pub fn still_to_fetch(&self) -> Result<Option<Fetch>> {
        if !self.in_use().exists() {
            return Ok(None);
        }
        let fetch = self.tenant()?.fetch;
        if fetch.is_none() {
            fs::remove_file(self.in_use())?;
        }
        Ok(fetch)
    }

    /// Returns the blocking work that brings the tenant's files to `dirs`, up to `max_bytes`.
    pub fn download_to(
        self,
        dirs: RunDirs,
        fetch: Fetch,
        max_bytes: u64,
    ) -> impl FnOnce(Channel) -> Result<()> + Send + 'static {
        let runtime = Handle::current();
        move |channel| {
            let _lock = self.lock()?;
            let find_ignored = |new, rules| {
                match runtime.block_on(dirs.git_workspace().ignored_among(new, rules)) {
                    // The capture meets the same fault, and blames the change for it.
                    Err(CaptureError::TooLarge(_) | CaptureError::Unstorable(_)) => {
                        Ok(HashSet::new())
                    }
                    ignored => Ok(ignored?),
                }
            };
            let download = Download {
                root: &dirs.root,
                known_file: &self.known(),
                fetch,
                max_bytes,
                find_ignored: &find_ignored,
            };
            if download.run(channel)? {
                remove_any(&dirs.partial_marker())?;
            } else {
                fs::write(dirs.partial_marker(), "")?;
            }
            Ok(remove_any(&self.in_use())?)
        }
    }

    /// Returns the step that was last started on the volume.
    pub fn tenant(&self) -> Result<Tenant> {
        Ok(serde_json::from_slice(&fs::read(self.0.join("tenant"))?)?)
    }

    /// Records that a step has been started on the volume.
    pub fn set_tenant(&self, tenant: &Tenant) -> Result<()> {
        Ok(fs::write(
            self.0.join("tenant"),
            serde_json::to_vec(tenant)?,
        )?)
    }
}
