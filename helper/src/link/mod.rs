//! One link that carries all the connections of a sandbox which shares no directory with the daemon.
//!
//! A microVM's link is its serial port. A pod's link is a [`Session`], which outlasts the
//! connections that carry it. The end in the sandbox opens the streams, and is called the guest.

mod session;
mod streams;
mod words;

pub use session::{Port, Session};
pub use streams::{Event, Link, MAX_STREAMS, Stream, WINDOW};
pub use words::{Target, Verdict};
