//! Runs a world's steps in microVMs. They are always emulated, so no test opens `/dev/kvm`.

use std::{fs, path::Path, process::Command, sync::LazyLock};

use crate::{World, be_patient, run};

/// The kernel that the tests' guests boot. It is downloaded on first use.
pub static KERNEL: LazyLock<String> =
    LazyLock::new(
        || run(Command::new("sh").arg(concat!(env!("CARGO_MANIFEST_DIR"), "/kernel.sh"))),
    );

/// Saved guests and the disks of images wait here between tests, which saves each test a boot.
const KEPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/guests");

impl World {
    /// Makes the steps run in guests, one at a time.
    pub fn in_guests(mut self) -> Self {
        be_patient();
        if !self.top.contains("workers") {
            self.top += "\nworkers = 1";
        }
        self.runtime = None;
        self.sandbox += &format!(
            "\nexecutor = 'microvm'\nmicrovm.accelerator = 'emulated'\nmicrovm.kernel = '{}'",
            *KERNEL
        );
        link_guest_files(KEPT.as_ref(), &self.path("state/sandboxes"));
        self
    }

    /// Keeps what this world's guests were made from, for later tests.
    pub(crate) fn keep_guest_files(&self) {
        link_guest_files(&self.path("state/sandboxes"), KEPT.as_ref());
    }
}

/// A file that cannot be linked is made again, so errors do not matter.
fn link_guest_files(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with("guest-") {
            fs::create_dir_all(to).ok();
            fs::hard_link(entry.path(), to.join(entry.file_name())).ok();
        }
    }
}
