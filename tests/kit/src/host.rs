//! A clock and a disk for one daemon, which a test can make fail without touching the host's.

use std::{fs, io, path::PathBuf, process::Command};

use crate::{World, run};

/// A daemon's wall clock, which a test can move by means of libfaketime.
pub struct Clock(PathBuf);

impl Clock {
    /// Gives the daemon its own clock from its next start. The monotonic clock and the times of
    /// files stay true.
    pub fn of(world: &mut World) -> Self {
        let library = run(Command::new("sh").args([
            "-c",
            "find /usr/lib/ /usr/lib64/ -name libfaketimeMT.so.1 2>/dev/null | grep -m1 .",
        ]));
        let clock = Self(world.path("clock"));
        clock.shift_by_days(0);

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

    /// Puts the clock this many days ahead of the real time, or behind it if `days` is negative.
    pub fn shift_by_days(&self, days: i64) {
        fs::write(self.0.with_extension("new"), format!("{days:+}d\n")).unwrap();
        fs::rename(self.0.with_extension("new"), &self.0).unwrap();
    }
}

/// A disk of 128 MiB for the state directory. The daemon wants 32 MiB of it to be free.
pub struct SmallDisk(PathBuf);

impl SmallDisk {
    /// Mounts the disk, which needs root. Call this before the daemon's first start.
    pub fn of(world: &mut World) -> Self {
        fs::create_dir(world.path("state")).unwrap();
        run(Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=128m,mode=700", "small"])
            .arg(world.path("state")));
        world.top += "\nmin_free_disk = '32MiB'";
        Self(world.path("state/filler"))
    }

    /// Writes a file that takes all the free space.
    pub fn fill(&self) {
        let full = io::copy(&mut io::repeat(0), &mut fs::File::create(&self.0).unwrap());
        assert_eq!(full.unwrap_err().kind(), io::ErrorKind::StorageFull);
    }

    /// Removes the file that [`SmallDisk::fill`] wrote.
    pub fn free(&self) {
        fs::remove_file(&self.0).unwrap();
    }
}
