//! The executor's own files about a volume: its disk, and the record of what is on that disk.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    domain::{
        ids::{Step, StepId},
        sandbox::{Sandbox, StepSpec},
    },
    sandbox::{installation::Installation, transfer::Fetch},
};

/// The name of the directory that has a directory for each volume.
pub const VOLUMES: &str = "microvm-volumes";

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
    /// Names the directory of the volume with this id.
    pub fn of(installation: &Installation, id: StepId) -> Self {
        Self(installation.step_dir(VOLUMES, id))
    }

    /// Returns the disk with the workspace and the output.
    pub fn disk(&self) -> PathBuf {
        self.0.join("disk")
    }

    /// Returns the file with the record of the last transfer.
    pub fn known(&self) -> PathBuf {
        self.0.join("known")
    }

    /// Returns the file that exists from the end of an upload to the end of the next download.
    ///
    /// At any other time the disk is not read. It may hold only a part of the files, and the rest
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
