//! Refuses an engine that Snap or SELinux keeps from the state directory, or from the helper.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

/// The directories that a snap shares with the host, and that may hold a state directory.
const SEEN_BY_A_SNAP: [&str; 6] = ["/home", "/root", "/media", "/mnt", "/run", "/var/snap"];
const REPLACE_THE_SNAP: &str = "Remove the snap, and install Docker from your distribution or \
                                from docker.com (docs/runtimes.md)";
/// The SELinux type of files that containers may use.
const CONTAINER_FILE_TYPE: &str = ":container_file_t:";

/// What an engine's fitness depends on, apart from the engine itself.
#[derive(Default)]
pub struct HostFacts {
    /// The daemon runs as root.
    pub daemon_is_root: bool,
    /// The directory in the state directory that holds the helper, with every link resolved.
    pub directory: PathBuf,
    /// SELinux only logs what its policy forbids.
    pub selinux_is_permissive: bool,
    /// The SELinux label of `directory`. It is empty if there is none.
    pub selinux_label: String,
}

impl HostFacts {
    /// Looks at this host, and at a `directory` in the state directory.
    pub fn gather(directory: &Path) -> Self {
        let mut label = [0; 256];
        let length = rustix::fs::getxattr(directory, "security.selinux", &mut label[..]);
        let enforce = fs::read("/sys/fs/selinux/enforce");

        Self {
            daemon_is_root: rustix::process::geteuid().is_root(),
            directory: directory.canonicalize().unwrap_or(directory.into()),
            selinux_is_permissive: enforce.is_ok_and(|mode| mode.starts_with(b"0")),
            selinux_label: String::from_utf8_lossy(&label[..length.unwrap_or(0)]).into(),
        }
    }

    /// Returns an error unless Snap's Docker can run a sandbox here.
    pub fn check_snap(&self, has_apparmor: bool) -> Result<()> {
        ensure!(
            !has_apparmor,
            "the engine is Snap's Docker, whose AppArmor profile starts no container that has \
             no-new-privileges. {REPLACE_THE_SNAP}"
        );
        let is_seen = |shared: &&str| self.directory.starts_with(shared);
        ensure!(
            SEEN_BY_A_SNAP.iter().any(is_seen),
            "the engine is Snap's Docker, which cannot see the state directory. \
             {REPLACE_THE_SNAP}, or move `state_dir` below /home or /mnt"
        );
        Ok(())
    }

    /// Returns an error if an engine that labels its containers would be kept from their files.
    ///
    /// An operator who has labelled the state directory may have a policy for its sockets too.
    /// Only the start of a sandbox shows that.
    pub fn check_selinux(&self, is_podman: bool) -> Result<()> {
        let turn_labels_off = if is_podman {
            "Set label = false under [containers] in containers.conf, and restart Podman's service"
        } else {
            "Start Docker without --selinux-enabled"
        };
        ensure!(
            self.selinux_is_permissive || self.selinux_label.contains(CONTAINER_FILE_TYPE),
            "SELinux would keep a sandbox from its files and from the daemon's sockets. \
             {turn_labels_off}, or give the state directory a policy (docs/runtimes.md)"
        );
        Ok(())
    }
}
