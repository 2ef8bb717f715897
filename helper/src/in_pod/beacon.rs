//! Listens as a beacon, and tries to reach one. That shows whether a pod is cut off.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use cordon_helper::pod::{BEACON_PORT, UNREACHED};

use crate::processes;

/// One lost packet must not pass for isolation. The tries begin in the first half of the time.
const TRIES: u32 = 4;
const TICK: Duration = Duration::from_millis(100);

/// Takes each connection and closes it, until the pod is stopped.
pub fn shine() -> io::Result<i32> {
    // The first of these takes both kinds of address, where the pod has IPv6.
    let everywhere: [IpAddr; 2] = [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()];
    let addresses = everywhere.map(|address| SocketAddr::new(address, BEACON_PORT));
    let listener = TcpListener::bind(&addresses[..])?;
    thread::Builder::new().spawn(move || listener.incoming().for_each(drop))?;
    Ok(idle())
}

/// Returns the status to exit with, once the pod is stopped.
pub fn idle() -> i32 {
    processes::stop_on_termination();
    while !processes::told_to_stop() {
        thread::sleep(TICK);
    }
    0
}

/// Tries the beacon's port at each address, for so many milliseconds.
pub fn reach(arguments: &[String]) -> io::Result<i32> {
    let [time, addresses @ ..] = arguments else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let time = Duration::from_millis(time.parse().map_err(io::Error::other)?);

    for address in addresses {
        let address = address.parse().map_err(io::Error::other)?;
        match time_to_reach(SocketAddr::new(address, BEACON_PORT), time)? {
            Some(taken) => println!("{}", taken.as_micros()),
            None => println!("{UNREACHED}"),
        }
    }
    Ok(0)
}

fn time_to_reach(beacon: SocketAddr, time: Duration) -> io::Result<Option<Duration>> {
    let began = Instant::now();
    let (sender, reached) = mpsc::channel();
    for number in 0..TRIES {
        let delay = time * number / (2 * TRIES);
        let sender = sender.clone();
        thread::Builder::new().spawn(move || {
            thread::sleep(delay);
            if TcpStream::connect_timeout(&beacon, time - delay).is_ok() {
                sender.send(began.elapsed()).ok();
            }
        })?;
    }
    drop(sender);
    Ok(reached.recv().ok())
}
