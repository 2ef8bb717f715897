//! A booted Debian with systemd, whose ordinary user `operator` has sudo and an empty home.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command},
};

use tempfile::TempDir;

use crate::{Ran, eventually, manual, run};

/// A container that has booted under `systemd-nspawn`. It powers off when this is dropped.
pub struct Machine {
    script: Child,
    /// The process id of the machine's systemd, as the host sees it.
    systemd: String,
    root: TempDir,
}

impl Machine {
    /// Boots a fresh copy of the Debian in `cache`, which is installed there on first use. It needs
    /// root.
    pub fn boot(cache: &Path) -> Self {
        let root = TempDir::new().unwrap();
        let file = manual::root().join("tests/kit/machine.sh");
        run(Command::new("sh").arg(&file).arg(cache));

        let mut script = Command::new("sh")
            .arg(file)
            .arg(cache)
            .arg(root.path())
            .spawn()
            .unwrap();
        let systemd = eventually(|| {
            assert!(
                script.try_wait().unwrap().is_none(),
                "the machine did not boot"
            );
            let find = format!(
                "pgrep -x systemd -P \"$(pgrep -x systemd-nspawn -P {})\"",
                script.id()
            );
            let found = Ran::of(Command::new("sh").args(["-c", &find]));
            match found.stdout.trim() {
                "" => Err(find),
                pid => Ok(pid.to_owned()),
            }
        });
        let machine = Self {
            script,
            systemd,
            root,
        };
        eventually(
            || match Ran::of(&mut machine.shell("systemctl is-system-running")).stdout {
                state if ["running", "degraded"].contains(&state.trim()) => Ok(()),
                state => Err(state),
            },
        );
        machine
    }

    /// Returns where the host sees a path of the machine. `inside` has no leading slash.
    pub fn path(&self, inside: &str) -> PathBuf {
        self.root.path().join(inside)
    }

    /// Copies one of the host's files into the machine, and creates the directories above it.
    pub fn copy(&self, file: &Path, inside: &str) {
        fs::create_dir_all(self.path(inside).parent().unwrap()).unwrap();
        fs::copy(file, self.path(inside)).unwrap();
    }

    /// Builds a command that runs a script as `operator`, at home. The script stops at the first
    /// failure.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("nsenter");
        command
            .env_clear()
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        command.args([
            "--target",
            &self.systemd,
            "--mount",
            "--pid",
            "--uts",
            "--ipc",
            "--cgroup",
        ]);
        command.args([
            "setpriv",
            "--reuid=operator",
            "--regid=users",
            "--init-groups",
            "--reset-env",
        ]);
        command.args(["bash", "-ec", &format!("cd; {script}")]);
        command
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}",
                Ran::of(&mut self.shell("sudo journalctl -n 40")).stdout
            );
        }

        // This asks systemd to power off.
        Command::new("kill")
            .args(["-s", "RTMIN+4", &self.systemd])
            .status()
            .and_then(|_| self.script.wait())
            .ok();
    }
}
