//! Tests what needs no guest: the link, the search for a kernel, and QEMU's command.

use std::{
    fs,
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    path::Path,
    sync::{Arc, mpsc},
    thread,
};

use cordon_helper::link::{Event, Link, MAX_STREAMS, Stream, Target, WINDOW};
use tempfile::TempDir;

use super::{
    host_programs::kvm_group,
    kernel::Kernel,
    machine::{Disk, Machine},
};
use crate::domain::sandbox::Accelerator;

/// The two ends of a link, in this process.
struct Ends {
    guest: Arc<Link>,
    opened: mpsc::Receiver<Stream>,
}

impl Ends {
    fn new() -> Self {
        let (sender, opened) = mpsc::channel();
        let [guest, _] = <[_; 2]>::from(UnixStream::pair().unwrap()).map(|port| {
            let link = Link::new(port.try_clone().unwrap());
            let of_the_thread = link.clone();
            let sender = sender.clone();
            thread::spawn(move || {
                while let Ok(Event::Opened(stream, _)) = of_the_thread.receive(&mut &port) {
                    sender.send(stream).unwrap();
                }
            });
            link
        });
        Self { guest, opened }
    }

    /// Returns a worker's socket, and the daemon's socket that the link joins it to.
    fn connect(&self) -> [UnixStream; 2] {
        let in_the_guest = self.guest.open(Target::Gateway).unwrap();
        let on_the_host = self.opened.recv().unwrap();
        [
            (in_the_guest, Shutdown::Both),
            (on_the_host, Shutdown::Write),
        ]
        .map(|(stream, at_the_end)| {
            let (ours, theirs) = UnixStream::pair().unwrap();
            thread::spawn(move || stream.join(&theirs, at_the_end));
            ours
        })
    }
}

fn frame(kind: u8, id: u32, number: usize) -> Vec<u8> {
    [
        &[kind][..],
        &id.to_be_bytes(),
        &(number as u32).to_be_bytes(),
    ]
    .concat()
}

#[test]
fn a_stream_that_nobody_reads_holds_no_other_up_and_loses_nothing() {
    let ends = Ends::new();
    let bytes: Vec<u8> = (0..3_000_000u32).map(|index| (index % 251) as u8).collect();
    let [mut stalled_worker, mut stalled_daemon] = ends.connect();
    let sent = bytes.clone();
    thread::spawn(move || stalled_worker.write_all(&sent));

    let [mut worker, mut daemon] = ends.connect();
    worker.write_all(b"question").unwrap();
    worker.shutdown(Shutdown::Write).unwrap();
    assert_eq!(io::read_to_string(&daemon).unwrap(), "question");
    daemon.write_all(b"answer").unwrap();
    drop(daemon);
    assert_eq!(io::read_to_string(worker).unwrap(), "answer");

    let mut received = Vec::new();
    stalled_daemon.read_to_end(&mut received).unwrap();
    assert!(received == bytes);
}

#[test]
fn a_sender_learns_that_its_reader_has_gone() {
    let ends = Ends::new();
    let [worker, mut daemon] = ends.connect();
    drop(worker);
    assert!(io::copy(&mut io::repeat(0), &mut daemon).is_err());
}

#[test]
fn a_guest_that_breaks_a_rule_of_the_link_is_refused() {
    let open = |id| frame(0xf1, id, 0);
    let data = [frame(0xf2, 1, 1024), vec![0; 1024]].concat();
    for (bytes, cause) in [
        (vec![0], "the kind of a frame is unknown"),
        (frame(0xf1, 1, 9999), "the target is unknown"),
        (frame(0xf6, 0, 9999), "the verdict is unknown"),
        (data.clone(), "the stream is not open"),
        ([open(1), open(1)].concat(), "a stream cannot be opened"),
        (
            (0..=MAX_STREAMS as u32).flat_map(open).collect(),
            "a stream cannot be opened",
        ),
        (
            [open(1), frame(0xf2, 1, 1 << 30)].concat(),
            "a frame is too long",
        ),
        (
            [open(1), data.repeat(WINDOW / 1024 + 1)].concat(),
            "a stream has more data than it may",
        ),
    ] {
        let link = Link::new(io::sink());
        let mut bytes = &bytes[..];
        let error = loop {
            if let Err(error) = link.receive(&mut bytes) {
                break error;
            }
        };
        assert_eq!(error.to_string(), cause);
    }
}

fn install_kernel(top: &Path, version: &str, dependencies: &str) {
    let modules = top.join("lib/modules").join(version);
    fs::create_dir_all(&modules).unwrap();
    fs::create_dir_all(top.join("boot")).unwrap();
    fs::write(top.join(format!("boot/vmlinuz-{version}")), "").unwrap();
    fs::write(modules.join("modules.dep"), dependencies).unwrap();
    fs::write(modules.join("modules.builtin"), "kernel/fs/ext4.ko\n").unwrap();
}

#[test]
fn a_kernels_modules_are_where_the_config_says() {
    let top = TempDir::new().unwrap();
    install_kernel(top.path(), "6.1.0", "");
    let elsewhere = top.path().join("elsewhere");
    fs::rename(top.path().join("lib/modules/6.1.0"), &elsewhere).unwrap();

    let is_found = |modules| Kernel::find(None, modules, &top.path().join("boot")).is_ok();
    assert_eq!([None, Some(&*elsewhere)].map(is_found), [false, true]);
}

#[test]
fn the_newest_kernel_for_clouds_is_used_unless_the_config_names_one() {
    let top = TempDir::new().unwrap();
    let boot = top.path().join("boot");
    let found = |configured| Kernel::find(configured, None, &boot).map(|kernel| kernel.file);
    assert!(
        found(None)
            .unwrap_err()
            .to_string()
            .contains("linux-image-cloud-amd64")
    );

    for version in [
        "6.1.0-9-cloud-amd64",
        "6.1.0-10-cloud-amd64",
        "6.12.0-1-amd64",
    ] {
        install_kernel(top.path(), version, "");
    }
    assert!(
        found(None)
            .unwrap()
            .ends_with("vmlinuz-6.1.0-10-cloud-amd64")
    );
    let other = boot.join("vmlinuz-6.12.0-1-amd64");
    assert!(
        found(Some(&other))
            .unwrap()
            .ends_with("vmlinuz-6.12.0-1-amd64")
    );
}

#[test]
fn a_module_comes_after_those_that_it_needs_and_a_missing_one_is_named() {
    let top = TempDir::new().unwrap();
    install_kernel(
        top.path(),
        "6",
        "k/a-b.ko.xz: k/c.ko k/d.ko\nk/c.ko: k/d.ko\nk/d.ko:\n",
    );
    let kernel = Kernel::find(None, None, &top.path().join("boot")).unwrap();

    let files = kernel.modules(&["a_b", "c", "ext4"], &["absent"]).unwrap();
    let names: Vec<_> = files.iter().filter_map(|file| file.file_name()).collect();
    assert_eq!(names, ["d.ko", "c.ko", "a-b.ko.xz"]);
    let refusal = kernel.modules(&["absent"], &[]).unwrap_err().to_string();
    assert!(refusal.contains("lacks the module absent"), "{refusal}");
}

#[test]
fn a_host_without_kvm_is_refused_and_never_emulates_by_itself() {
    let no_kvm = Path::new("/nonexistent");
    let refusal = kvm_group(Accelerator::Kvm, no_kvm).unwrap_err().to_string();
    assert!(refusal.starts_with("this host has no KVM"), "{refusal}");
    assert_eq!(kvm_group(Accelerator::Emulated, no_kvm).unwrap(), None);

    let command = command_for(Accelerator::Kvm);
    assert!(
        command.contains(" -accel kvm ") && !command.contains("tcg"),
        "{command}"
    );
}

fn command_for(accelerator: Accelerator) -> String {
    let machine = Machine {
        accelerator,
        cpus: 2,
        memory_mib: 512,
        has_docker: false,
        disks: vec![Disk::read_only("git", "/host/git".into())],
    };
    machine.command().join(" ")
}

#[test]
fn qemu_offers_only_disks_and_one_port_and_confines_itself() {
    let command = command_for(Accelerator::Emulated);
    let devices = command.split(" -device ").skip(1);
    let devices: Vec<_> = devices.filter_map(|rest| rest.split(',').next()).collect();
    assert_eq!(
        devices,
        [
            "virtio-serial-device",
            "virtserialport",
            "virtio-blk-device"
        ]
    );

    for option in [
        " -nodefaults ",
        " -sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny ",
        "readonly=on,if=none,format=raw,",
    ] {
        assert!(command.contains(option), "{option}: {command}");
    }
}
