//! A booted Debian with systemd, whose ordinary user `operator` has sudo and an empty home.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command},
};

use tempfile::TempDir;

use crate::{Ran, eventually, manual, run};

pub struct Machine {
    script: Child,
    systemd: String,
    root: TempDir,
}

impl Machine {
    /// `cache` keeps the Debian that it is a copy of.
    pub fn boot(cache: &Path) -> Self {
        let (root, file) = (
            TempDir::new().unwrap(),
            manual::root().join("tests/kit/machine.sh"),
        );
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
            Some(
                Ran::of(Command::new("sh").args(["-c", &find]))
                    .stdout
                    .trim()
                    .to_owned(),
            )
            .filter(|pid| !pid.is_empty())
            .ok_or(find)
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

    /// As the host sees it.
    pub fn path(&self, inside: &str) -> PathBuf {
        self.root.path().join(inside)
    }

    pub fn copy(&self, file: &Path, inside: &str) {
        fs::create_dir_all(self.path(inside).parent().unwrap()).unwrap();
        fs::copy(file, self.path(inside)).unwrap();
    }

    /// A script of the operator's, which stops at a failure.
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
