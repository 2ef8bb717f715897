//! Runs each step in a guest with its own kernel, on QEMU's `microvm` machine.
//!
//! A guest has disks and one serial port, and nothing else. QEMU runs in a container of its own,
//! the jail, so the engine confines it and keeps it alive across a restart of the daemon. The
//! jail's first process is the monitor, which `cordon_helper::microvm` describes.

mod cache;
mod disks;
mod executor;
mod guest;
mod host_programs;
mod initramfs;
mod kernel;
mod machine;
mod plan;
mod start;
#[cfg(test)]
mod tests;

pub use executor::Guests;

/// Takes any bytes for what a guest writes to its link. The monitor must refuse them or read them.
#[cfg(any(test, fuzzing))]
pub fn fuzz(mut bytes: &[u8]) {
    use cordon_helper::link::{Event, Link, MAX_STREAMS};

    let link = Link::new(std::io::sink());
    let mut streams = Vec::new();
    while let Ok(event) = link.receive(&mut bytes) {
        if let Event::Opened(stream, _) = event {
            streams.push(stream);
        }
    }
    assert!(streams.len() <= MAX_STREAMS);
}
