//! A daemon's own clock and disk, to make them fail without touching the host's.

use std::{fs, io, path::PathBuf, process::Command};

use crate::{World, run};

pub struct Clock(PathBuf);

impl Clock {
    /// It applies from the daemon's next start. The monotonic clock and the times of files stay true.
    pub fn of(world: &mut World) -> Self {
        let library = run(Command::new("sh").args([
            "-c",
            "find /usr/lib/ /usr/lib64/ -name libfaketimeMT.so.1 2>/dev/null | grep -m1 .",
        ]));
        let clock = Self(world.path("clock"));
        clock.set_off_by_days(0);
        let switches = [
            "FAKETIME_NO_CACHE",
            "FAKETIME_DONT_FAKE_MONOTONIC",
            "FAKETIME_DISABLE_SHM",
            "NO_FAKE_STAT",
        ];
        world
            .environment
            .extend(switches.map(|name| (name.into(), "1".into())));
        world.environment.extend([
            ("LD_PRELOAD".into(), library),
            (
                "FAKETIME_TIMESTAMP_FILE".into(),
                clock.0.display().to_string(),
            ),
        ]);
        clock
    }

    pub fn set_off_by_days(&self, days: i64) {
        fs::write(self.0.with_extension("new"), format!("{days:+}d\n")).unwrap();
        fs::rename(self.0.with_extension("new"), &self.0).unwrap();
    }
}

/// 128 MiB for the state directory, of which the daemon wants 32 free. It needs root.
pub struct SmallDisk(PathBuf);

impl SmallDisk {
    pub fn of(world: &mut World) -> Self {
        fs::create_dir(world.path("state")).unwrap();
        run(Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=128m,mode=700", "small"])
            .arg(world.path("state")));
        world.top += "\nmin_free_disk = '32MiB'";
        Self(world.path("state/filler"))
    }

    pub fn fill(&self) {
        let full = io::copy(&mut io::repeat(0), &mut fs::File::create(&self.0).unwrap());
        assert_eq!(full.unwrap_err().kind(), io::ErrorKind::StorageFull);
    }

    pub fn free(&self) {
        fs::remove_file(&self.0).unwrap();
    }
}
