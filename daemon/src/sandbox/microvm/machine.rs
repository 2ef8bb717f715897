//! The hardware of a guest, and the QEMU command that makes it.

use std::path::PathBuf;

use bytesize::ByteSize;
use cordon_helper::microvm::{GUEST, PORT_SOCKET};
use serde::Serialize;

use crate::domain::sandbox::Accelerator;

/// Where the jail has QEMU's program.
pub const QEMU: &str = "/usr/bin/qemu-system-x86_64";
/// Where the jail has the guest's kernel.
pub const KERNEL: &str = "/vm/kernel";
/// Where the jail has the guest's initramfs.
pub const INITRAMFS: &str = "/vm/initramfs";

/// What a guest's kernel and init need for themselves, besides their table of the memory's pages.
const OWN_MEMORY: ByteSize = ByteSize::mib(160);
/// QEMU may make only the system calls that running a guest needs.
const SANDBOX: &str = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny";
/// A kernel that is in trouble stops at once, which ends QEMU.
const KERNEL_ARGUMENTS: &str = "quiet panic=-1 oops=panic reboot=t";
/// An emulated kernel can neither measure its clock nor check it. The monitor fills the speed in.
const EMULATED_CLOCK: &str = "tsc_early_khz=host tsc=reliable no_timer_check";

/// All that a saved guest depends on, besides the programs that it was made with.
#[derive(Serialize)]
pub struct Machine {
    pub accelerator: Accelerator,
    pub cpus: u32,
    pub memory_mib: u64,
    /// The guest has the kernel modules for Docker.
    pub has_docker: bool,
    pub disks: Vec<Disk>,
}

/// One of a guest's disks.
#[derive(Clone, Serialize)]
pub struct Disk {
    /// The name by which the guest finds the disk.
    pub name: String,
    pub is_writable: bool,
    /// The file on the host. A saved guest has not looked at any disk yet.
    #[serde(skip)]
    pub file: PathBuf,
}

impl Disk {
    /// Describes a disk that the guest can write.
    pub fn writable(name: &str, file: PathBuf) -> Self {
        Self {
            name: name.into(),
            is_writable: true,
            file,
        }
    }

    /// Describes a disk that QEMU cannot write, whatever the guest asks of it.
    pub fn read_only(name: &str, file: PathBuf) -> Self {
        Self {
            is_writable: false,
            ..Self::writable(name, file)
        }
    }

    /// Returns the path at which the jail has the disk's file.
    pub fn in_the_jail(&self) -> String {
        format!("/vm/disks/{}", self.name)
    }
}

impl Machine {
    /// Returns the size of a guest's memory in which `bytes` are left for its sandboxes.
    pub fn memory_mib_for(bytes: u64) -> u64 {
        (bytes + bytes / 48 + OWN_MEMORY.as_u64()).div_ceil(2 << 20) * 2
    }

    /// Returns QEMU's command. It names every device, so a guest has no network card.
    pub fn command(&self) -> Vec<String> {
        let (accelerator, processor, clock) = match self.accelerator {
            Accelerator::Kvm => ("kvm", "host", ""),
            Accelerator::Emulated => ("tcg,tb-size=128", "max,la57=off", EMULATED_CLOCK),
        };
        let mut options = vec![
            (
                "-machine",
                "microvm,acpi=on,isa-serial=off,pcie=off,usb=off".into(),
            ),
            ("-accel", accelerator.into()),
            ("-cpu", processor.into()),
            ("-smp", self.cpus.to_string()),
            ("-m", format!("{}M", self.memory_mib)),
            ("-sandbox", SANDBOX.into()),
            ("-display", "none".into()),
            ("-kernel", KERNEL.into()),
            ("-initrd", INITRAMFS.into()),
            ("-append", format!("{KERNEL_ARGUMENTS} {clock} -- {GUEST}")),
            ("-chardev", format!("socket,id=link,path={PORT_SOCKET}")),
            ("-device", "virtio-serial-device,max_ports=2".into()),
            ("-device", "virtserialport,chardev=link".into()),
        ];

        for disk in &self.disks {
            let name = &disk.name;
            let file = disk.in_the_jail();
            let read_only = if disk.is_writable { "off" } else { "on" };
            // A named format keeps QEMU from parsing what the guest wrote. No disk has to outlast
            // the host, so none is flushed.
            let how = "if=none,format=raw,cache=unsafe,file.locking=off,werror=report";
            options.push((
                "-drive",
                format!("id={name},file={file},readonly={read_only},{how}"),
            ));
            options.push((
                "-device",
                format!("virtio-blk-device,drive={name},serial={name}"),
            ));
        }

        let flags = [QEMU, "-nodefaults", "-no-user-config", "-no-reboot"].map(String::from);
        let options = options
            .into_iter()
            .flat_map(|(name, value)| [name.into(), value]);
        flags.into_iter().chain(options).collect()
    }
}
