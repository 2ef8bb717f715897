//! How far past its `disk` a worker gets, writing as fast as it can.

use std::{
    fs::{File, Permissions},
    os::unix::fs::PermissionsExt,
};

use cordon_testkit::World;

use crate::{CORDON, disk_usage, report};

const LIMIT_MIB: u64 = 512;
const RUNS: usize = 7;
/// A worker that writes as fast as it can. It stops by itself at eight times the limit, so no harm
/// is done if Cordon fails to stop it.
const WRITER: &str = "hold; exec dd if=/dev/zero of=big bs=1M count=4096";

/// Reports the median and the largest excess, in a repository with this many files.
pub fn measure(files: usize) {
    let mut world = World::new(CORDON, WRITER);
    world.repo.fill(files);
    world.sandbox += &format!("\ndisk = '{LIMIT_MIB}MiB'");
    world.worker += "\nattempts = 1";
    world.start();

    let run = |_| {
        let id = world.request("Write");
        world.until_held(id);
        let workspace = world.path(&format!("state/work/{id}-1/workspace"));
        let before = disk_usage(&workspace, "--exclude=.git");

        // The workspace is removed when the run ends, but an open file can still be measured.
        let big = File::create(workspace.join("big")).unwrap();
        big.set_permissions(Permissions::from_mode(0o666)).unwrap();
        world.release(id, 1);
        assert!(
            world.wait(id, "failed")["detail"]
                .as_str()
                .unwrap()
                .contains("filled its `disk`")
        );
        before + (big.metadata().unwrap().len() as f64 - (LIMIT_MIB << 20) as f64) / 1e6
    };

    let mut excess: Vec<_> = (0..RUNS).map(run).collect();
    excess.sort_by(f64::total_cmp);
    report(
        &format!("Past `disk`, beside {files} files"),
        format!(
            "{:.0} MB, and {:.0} MB at most",
            excess[RUNS / 2],
            excess[RUNS - 1]
        ),
    );
}
