//! Catches the signals that ask the program to stop, or the daemon to reload.

use std::{future::poll_fn, io, task::Poll};

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Returns a future that completes at the first SIGINT, SIGTERM, SIGQUIT or SIGHUP.
///
/// The signals are caught from this call on, and not only once the future is awaited.
pub fn stop() -> io::Result<impl Future<Output = ()>> {
    first_of(&[
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::quit(),
        SignalKind::hangup(),
    ])
}

/// Returns a future like that of [`stop`], but leaves out SIGHUP, which tells a service to reload.
pub fn stop_a_service() -> io::Result<impl Future<Output = ()>> {
    first_of(&[
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::quit(),
    ])
}

/// Returns a future like that of [`stop`], but leaves out SIGINT.
pub fn stop_unless_interrupted() -> io::Result<impl Future<Output = ()>> {
    first_of(&[
        SignalKind::terminate(),
        SignalKind::quit(),
        SignalKind::hangup(),
    ])
}

/// Returns a stream of each SIGHUP from now on. The signal then no longer ends the process.
pub fn hang_up() -> io::Result<Signal> {
    signal(SignalKind::hangup())
}

fn first_of(kinds: &[SignalKind]) -> io::Result<impl Future<Output = ()> + use<>> {
    let caught: io::Result<Vec<_>> = kinds.iter().copied().map(signal).collect();
    let mut caught = caught?;

    Ok(poll_fn(move |context| {
        match caught.iter_mut().any(|it| it.poll_recv(context).is_ready()) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }))
}
