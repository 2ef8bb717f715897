//! Connects an operator's shell to the daemon, through a pseudo-terminal or through pipes.

#![allow(unsafe_code, reason = "the standard library has no pseudo-terminals")]

use std::{
    ffi::{c_int, c_ulong},
    fs::File,
    io::{self, Write},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{fs::OpenOptionsExt, net::UnixStream, process::CommandExt},
    },
    process::Command,
    thread::{self, JoinHandle},
};

use cordon_helper::{
    Role,
    terminal::{Input, TERMINAL_SOCKET},
};

use crate::{processes, relay};

const O_NOCTTY: c_int = 0o400;
const TIOCSCTTY: c_ulong = 0x540e;
const TIOCSWINSZ: c_ulong = 0x5414;
const TIOCGPTN: c_ulong = 0x8004_5430;
const TIOCSPTLCK: c_ulong = 0x4004_5431;

// SAFETY: these are the C library's signatures. `setsid` takes nothing.
unsafe extern "C" {
    fn ioctl(descriptor: c_int, request: c_ulong, ...) -> c_int;
    safe fn setsid() -> c_int;
}

/// Gives `shell` its input and its output. Returns the thread that ends with that output.
pub fn connect(shell: &mut Command) -> io::Result<JoinHandle<()>> {
    let daemon = relay::dial(TERMINAL_SOCKET);
    let (input, mut output) = match Input::read_from(&daemon)? {
        Input::Size { rows: 0, .. } => open_pipes(shell)?,
        Input::Size { rows, columns } => {
            let terminal = open_a_terminal(shell)?;
            resize(&terminal, rows, columns);
            (terminal.try_clone()?, terminal)
        }
        Input::Bytes(_) | Input::End => return Err(io::ErrorKind::InvalidData.into()),
    };

    let from_the_daemon = daemon.try_clone()?;
    thread::Builder::new().spawn(move || {
        pass_input_on(&from_the_daemon, input);
        processes::kill_all(Role::InSandbox);
    })?;
    thread::Builder::new().spawn(move || {
        // A terminal gives an error, and not an end, once nothing has its other side open.
        io::copy(&mut output, &mut &daemon).ok();
    })
}

/// Returns when the daemon has gone.
fn pass_input_on(daemon: &UnixStream, input: File) {
    let mut input = Some(input);
    while let Ok(next) = Input::read_from(daemon) {
        match (next, &mut input) {
            (Input::Size { rows, columns }, Some(terminal)) => resize(terminal, rows, columns),
            (Input::Bytes(bytes), Some(input)) => {
                // The shell may have closed its input, and still be at work.
                input.write_all(&bytes).ok();
            }
            (Input::End, _) | (_, None) => input = None,
        }
    }
}

/// Returns the helper's ends of the shell's input and of its output.
fn open_pipes(shell: &mut Command) -> io::Result<(File, File)> {
    let (stdin, input) = io::pipe()?;
    let (output, stdout) = io::pipe()?;
    shell
        .stdin(stdin)
        .stdout(stdout.try_clone()?)
        .stderr(stdout);
    Ok((OwnedFd::from(input).into(), OwnedFd::from(output).into()))
}

/// Makes a terminal that controls the shell, so that Ctrl-C works. Returns the helper's side.
fn open_a_terminal(shell: &mut Command) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).custom_flags(O_NOCTTY);
    let ours = options.open("/dev/ptmx")?;

    let unlocked: c_int = 0;
    let mut number: c_int = 0;
    // SAFETY: the first request reads one integer, and the second writes one.
    unsafe {
        succeeded(ioctl(ours.as_raw_fd(), TIOCSPTLCK, &unlocked))?;
        succeeded(ioctl(ours.as_raw_fd(), TIOCGPTN, &mut number))?;
    }

    let theirs = options.open(format!("/dev/pts/{number}"))?;
    shell.stdin(theirs.try_clone()?);
    shell.stdout(theirs.try_clone()?).stderr(theirs);
    // SAFETY: both calls may be made between `fork` and `exec`, and neither touches memory.
    unsafe {
        shell.pre_exec(|| {
            succeeded(setsid())?;
            succeeded(ioctl(0, TIOCSCTTY, 0))
        });
    }
    Ok(ours)
}

fn resize(terminal: &File, rows: u16, columns: u16) {
    let size = [rows, columns, 0, 0];
    // SAFETY: the request reads a `winsize`, which is four numbers of 16 bits.
    unsafe { ioctl(terminal.as_raw_fd(), TIOCSWINSZ, &size) };
}

fn succeeded(result: c_int) -> io::Result<()> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
