//! Being asked to stop.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Catches the signals from now on. The future completes at the first of them.
pub fn stop() -> io::Result<impl Future<Output = ()>> {
    let (stop, mut hang_up) = (stop_a_service()?, hang_up()?);
    Ok(async move {
        tokio::select! {
            () = stop => {}
            _ = hang_up.recv() => {}
        }
    })
}

/// Like `stop`, but for SIGHUP, which tells a service to reload.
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

pub fn hang_up() -> io::Result<Signal> {
    signal(SignalKind::hangup())
}
