//! Puts a program into an image, with the mounts, the user and the limits that a container has.
//!
//! The init starts its own program again for that, since a process with threads cannot change its
//! mounts' namespace. That second process reads the plan, confines itself, and becomes the program.

use std::{
    env,
    ffi::c_ulong,
    fs::{self, File},
    io::{self, BufReader, Read, Write},
    os::{
        fd::AsFd,
        unix::{
            fs::{chroot, symlink},
            process::CommandExt,
        },
    },
    path::Path,
    process::{Command, Stdio},
    thread,
};

use cordon_helper::{
    EXIT_BROKEN,
    microvm::{PLAN_FILE, Plan, STAGE, SandboxPlan, WORKER, disk},
};

use super::{
    cgroups::Cgroup,
    system::{self, flag, mount, namespace},
};

/// The first argument that makes the helper confine itself. The second says what to become.
pub const CONFINE: &str = "--confine";
/// The directory that the worker shares with the Docker daemon, as `/run`.
pub const DOCKER_RUN: &str = "/stage/docker-run";
/// The file that has the Docker daemon's output.
pub const DOCKER_LOG: &str = "/stage/docker.log";

const DOCKER: &str = "docker";
/// Where the guest's own files are, while a sandbox's mounts are being made.
const OUTSIDE: &str = "/.cordon/outside";
const DEVICES: [(&str, u8, u8); 6] = [
    ("null", 1, 3),
    ("zero", 1, 5),
    ("full", 1, 7),
    ("random", 1, 8),
    ("urandom", 1, 9),
    ("tty", 5, 0),
];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("ptmx", "pts/ptmx"),
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
];

/// Reads the plan that the daemon has sent.
pub fn read_plan() -> io::Result<Plan> {
    let file = File::open(Path::new(STAGE).join(PLAN_FILE))?;
    Plan::read_from(&mut BufReader::new(file))
}

/// Returns the directory in the guest that has the sockets of a sandbox.
pub fn link_directory(sandbox: usize) -> String {
    format!("{STAGE}/link-{sandbox}")
}

fn memory_directory(sandbox: usize, mount: usize) -> String {
    format!("{STAGE}/memory-{sandbox}-{mount}")
}

/// Makes a sandbox's file systems in memory. They are made outside it, so Docker can have them too.
pub fn make_memory_file_systems(sandbox: usize, plan: &SandboxPlan) -> io::Result<()> {
    for (index, wanted) in plan.mounts.iter().enumerate() {
        if wanted.source.is_empty() {
            let directory = memory_directory(sandbox, index);
            let options = format!("size={},uid={},gid={}", wanted.bytes, plan.uid, plan.gid);
            fs::create_dir(&directory)?;
            mount("tmpfs", &directory, "tmpfs", flag::PLAIN, &options)?;
        }
    }
    Ok(())
}

/// Starts a sandbox, and returns the id of its first process.
pub fn start_sandbox(sandbox: usize) -> io::Result<u32> {
    // The new namespace is for all later children of the thread, so the thread has no other.
    let starting = thread::Builder::new().spawn(move || {
        system::unshare(namespace::PROCESSES)?;
        start(&sandbox.to_string())
    })?;
    starting.join().map_err(|_| io::ErrorKind::Other)?
}

/// Starts the Docker daemon, and returns the id of its process.
pub fn start_docker() -> io::Result<u32> {
    start(DOCKER)
}

/// The new process prints why it failed. Otherwise its output closes as it becomes the program.
fn start(what: &str) -> io::Result<u32> {
    let (mut output, input) = io::pipe()?;
    let mut command = Command::new("/init");
    command.args([CONFINE, what]).stdin(Stdio::null());
    let process = command.stdout(input).stderr(Stdio::null()).spawn()?.id();
    drop(command);

    let mut failure = String::new();
    output.read_to_string(&mut failure)?;
    if !failure.is_empty() {
        return Err(io::Error::other(failure));
    }
    Ok(process)
}

/// Becomes the program of a sandbox, or the Docker daemon. It returns only if that fails.
pub fn confine(arguments: &[String]) -> io::Result<i32> {
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let command = read_plan().and_then(|plan| match arguments {
        [what] if what == DOCKER => enter_for_docker(&plan),
        [number] => enter_sandbox(number.parse().map_err(io::Error::other)?, &plan),
        _ => Err(io::ErrorKind::InvalidInput.into()),
    });

    match command {
        Ok(mut command) => {
            let error = command.exec();
            let program = command.get_program().display();
            write!(output, "cannot start {program} from the image: {error}")?;
        }
        Err(error) => write!(output, "{error}")?,
    }
    Ok(EXIT_BROKEN)
}

fn enter_sandbox(sandbox: usize, plan: &Plan) -> io::Result<Command> {
    let own = &plan.sandboxes[sandbox];
    Cgroup::of(sandbox).of_its_processes().enter()?;
    system::unshare(namespace::OF_A_SANDBOX)?;
    enter_image(sandbox, &sandbox.to_string())?;

    mount_the_kernels_files(flag::READ_ONLY)?;
    make_devices()?;
    if sandbox == WORKER && plan.docker.is_some() {
        // Testcontainers takes this file to mean that Docker's ports are on another host.
        fs::remove_file("/.dockerenv").ok();
        share_run_with_docker()?;
    }
    mount_the_plans_files(sandbox, own)?;
    bind(&link_directory(sandbox), &own.directory, false)?;
    leave_the_outside()?;
    mount(
        "",
        "/",
        "",
        flag::REMOUNT | flag::BIND | flag::READ_ONLY,
        "",
    )?;
    system::renounce_privileges()?;

    let mut command = command(&own.command[0], &own.environment);
    command.args(&own.command[1..]).current_dir(&own.directory);
    command.uid(own.uid).gid(own.gid).stdout(Stdio::null());
    Ok(command)
}

/// Docker sees the worker's files at the worker's paths, so that a container can mount them.
fn enter_for_docker(plan: &Plan) -> io::Result<Command> {
    let docker = plan.docker.as_ref().ok_or(io::ErrorKind::InvalidInput)?;
    let worker = &plan.sandboxes[WORKER];
    let log = File::create(DOCKER_LOG)?;

    // Docker makes its containers' cgroups below its root, which must then have no process itself.
    let cgroup = Cgroup::of(WORKER).of_docker();
    cgroup.enter()?;
    system::unshare(namespace::OF_A_SANDBOX)?;
    cgroup.child("daemon").create()?;
    cgroup.child("daemon").enter()?;
    cgroup.delegate()?;
    enter_image(WORKER, DOCKER)?;

    mount_the_kernels_files(0)?;
    mount_new("devtmpfs", "/dev", 0, "")?;
    share_run_with_docker()?;
    mount_the_plans_files(WORKER, worker)?;
    bind(&disk::path(disk::DOCKER), "/var/lib/docker", true)?;
    leave_the_outside()?;

    let mut command = command("dockerd", &docker.environment);
    command.arg(format!("--group={}", worker.gid));
    command.stdout(log.try_clone()?).stderr(log);
    Ok(command)
}

fn command(program: &str, environment: &[String]) -> Command {
    let mut command = Command::new(program);
    let variables = environment.iter().filter_map(|it| it.split_once('='));
    command.env_clear().envs(variables);
    command
}

/// Makes the image of a sandbox the root. Links in later paths then lead where the image means.
///
/// A layer in memory goes on top of the image, so that the places for mounts can be made.
fn enter_image(sandbox: usize, name: &str) -> io::Result<()> {
    let [upper, work, root] = ["upper", "work", "root"].map(|it| format!("{STAGE}/{it}-{name}"));
    for directory in [&upper, &work, &root] {
        fs::create_dir(directory)?;
    }
    let image = disk::path(&disk::image(sandbox));
    let layers = format!("lowerdir={image},upperdir={upper},workdir={work}");
    mount("overlay", &root, "overlay", 0, &layers)?;

    let outside = format!("{root}{OUTSIDE}");
    fs::create_dir_all(&outside)?;
    mount("/", &outside, "", flag::BIND | flag::RECURSIVE, "")?;

    env::set_current_dir(&root)?;
    mount(".", "/", "", flag::MOVE, "")?;
    chroot(".")?;
    env::set_current_dir("/")
}

fn leave_the_outside() -> io::Result<()> {
    system::detach(OUTSIDE)?;
    fs::remove_dir(OUTSIDE)
}

fn mount_the_kernels_files(flags: c_ulong) -> io::Result<()> {
    mount_new("proc", "/proc", flag::PLAIN, "")?;
    mount_new("sysfs", "/sys", flag::PLAIN | flags, "")?;
    mount_new("cgroup2", "/sys/fs/cgroup", flag::PLAIN | flags, "")
}

fn make_devices() -> io::Result<()> {
    mount_new("tmpfs", "/dev", 0, "mode=755,size=64k")?;
    mount_new("devpts", "/dev/pts", 0, "newinstance,ptmxmode=666,mode=620")?;
    for (name, major, minor) in DEVICES {
        system::make_device(&format!("/dev/{name}"), major, minor)?;
    }
    for (name, target) in DEVICE_LINKS {
        symlink(target, format!("/dev/{name}"))?;
    }
    Ok(())
}

/// Programs look for Docker's socket in both places. One is usually a link to the other.
fn share_run_with_docker() -> io::Result<()> {
    bind(DOCKER_RUN, "/run", true)?;
    if !Path::new("/var/run").is_symlink() {
        bind(DOCKER_RUN, "/var/run", true)?;
    }
    Ok(())
}

fn mount_the_plans_files(sandbox: usize, plan: &SandboxPlan) -> io::Result<()> {
    for (index, wanted) in plan.mounts.iter().enumerate() {
        match wanted.source.as_str() {
            "" => bind(&memory_directory(sandbox, index), &wanted.target, true)?,
            source => bind(source, &wanted.target, wanted.is_writable)?,
        }
    }
    Ok(())
}

fn mount_new(kind: &str, target: &str, flags: c_ulong, options: &str) -> io::Result<()> {
    fs::create_dir_all(target)?;
    mount(kind, target, kind, flags, options)
}

/// Shows a file or a directory of the guest's at `target`.
fn bind(source: &str, target: &str, is_writable: bool) -> io::Result<()> {
    let source = format!("{OUTSIDE}{source}");
    let place = Path::new(target);
    if Path::new(&source).is_dir() {
        fs::create_dir_all(place)?;
    } else if !place.exists() {
        fs::create_dir_all(place.parent().unwrap_or(place))?;
        if place.is_symlink() {
            fs::remove_file(place)?;
        }
        File::create(place)?;
    }

    mount(&source, target, "", flag::BIND, "")?;
    if is_writable {
        return Ok(());
    }
    mount(
        "",
        target,
        "",
        flag::REMOUNT | flag::BIND | flag::READ_ONLY,
        "",
    )
}
