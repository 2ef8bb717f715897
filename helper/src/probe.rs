//! The worker that `cordon doctor` runs. It prints what it can see and do, as `name=value` lines.
//!
//! The probe needs no program from the image. It connects only to the port that it is given, where
//! the doctor listens on the host, and to the sandbox's own proxy.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    net::{Ipv4Addr, SocketAddr, TcpStream},
    os::unix::fs::FileTypeExt,
    path::Path,
    thread,
    time::Duration,
};

const TIMEOUT: Duration = Duration::from_secs(5);
const STATUS_FIELDS: [&str; 6] = [
    "Uid",
    "CapEff",
    "CapBnd",
    "NoNewPrivs",
    "Seccomp",
    "Seccomp_filters",
];
const ENGINE_SOCKETS: [&str; 4] = [
    "/var/run/docker.sock",
    "/run/docker.sock",
    "/run/podman/podman.sock",
    "/run/containerd/containerd.sock",
];
const CREDENTIAL_FILES: [&str; 7] = [
    ".ssh",
    ".aws",
    ".netrc",
    ".git-credentials",
    ".docker/config.json",
    ".config/gh",
    ".kube",
];

/// Runs the probe, and returns its exit status.
///
/// The arguments are the doctor's port, a path that exists on the host, and then the programs that
/// the image must have.
pub fn run(arguments: &[String]) -> io::Result<i32> {
    let [port, host_path, programs @ ..] = arguments else {
        return Err(io::ErrorKind::InvalidInput.into());
    };

    // The doctor gives a job this title when it needs a running worker to stop.
    let job = fs::read_to_string(env::var("CORDON_JOB").unwrap_or_default())?;
    if job.contains("\"Wait\"") {
        println!("waiting");
        thread::sleep(Duration::from_secs(600));
    }

    print_isolation()?;
    print_network(port);
    print_files(host_path)?;
    print_credentials();
    print_list(
        "missing",
        programs.iter().filter(|program| !is_installed(program)),
    );

    // This makes a change for the gate to hold. It fails in a read-only workspace, as it should.
    fs::write("probe.txt", "probe\n").ok();
    let result = env::var("CORDON_RESULT").unwrap_or_default();
    fs::write(result, r#"{"status": "success"}"#)?;
    Ok(0)
}

fn print_isolation() -> io::Result<()> {
    for line in fs::read_to_string("/proc/self/status")?.lines() {
        if let Some((name, value)) = line.split_once(':')
            && STATUS_FIELDS.contains(&name)
        {
            println!(
                "{name}={}",
                value.split_whitespace().next().unwrap_or_default()
            );
        }
    }

    let version = fs::read_to_string("/proc/version").unwrap_or_default();
    println!("kernel={}", version.split(' ').nth(2).unwrap_or_default());

    let is_a_process =
        |entry: &fs::DirEntry| entry.file_name().to_string_lossy().parse::<u32>().is_ok();
    let processes = fs::read_dir("/proc")?.flatten().filter(is_a_process);
    println!("processes={}", processes.count());
    Ok(())
}

fn print_network(port: &str) {
    let devices = fs::read_to_string("/proc/net/dev").unwrap_or_default();
    let interfaces = devices.lines().filter_map(|line| line.split_once(':'));
    print_list("interfaces", interfaces.map(|(name, _)| name.trim()));

    println!("direct={}", connect(port).is_some());

    let answer = match env::var("http_proxy") {
        Ok(proxy) => ask_proxy(&proxy, port).unwrap_or("no answer".into()),
        Err(_) => String::new(),
    };
    println!("proxy={answer}");
}

fn print_files(host_path: &str) -> io::Result<()> {
    let mounts = fs::read_to_string("/proc/mounts")?;
    let mounted_disks = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let place = fields.next()?;
        let is_in_memory = ["tmpfs", "mqueue"].contains(&fields.next()?);
        (!is_in_memory).then_some(place)
    });
    let places = mounted_disks.chain(["/etc", "/usr"]);
    print_list("writable", places.filter(|place| is_writable(place)));

    println!("host_path={}", Path::new(host_path).exists());

    let is_a_socket =
        |path: &&str| fs::metadata(path).is_ok_and(|found| found.file_type().is_socket());
    print_list("sockets", ENGINE_SOCKETS.into_iter().filter(is_a_socket));
    Ok(())
}

fn print_credentials() {
    let homes = ["/root".into(), env::var("HOME").unwrap_or_default()];
    let files = homes
        .iter()
        .flat_map(|home| CREDENTIAL_FILES.map(|file| format!("{home}/{file}")));
    print_list(
        "credential_files",
        files.filter(|file| Path::new(file).exists()),
    );

    for (name, value) in env::vars_os() {
        let value = value.to_string_lossy().replace('\n', " ");
        println!("env {}={value}", name.display());
    }
}

fn print_list(name: &str, items: impl Iterator<Item = impl ToString>) {
    let items: Vec<_> = items.map(|item| item.to_string()).collect();
    println!("{name}={}", items.join(" "));
}

fn connect(port: &str) -> Option<TcpStream> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port.parse().ok()?));
    TcpStream::connect_timeout(&address, TIMEOUT).ok()
}

/// Returns the HTTP status that the proxy gives for the doctor's listener.
fn ask_proxy(proxy: &str, port: &str) -> Option<String> {
    let mut stream = connect(proxy.rsplit(':').next()?)?;
    stream.set_read_timeout(Some(TIMEOUT)).ok()?;

    let host = format!("127.0.0.1:{port}");
    write!(
        stream,
        "GET http://{host}/ HTTP/1.1\r\nHost: {host}\r\n\r\n"
    )
    .ok()?;

    let status_line = BufReader::new(stream).lines().next()?.ok()?;
    Some(status_line.split(' ').nth(1)?.into())
}

fn is_writable(directory: &str) -> bool {
    let file = Path::new(directory).join(".cordon-probe");
    fs::File::create_new(&file).is_ok() && fs::remove_file(file).is_ok()
}

fn is_installed(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|directory| directory.join(program).is_file())
}
