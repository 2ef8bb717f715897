//! Takes a guest from its kernel's start to an open link. The guest is saved halfway through.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use cordon_helper::{
    microvm::{BEGUN, LATE_MODULES, MODULES, SEED_BYTES, STAGE, WAITING},
    wire::ReadWire,
};

use super::{cgroups, system};

const PAUSE: Duration = Duration::from_millis(5);

/// The settings of the guest's own kernel.
const SETTINGS: [(&str, &str); 5] = [
    ("kernel/hostname", "cordon"),
    // An engine allows these two in a container as well.
    ("net/ipv4/ip_unprivileged_port_start", "0"),
    ("net/ipv4/ping_group_range", "0 2147483647"),
    // A guest that crashes loses only the last seconds of its work.
    ("vm/dirty_expire_centisecs", "200"),
    ("vm/dirty_writeback_centisecs", "100"),
];

/// Returns the serial port, once the guest has been restored and its link may begin.
pub fn boot() -> io::Result<File> {
    for (kind, directory) in [
        ("proc", "/proc"),
        ("sysfs", "/sys"),
        ("devtmpfs", "/dev"),
        ("tmpfs", STAGE),
    ] {
        fs::create_dir_all(directory)?;
        system::mount(kind, directory, kind, 0, "")?;
    }
    cgroups::mount()?;
    load_modules(MODULES)?;

    for (name, value) in SETTINGS {
        fs::write(Path::new("/proc/sys").join(name), value)?;
    }
    system::raise_loopback()?;
    system::allow_many_files()?;

    let mut port = open_the_port()?;
    let start = wait_for_the_start(&port)?;
    let mut start = &start[..];
    system::set_clock(Duration::from_nanos(u64::from_be_bytes(start.array()?)))?;
    system::reseed(start.array()?)?;

    port.write_all(&[BEGUN])?;
    Ok(port)
}

/// Makes the guest's disks appear, with the sizes that they have now.
pub fn find_disks() -> io::Result<()> {
    load_modules(LATE_MODULES)
}

/// A module that the kernel refuses is left out. Whatever needs it then fails, and says so.
fn load_modules(directory: &str) -> io::Result<()> {
    let entries = fs::read_dir(Path::new("/").join(directory))?;
    let mut modules: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    modules.sort();

    for module in modules {
        system::load_module(&module).ok();
        fs::remove_file(module)?;
    }
    Ok(())
}

/// The port appears a moment after its driver.
fn open_the_port() -> io::Result<File> {
    loop {
        let ports = fs::read_dir("/sys/class/virtio-ports")?;
        for port in ports.flatten() {
            let device = Path::new("/dev").join(port.file_name());
            if let Ok(port) = File::options().read(true).write(true).open(device) {
                return Ok(port);
            }
        }
        thread::sleep(PAUSE);
    }
}

fn wait_for_the_start(mut port: &File) -> io::Result<Vec<u8>> {
    let has_come = AtomicBool::new(false);
    thread::scope(|scope| {
        let mut output = port;
        let has_come = &has_come;
        thread::Builder::new().spawn_scoped(scope, move || {
            while !has_come.load(Ordering::SeqCst) {
                output.write_all(&[WAITING]).ok();
                thread::sleep(PAUSE);
            }
        })?;

        // A read ends at once while nobody is at the port's other end.
        let mut start = vec![0; size_of::<u64>() + SEED_BYTES];
        while port.read_exact(&mut start).is_err() {
            thread::sleep(PAUSE);
        }
        has_come.store(true, Ordering::SeqCst);
        Ok(start)
    })
}
