//! Carries a loopback port to the gateway's socket, since agents speak TCP.

use std::{
    env, io,
    net::{Ipv4Addr, Shutdown, TcpListener, TcpStream},
    os::unix::net::UnixStream,
    process,
    sync::Arc,
    thread,
    time::Duration,
};

use crate::wire::{GATEWAY_ADDRESS, GATEWAY_PORT, GATEWAY_SOCKET};

/// Each takes two threads, which count against the sandbox's process limit.
const MAX_CONNECTIONS: usize = 96;
const PAUSE: Duration = Duration::from_millis(20);

/// Starts relaying if the environment names the gateway, and returns those variables with its address filled in.
pub fn start() -> io::Result<Vec<(String, String)>> {
    let variables = env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let naming: Vec<_> = variables
        .filter(|(_, value)| value.contains(GATEWAY_ADDRESS))
        .collect();
    if naming.is_empty() {
        return Ok(naming);
    }
    let listener = TcpListener::bind((
        Ipv4Addr::LOCALHOST,
        if process::id() == 1 { GATEWAY_PORT } else { 0 },
    ))?;
    let address = listener.local_addr()?.to_string();
    thread::Builder::new().spawn(move || accept(&listener))?;
    Ok(naming
        .into_iter()
        .map(|(name, value)| (name, value.replace(GATEWAY_ADDRESS, &address)))
        .collect())
}

fn accept(listener: &TcpListener) {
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
        // The worker has used up its descriptors or processes, and sees a closed connection.
        if relayed.is_err() {
            thread::sleep(PAUSE);
        }
    }
}

fn relay(worker: &TcpStream) -> io::Result<()> {
    worker.set_nodelay(true)?;
    // While the daemon restarts, a request waits rather than fails.
    let gateway = loop {
        match UnixStream::connect(GATEWAY_SOCKET) {
            Ok(gateway) => break gateway,
            Err(_) => thread::sleep(PAUSE),
        }
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || {
            io::copy(&mut &*worker, &mut &gateway).and(gateway.shutdown(Shutdown::Write))
        })?;
        io::copy(&mut &gateway, &mut &*worker).and(worker.shutdown(Shutdown::Both))
    })
}
