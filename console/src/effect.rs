//! The I/O that `update` asks the main loop to do.

use crate::request::Request;

/// Something for the main loop to do after an event.
#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Send a request to the daemon.
    Request(Request),
    /// Send a signal to the terminal.
    Signal(Signal),
    /// Give the terminal to a shell for this job, until that shell ends.
    Shell {
        job: u64,
        /// Whether what the operator changes there becomes a new plan.
        amend: bool,
    },
    Quit,
}

/// Something that goes to the terminal itself, rather than onto its screen.
#[derive(Debug, PartialEq)]
pub enum Signal {
    /// Draw the next frame in full, because the screen may have been disturbed.
    Redraw,
    Bell,
    /// Set the window's title.
    Title(String),
    /// Put text on the clipboard.
    Copy(String),
}

impl From<Request> for Effect {
    fn from(request: Request) -> Self {
        Self::Request(request)
    }
}

impl From<Signal> for Effect {
    fn from(signal: Signal) -> Self {
        Self::Signal(signal)
    }
}
