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

// SAFETY: these are the C library's signatures. A `timer_t` is as wide as a pointer. An
// `itimerspec` is two pairs of seconds and nanoseconds: the interval, and then the first expiry.
unsafe extern "C" {
    safe fn timer_create(clock: c_int, event: &Event, timer: &mut usize) -> c_int;
    fn timer_settime(
        timer: usize,
        flags: c_int,
        new: &[c_long; 4],
        old: Option<&mut [c_long; 4]>,
    ) -> c_int;
}

/// Sets one timer that wakes the helper each second, and another that kills it after `last`.
///
/// A worker can stop the helper again as soon as it wakes. Killing the helper ends the sandbox.
pub fn set(last: Duration) -> io::Result<()> {
    repeat(SIGCONT, Duration::from_secs(1))?;
    repeat(SIGKILL, last)
}

fn repeat(signal: c_int, period: Duration) -> io::Result<()> {
    let event = Event {
        value: 0,
        signal,
        notify: SIGEV_SIGNAL,
        rest: [0; 13],
    };
    let mut timer = 0;
    if timer_create(CLOCK_MONOTONIC, &event, &mut timer) != 0 {
        return Err(io::Error::last_os_error());
    }

    let seconds = period.as_secs().try_into().unwrap_or(c_long::MAX);
    let nanoseconds = period.subsec_nanos() as c_long;
    let times = [seconds, nanoseconds, seconds, nanoseconds];
    // SAFETY: the timer was just created.
    match unsafe { timer_settime(timer, 0, &times, None) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
