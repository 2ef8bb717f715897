//! Finds all that the host must have installed to run a guest.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::unistd::Group;

use super::{initramfs, kernel::Kernel};
use crate::domain::sandbox::{Accelerator, MicroVm};

/// Linux has this once KVM works. The service's unit hides `/dev/kvm` itself from the daemon.
const KVM_SIGN: &str = "/sys/class/misc/kvm";

/// What the host has installed.
pub struct HostPrograms {
    pub qemu: PathBuf,
    pub mke2fs: PathBuf,
    pub debugfs: PathBuf,
    pub kernel: Kernel,
    /// The group that may use KVM. It is `None` under emulation.
    pub kvm_group: Option<u32>,
}

impl HostPrograms {
    /// Looks for each thing. The error names all that is missing.
    pub fn find(microvm: &MicroVm) -> Result<Self> {
        ensure!(
            cfg!(target_arch = "x86_64"),
            "QEMU has a microvm machine only for x86-64. Use executor = \"oci\" on this host"
        );

        let qemu = program("qemu-system-x86_64", "qemu-system-x86");
        let tools = program("mke2fs", "e2fsprogs")
            .and_then(|mke2fs| Ok((mke2fs, program("debugfs", "e2fsprogs")?)));
        let kernel = Kernel::find(
            microvm.kernel.as_deref(),
            microvm.modules.as_deref(),
            Path::new("/boot"),
        )
        .and_then(|kernel| initramfs::modules(&kernel, microvm.docker).map(|_| kernel));
        let kvm_group = kvm_group(microvm.accelerator, Path::new(KVM_SIGN));

        match (qemu, tools, kernel, kvm_group) {
            (Ok(qemu), Ok((mke2fs, debugfs)), Ok(kernel), Ok(kvm_group)) => Ok(Self {
                qemu,
                mke2fs,
                debugfs,
                kernel,
                kvm_group,
            }),
            (qemu, tools, kernel, kvm_group) => {
                let errors = [qemu.err(), tools.err(), kernel.err(), kvm_group.err()];
                let texts: Vec<_> = errors
                    .iter()
                    .flatten()
                    .map(|it| format!("{it:#}"))
                    .collect();
                Err(anyhow!("no microVM can start: {}", texts.join("; ")))
            }
        }
    }
}

/// An ordinary user's `PATH` has no `sbin`.
fn program(name: &str, package: &str) -> Result<PathBuf> {
    let path = env::var("PATH").unwrap_or_default() + ":/usr/sbin:/sbin";
    let found = which::which_in(name, Some(path), "/").ok();
    found.with_context(|| format!("{name} is missing. Install Debian's package {package}"))
}

/// Returns the group for the jail. KVM is never given up for emulation, which is no boundary.
pub fn kvm_group(accelerator: Accelerator, sign: &Path) -> Result<Option<u32>> {
    match accelerator {
        Accelerator::Emulated => Ok(None),
        Accelerator::Kvm if !sign.exists() => bail!(
            "this host has no KVM. Turn virtualisation on in its firmware, or nested \
             virtualisation if it is itself a virtual machine. For a trial only, set \
             accelerator = \"emulated\""
        ),
        Accelerator::Kvm => {
            let group = Group::from_name("kvm")?;
            let group =
                group.context("the group `kvm` is missing. Install Debian's package udev")?;
            Ok(Some(group.gid.as_raw()))
        }
    }
}
