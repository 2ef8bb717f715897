//! The first process of the worker's container, which takes its orders from the keeper.

#![allow(
    unsafe_code,
    reason = "only unsafe calls change a process's own variables"
)]

use std::{
    env,
    ffi::OsString,
    io::{self, Read, Write},
    thread,
};

use cordon_helper::{EXIT_BROKEN, pod::WorkerPlan};

use crate::{processes, relay, sockets};

/// The name of the keeper's socket for the tether.
pub const TETHER_SOCKET: &str = "tether";
/// The keeper has the worker's user, so the threads that it always has count against the limit.
const THREADS_OF_THE_KEEPER: u32 = 16;

/// Waits for the plan, has `supervise` carry it out, and tells the keeper the exit status.
pub fn work(supervise: fn(&[OsString]) -> io::Result<i32>) -> io::Result<i32> {
    sockets::use_the_keepers();
    let mut tether = relay::dial(TETHER_SOCKET);
    let plan = WorkerPlan::read_from(&mut tether)?;

    // SAFETY: the helper has no other thread yet.
    unsafe {
        for (name, _) in env::vars_os() {
            env::remove_var(name);
        }
        for (name, value) in plan.environment.iter().filter_map(|it| it.split_once('=')) {
            env::set_var(name, value);
        }
    }
    processes::limit_the_user(plan.pids + THREADS_OF_THE_KEEPER);

    let mut watched = tether.try_clone()?;
    thread::Builder::new().spawn(move || {
        // The keeper sends nothing more, so this returns when the tether is cut.
        watched.read_exact(&mut [0]).ok();
        processes::tell_to_stop();
    })?;

    // After an error, some of the worker's processes may live. The keeper is then told nothing.
    let arguments: Vec<_> = plan.arguments.into_iter().map(OsString::from).collect();
    let status = supervise(&arguments)?;
    tether.write_all(&[status.try_into().unwrap_or(EXIT_BROKEN as u8)])?;
    Ok(status)
}
