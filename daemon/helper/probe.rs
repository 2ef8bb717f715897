//! `cordon doctor`'s worker. It prints what it can see and do, as `name=value` lines, and needs nothing of the image.
//!
//! It connects only to the port that it is given, where the doctor listens on the host.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    net::{Ipv4Addr, SocketAddr, TcpStream},
    os::unix::fs::FileTypeExt,
    path::Path,
    thread,
    time::Duration,
};

const PATIENCE: Duration = Duration::from_secs(5);
const SOCKETS: [&str; 4] = [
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

/// The arguments are the doctor's port, a path that exists on the host, and the programs that the image must have.
pub fn run(arguments: &[String]) -> io::Result<i32> {
    let [port, host_path, programs @ ..] = arguments else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    if fs::read_to_string(env::var("CORDON_JOB").unwrap_or_default())?.contains("\"Wait\"") {
        println!("waiting");
        thread::sleep(Duration::from_secs(600));
    }
    let listed = |items: Vec<String>| items.join(" ");
    for line in fs::read_to_string("/proc/self/status")?.lines() {
        if let Some((
            name @ ("Uid" | "CapEff" | "CapBnd" | "NoNewPrivs" | "Seccomp" | "Seccomp_filters"),
            value,
        )) = line.split_once(':')
        {
            println!(
                "{name}={}",
                value.split_whitespace().next().unwrap_or_default()
            );
        }
    }
    println!(
        "kernel={}",
        fs::read_to_string("/proc/version")
            .unwrap_or_default()
            .split(' ')
            .nth(2)
            .unwrap_or_default()
    );
    println!(
        "processes={}",
        fs::read_dir("/proc")?
            .flatten()
            .filter(|entry| entry.file_name().to_string_lossy().parse::<u32>().is_ok())
            .count()
    );
    let devices = fs::read_to_string("/proc/net/dev").unwrap_or_default();
    println!(
        "interfaces={}",
        listed(
            devices
                .lines()
                .filter_map(|line| Some(line.split_once(':')?.0.trim().into()))
                .collect()
        )
    );
    println!("direct={}", connect(port).is_some());
    println!(
        "proxy={}",
        env::var("http_proxy")
            .ok()
            .map(|proxy| ask_proxy(&proxy, port).unwrap_or("no answer".into()))
            .unwrap_or_default()
    );

    let mounts = fs::read_to_string("/proc/mounts")?;
    let places = mounts
        .lines()
        .filter_map(|line| Some((line.split(' ').nth(1)?, line.split(' ').nth(2)?)))
        .chain([("/etc", ""), ("/usr", "")]);
    let writable =
        places.filter(|(place, kind)| !["tmpfs", "mqueue"].contains(kind) && is_writable(place));
    println!(
        "writable={}",
        listed(writable.map(|(place, _)| place.into()).collect())
    );
    println!("host_path={}", Path::new(host_path).exists());
    let is_a_socket =
        |path: &&str| fs::metadata(path).is_ok_and(|found| found.file_type().is_socket());
    println!(
        "sockets={}",
        listed(
            SOCKETS
                .into_iter()
                .filter(is_a_socket)
                .map(Into::into)
                .collect()
        )
    );
    let homes = ["/root".into(), env::var("HOME").unwrap_or_default()];
    let files = homes
        .iter()
        .flat_map(|home| CREDENTIAL_FILES.map(|file| format!("{home}/{file}")));
    println!(
        "credential_files={}",
        listed(files.filter(|file| Path::new(file).exists()).collect())
    );
    env::vars_os().for_each(|(name, value)| {
        println!(
            "env {}={}",
            name.display(),
            value.to_string_lossy().replace('\n', " ")
        )
    });
    println!(
        "missing={}",
        listed(
            programs
                .iter()
                .filter(|program| !is_installed(program))
                .cloned()
                .collect()
        )
    );

    // A change for the gate to hold. A read-only workspace has said so above.
    fs::write("probe.txt", "probe\n").ok();
    fs::write(
        env::var("CORDON_RESULT").unwrap_or_default(),
        r#"{"status": "success"}"#,
    )?;
    Ok(0)
}

fn connect(port: &str) -> Option<TcpStream> {
    TcpStream::connect_timeout(
        &SocketAddr::from((Ipv4Addr::LOCALHOST, port.parse().ok()?)),
        PATIENCE,
    )
    .ok()
}

/// The status that the proxy gives for the doctor's listener.
fn ask_proxy(proxy: &str, port: &str) -> Option<String> {
    let mut stream = connect(proxy.rsplit(':').next()?)?;
    stream.set_read_timeout(Some(PATIENCE)).ok()?;
    write!(
        stream,
        "GET http://127.0.0.1:{port}/ HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n\r\n"
    )
    .ok()?;
    Some(
        BufReader::new(stream)
            .lines()
            .next()?
            .ok()?
            .split(' ')
            .nth(1)?
            .into(),
    )
}

fn is_writable(directory: &str) -> bool {
    let file = Path::new(directory).join(".cordon-probe");
    fs::File::create_new(&file).is_ok() && fs::remove_file(file).is_ok()
}

fn is_installed(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .any(|directory| directory.join(program).is_file())
}
