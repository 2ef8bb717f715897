//! Starts QEMU, and takes the call from its serial port.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    process::{Child, Command, Stdio},
    thread::{self, JoinHandle},
    time::Duration,
};

use cordon_helper::microvm::{ERRORS_REPORT, PORT_SOCKET, REPORTS};

const MAX_ERROR_BYTES: u64 = 2048;

/// A running QEMU.
pub struct Qemu {
    pub process: Child,
    reporting: JoinHandle<io::Result<u64>>,
    port: UnixListener,
}

impl Qemu {
    /// Starts `command`, with a pipe as its input.
    pub fn start(command: &[String]) -> io::Result<Self> {
        let [program, arguments @ ..] = command else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let port = UnixListener::bind(PORT_SOCKET)?;
        let mut report = File::create(Path::new(REPORTS).join(ERRORS_REPORT))?;

        let (mut errors, input) = io::pipe()?;
        let process = Command::new(program)
            .args(arguments)
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(input.try_clone()?)
            .stderr(input)
            .spawn()?;

        // A guest can make QEMU print without end.
        let reporting = thread::Builder::new().spawn(move || {
            io::copy(&mut (&mut errors).take(MAX_ERROR_BYTES), &mut report).ok();
            io::copy(&mut errors, &mut io::sink())
        })?;
        Ok(Self {
            process,
            reporting,
            port,
        })
    }

    /// Returns the guest's serial port.
    pub fn accept_the_port(&mut self) -> io::Result<UnixStream> {
        let port = self.port.try_clone()?;
        self.accept(&port)
    }

    /// Waits for QEMU to call `listener`. It fails if QEMU exits first.
    pub fn accept(&mut self, listener: &UnixListener) -> io::Result<UnixStream> {
        listener.set_nonblocking(true)?;
        loop {
            if let Ok((stream, _)) = listener.accept() {
                return Ok(stream);
            }
            if self.process.try_wait()?.is_some() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// Kills QEMU, and returns when all that it printed is in the report.
    pub fn kill(mut self) {
        self.process.kill().ok();
        self.reporting.join().ok();
    }
}
