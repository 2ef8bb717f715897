//! Timers that the kernel keeps, for when the worker has stopped the helper.
//!
//! Linux shields PID 1 from the signals of its own container. gVisor does not.

#![allow(
    unsafe_code,
    reason = "the standard library has no timers that send signals"
)]

use std::{
    ffi::{c_int, c_long},
    io,
    time::Duration,
};

const CLOCK_MONOTONIC: c_int = 1;
const SIGEV_SIGNAL: c_int = 0;
const SIGKILL: c_int = 9;
const SIGCONT: c_int = 18;

/// The C library's `sigevent`, with at least its 64 bytes.
#[repr(C)]
struct Event {
    value: usize,
    signal: c_int,
    notify: c_int,
    rest: [c_int; 13],
}

// SAFETY: these are the C library's signatures. A `timer_t` is as wide as a pointer, and an `itimerspec`
// is two pairs of seconds and nanoseconds: the interval, then the first expiry.
unsafe extern "C" {
    safe fn timer_create(clock: c_int, event: &Event, timer: &mut usize) -> c_int;
    fn timer_settime(
        timer: usize,
        flags: c_int,
        new: &[c_long; 4],
        old: Option<&mut [c_long; 4]>,
    ) -> c_int;
}

/// Wakes the helper each second. A worker can stop it again at once, so it also dies after `last`,
/// and the sandbox with it.
pub fn set(last: Duration) -> io::Result<()> {
    repeat(SIGCONT, Duration::from_secs(1))?;
    repeat(SIGKILL, last)
}

fn repeat(signal: c_int, period: Duration) -> io::Result<()> {
    let (event, mut timer) = (
        Event {
            value: 0,
            signal,
            notify: SIGEV_SIGNAL,
            rest: [0; 13],
        },
        0,
    );
    let (seconds, nanoseconds) = (
        period.as_secs().try_into().unwrap_or(c_long::MAX),
        period.subsec_nanos() as c_long,
    );
    if timer_create(CLOCK_MONOTONIC, &event, &mut timer) != 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the timer was just created.
    match unsafe {
        timer_settime(
            timer,
            0,
            &[seconds, nanoseconds, seconds, nanoseconds],
            None,
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
