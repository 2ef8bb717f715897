//! Carries loopback ports to the daemon's sockets, since agents and services speak TCP.

use std::{
    collections::BTreeSet,
    env, fs,
    io::{self, Read, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    os::unix::net::UnixStream,
    sync::Arc,
    thread,
    time::Duration,
};

use cordon_helper::{
    GATEWAY_ADDRESS, GATEWAY_PORT, GATEWAY_SOCKET, Role,
    services::{PORTS_FILE, SERVICE_SOCKET},
};

use crate::sockets;

/// Each connection takes two threads, which count against the sandbox's process limit.
const MAX_CONNECTIONS: usize = 96;
const PAUSE: Duration = Duration::from_millis(20);

/// Starts the relay if any environment variable names the gateway.
///
/// Returns those variables, with the relay's address filled in.
pub fn start(role: Role) -> io::Result<Vec<(String, String)>> {
    let mut variables: Vec<(String, String)> = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(_, value)| value.contains(GATEWAY_ADDRESS))
        .collect();
    if variables.is_empty() {
        return Ok(variables);
    }

    let port = match role {
        Role::InSandbox => GATEWAY_PORT,
        // Runs on the host share one loopback interface, so each takes any free port.
        Role::OnHost => 0,
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    let address = listener.local_addr()?.to_string();
    thread::Builder::new().spawn(move || accept(&listener, || Ok(dial(GATEWAY_SOCKET))))?;

    for (_, value) in &mut variables {
        *value = value.replace(GATEWAY_ADDRESS, &address);
    }
    Ok(variables)
}

/// Listens on the ports of the services, if they do not share the worker's loopback.
pub fn reach_the_services() -> io::Result<()> {
    let ports = fs::read_to_string(PORTS_FILE).unwrap_or_default();
    for port in ports.lines().flat_map(str::parse::<u16>) {
        let mut listeners = vec![TcpListener::bind((Ipv4Addr::LOCALHOST, port))?];
        // The sandbox may have no IPv6.
        listeners.extend(TcpListener::bind((Ipv6Addr::LOCALHOST, port)));

        let call_the_service = move || {
            let mut daemon = dial(SERVICE_SOCKET);
            daemon.write_all(&port.to_be_bytes())?;
            Ok(daemon)
        };
        for listener in listeners {
            thread::Builder::new().spawn(move || accept(&listener, call_the_service))?;
        }
    }
    Ok(())
}

/// Offers a service's `ports` to the daemon, and connects each call that the daemon passes on.
pub fn serve_the_worker(ports: BTreeSet<u16>) -> io::Result<()> {
    let mut offer = Vec::from((ports.len() as u16).to_be_bytes());
    offer.extend(ports.into_iter().flat_map(u16::to_be_bytes));

    thread::Builder::new().spawn(move || {
        loop {
            if take_a_call(&offer).is_err() {
                thread::sleep(PAUSE);
            }
        }
    })?;
    Ok(())
}

fn take_a_call(offer: &[u8]) -> io::Result<()> {
    let mut daemon = dial(SERVICE_SOCKET);
    daemon.write_all(offer)?;
    let mut port = [0; 2];
    daemon.read_exact(&mut port)?;

    let loopback: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    let addresses = loopback.map(|address| SocketAddr::new(address, u16::from_be_bytes(port)));
    thread::Builder::new().spawn(move || {
        let service = TcpStream::connect(&addresses[..])?;
        // A client may close its own half, and still wait for the answer.
        join(&service, &daemon, Shutdown::Write)
    })?;
    Ok(())
}

fn accept(
    listener: &TcpListener,
    call: impl Fn() -> io::Result<UnixStream> + Copy + Send + 'static,
) {
    // Each connection holds a clone of this, so its count is the number of connections.
    let open = Arc::new(());
    loop {
        while Arc::strong_count(&open) > MAX_CONNECTIONS {
            thread::sleep(PAUSE);
        }

        let counted = open.clone();
        let relayed = listener.accept().and_then(|(worker, _)| {
            thread::Builder::new().spawn(move || {
                let _counted = counted;
                join(&worker, &call()?, Shutdown::Both)
            })
        });

        // The worker has used up its descriptors or processes. It sees a closed connection.
        if relayed.is_err() {
            thread::sleep(PAUSE);
        }
    }
}

/// Connects to a socket of the daemon's. While the daemon restarts, this waits and does not fail.
pub fn dial(socket: &str) -> UnixStream {
    loop {
        match sockets::connect(socket) {
            Ok(daemon) => return daemon,
            Err(_) => thread::sleep(PAUSE),
        }
    }
}

/// Copies in both directions. `local` is shut down as `at_the_end` says when the daemon has done.
fn join(local: &TcpStream, daemon: &UnixStream, at_the_end: Shutdown) -> io::Result<()> {
    local.set_nodelay(true)?;

    // Each direction is shut down even if its copy failed, so that the other direction ends too.
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || {
            let sent = io::copy(&mut &*local, &mut &*daemon);
            sent.and(daemon.shutdown(Shutdown::Write))
        })?;
        let received = io::copy(&mut &*daemon, &mut &*local);
        received.and(local.shutdown(at_the_end))
    })
}
