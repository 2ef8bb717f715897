//! The settings of a sandbox that is a virtual machine.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

/// A guest with its own kernel, no network card and no shared directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MicroVm {
    /// The socket of the engine, which has the images and confines QEMU.
    #[serde(rename = "engine")]
    pub socket: PathBuf,
    pub accelerator: Accelerator,
    /// The guest's kernel. Without one, the newest that the host has installed is used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<PathBuf>,
    /// The directory of that kernel's modules, if it is not where Debian puts it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modules: Option<PathBuf>,
    /// The guest runs a Docker daemon, which makes the worker root in the guest.
    pub docker: bool,
    /// The engine's names for the images that this daemon starts with.
    #[serde(default, skip_serializing_if = "<[String]>::is_empty")]
    pub docker_images: Box<[String]>,
}

/// What runs a guest's instructions. These are the values of the key `accelerator`.
#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Accelerator {
    /// The processor does, through Linux's KVM.
    Kvm,
    /// QEMU does. It does not promise isolation then.
    Emulated,
}

impl fmt::Display for MicroVm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.accelerator {
            Accelerator::Kvm => "a microVM with its own kernel",
            Accelerator::Emulated => "an EMULATED microVM",
        })?;
        if self.docker {
            f.write_str(" and Docker inside")?;
        }
        Ok(())
    }
}
