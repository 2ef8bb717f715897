//! Carries a loopback port to the gateway's socket, since agents speak TCP.

use std::{
    env, io,
    net::{Ipv4Addr, Shutdown, TcpListener, TcpStream},
    os::unix::net::UnixStream,
    sync::Arc,
    thread,
    time::Duration,
};

use cordon_helper::{GATEWAY_ADDRESS, GATEWAY_PORT, GATEWAY_SOCKET, Role};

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
    thread::Builder::new().spawn(move || accept(&listener))?;

    for (_, value) in &mut variables {
        *value = value.replace(GATEWAY_ADDRESS, &address);
    }
    Ok(variables)
}

fn accept(listener: &TcpListener) {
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
                relay(&worker)
            })
        });

        // The worker has used up its descriptors or processes. It sees a closed connection.
        if relayed.is_err() {
            thread::sleep(PAUSE);
        }
    }
}

fn relay(worker: &TcpStream) -> io::Result<()> {
    worker.set_nodelay(true)?;

    // While the daemon restarts, a request waits and does not fail.
    let gateway = loop {
        match UnixStream::connect(GATEWAY_SOCKET) {
            Ok(gateway) => break gateway,
            Err(_) => thread::sleep(PAUSE),
        }
    };

    // Each direction is shut down even if its copy failed, so that the other direction ends too.
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || {
            let sent = io::copy(&mut &*worker, &mut &gateway);
            sent.and(gateway.shutdown(Shutdown::Write))
        })?;
        let received = io::copy(&mut &gateway, &mut &*worker);
        received.and(worker.shutdown(Shutdown::Both))
    })
}
