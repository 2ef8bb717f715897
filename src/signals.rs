//! Catches the signals that ask the program to stop, or the daemon to reload.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Returns a future that completes at the first SIGINT, SIGTERM, SIGQUIT or SIGHUP.
///
/// The signals are caught from this call on, and not only once the future is awaited.
pub fn stop() -> io::Result<impl Future<Output = ()>> {
    let stop = stop_a_service()?;
    let mut hang_up = hang_up()?;

    Ok(async move {
        tokio::select! {
            () = stop => {}
            _ = hang_up.recv() => {}
        }
    })
}

/// Returns a future like that of [`stop`], but leaves out SIGHUP, which tells a service to reload.
pub fn stop_a_service() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut quit = signal(SignalKind::quit())?;

    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = quit.recv() => {}
        }
    })
}

/// Returns a stream of each SIGHUP from now on. The signal then no longer ends the process.
pub fn hang_up() -> io::Result<Signal> {
    signal(SignalKind::hangup())
}
