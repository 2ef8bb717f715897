//! Packs the files that a guest's kernel starts with: the helper as its init, and kernel modules.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::Result;
use cordon_helper::microvm::{LATE_MODULES, MODULES};
use cpio::NewcBuilder;

use super::kernel::Kernel;

const OF_EVERY_GUEST: [&str; 4] = ["virtio_mmio", "virtio_console", "overlay", "ext4"];
const DISK_DRIVER: &str = "virtio_blk";
const OF_DOCKER: [&str; 3] = ["bridge", "veth", "nf_nat"];
/// Which of these Docker uses depends on its version, and on the image's kind of iptables.
const OF_ITS_FIREWALL: [&str; 17] = [
    "br_netfilter",
    "nf_conntrack_netlink",
    "nft_compat",
    "nft_chain_nat",
    "nft_ct",
    "nft_masq",
    "nft_nat",
    "iptable_filter",
    "iptable_nat",
    "iptable_raw",
    "xt_addrtype",
    "xt_comment",
    "xt_conntrack",
    "xt_MASQUERADE",
    "xt_nat",
    "xt_set",
    "xt_tcpudp",
];

const DIRECTORY: u32 = 0o040_755;
const PROGRAM: u32 = 0o100_755;
const DEVICE: u32 = 0o020_666;

/// Returns the modules to load before a guest is saved, and those to load after it is restored.
pub fn modules(kernel: &Kernel, has_docker: bool) -> Result<[Vec<PathBuf>; 2]> {
    // The checksums of ext4 need this, and no module says so.
    let mut useful = vec!["crc32c_generic"];
    let mut needed = Vec::from(OF_EVERY_GUEST);
    if has_docker {
        needed.extend(OF_DOCKER);
        useful.extend(OF_ITS_FIREWALL);
    }

    let early = kernel.modules(&needed, &useful)?;
    let mut late = kernel.modules(&[DISK_DRIVER], &[])?;
    late.retain(|module| !early.contains(module));
    Ok([early, late])
}

/// Writes the archive to `file`.
pub fn write(file: &Path, helper: &Path, kernel: &Kernel, has_docker: bool) -> Result<()> {
    let mut archive = BufWriter::new(File::create(file)?);
    let mut add = |entry: NewcBuilder, content: &[u8]| -> io::Result<()> {
        let mut entry = entry.write(&mut archive, content.len() as u32);
        entry.write_all(content)?;
        entry.finish().map(drop)
    };
    let entry = |name: &str, mode| NewcBuilder::new(name).mode(mode);

    add(entry("init", PROGRAM), &fs::read(helper)?)?;
    // A guest has no console, and a Rust program then opens this in its place.
    add(entry("dev", DIRECTORY), &[])?;
    add(entry("dev/null", DEVICE).rdev_major(1).rdev_minor(3), &[])?;

    let directories = [MODULES, LATE_MODULES].into_iter();
    for (directory, modules) in directories.zip(modules(kernel, has_docker)?) {
        add(entry(directory, DIRECTORY), &[])?;
        for (index, module) in modules.iter().enumerate() {
            let name = module.file_name().unwrap_or_default().display();
            let path = format!("{directory}/{index:03}-{name}");
            add(entry(&path, PROGRAM), &fs::read(module)?)?;
        }
    }
    Ok(cpio::newc::trailer(archive)?.flush()?)
}
