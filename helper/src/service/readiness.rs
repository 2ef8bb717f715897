//! Decides when a service is ready.
//!
//! The images of most databases first start a temporary server, which makes the users and then
//! stops. A command such as `pg_isready` succeeds against that server too. So no service counts as
//! ready while it looks like such a server.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read, Seek},
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use cordon_helper::services::ServiceSettings;

use super::listeners::{Listeners, Server};
use crate::processes;

/// The shortest pause between two runs of the `ready` command. A slow command gets a longer pause.
const LEAST_PAUSE: Duration = Duration::from_millis(40);
/// How long one run of that command may take.
const COMMAND_TIME: Duration = Duration::from_secs(30);
/// A service that opens no further port for this long is taken to have opened all that it will.
const SETTLING_TIME: Duration = Duration::from_secs(5);
/// A server that looks temporary for this long is taken for the real one.
const TEMPORARY_TIME: Duration = Duration::from_secs(30);
/// A server that is going to detach itself does so within this time.
const DETACHING_TIME: Duration = Duration::from_secs(1);
const OUTPUT_FILE: &str = "/tmp/.cordon-ready";
const MAX_OUTPUT: u64 = 2048;

/// Watches one service until it is ready.
pub struct Readiness<'a> {
    settings: &'a ServiceSettings,
    /// The service's first process.
    main: u32,
    listeners: Listeners,
    ports_changed_at: Instant,
    /// The process of the `ready` command, while it runs, and when it began.
    running: Option<(u32, Instant)>,
    next_run: Instant,
    has_succeeded: bool,
    /// What the latest run of the command printed.
    output: File,
}

impl<'a> Readiness<'a> {
    /// Begins to watch the service whose first process is `main`.
    pub fn new(settings: &'a ServiceSettings, main: u32) -> io::Result<Self> {
        let mut options = File::options();
        let output = options.read(true).append(true).create(true);
        let output = output.open(OUTPUT_FILE)?;
        fs::remove_file(OUTPUT_FILE)?;

        Ok(Self {
            settings,
            main,
            listeners: Listeners::default(),
            ports_changed_at: Instant::now(),
            running: None,
            next_run: Instant::now(),
            has_succeeded: false,
            output,
        })
    }

    /// Takes note of a process that has ended. It may have been the `ready` command.
    pub fn note_exit(&mut self, pid: u32, status: i32) {
        if let Some((_, began)) = self.running.take_if(|(running, _)| *running == pid) {
            self.has_succeeded = status == 0;
            self.next_run = Instant::now() + LEAST_PAUSE.max(began.elapsed());
        }
    }

    /// Looks at the service once more. An error means that the `ready` command cannot be started.
    pub fn is_ready(&mut self) -> io::Result<bool> {
        let listeners = Listeners::of(self.main);
        if listeners.ports != self.listeners.ports {
            self.ports_changed_at = Instant::now();
        }
        self.listeners = listeners;

        if self.is_initialising() {
            // An answer of the temporary server must not count later.
            self.stop_the_command();
            self.has_succeeded = false;
            return Ok(false);
        }
        if self.settings.ready.is_empty() {
            return Ok(self.has_opened_its_ports());
        }

        match self.running {
            Some((_, began)) if began.elapsed() > COMMAND_TIME => self.stop_the_command(),
            None if !self.has_succeeded && Instant::now() >= self.next_run => self.run_command()?,
            Some(_) | None => {}
        }
        Ok(self.has_succeeded)
    }

    /// Returns the ports at which the service can be reached, as far as is known by now.
    pub fn ports(&self) -> BTreeSet<u16> {
        if self.listeners.ports.is_empty() {
            return self.settings.ports.iter().copied().collect();
        }
        self.listeners.ports.clone()
    }

    /// Says what the service was still waited for.
    pub fn explain(&mut self) -> String {
        if self.listeners.are_only_unix_sockets() {
            return "it listens only on a Unix socket, which the step cannot reach".into();
        }
        if self.settings.ready.is_empty() {
            return format!("it does not listen on the ports {:?}", self.settings.ports);
        }

        let mut printed = Vec::new();
        if self.output.rewind().is_ok() {
            (&self.output)
                .take(MAX_OUTPUT)
                .read_to_end(&mut printed)
                .ok();
        }
        let command = self.settings.ready.join(" ");
        let printed = String::from_utf8_lossy(&printed);
        format!("`{command}` has not succeeded. {}", printed.trim())
    }

    fn is_initialising(&self) -> bool {
        let age = self.ports_changed_at.elapsed();
        match self.listeners.server {
            None => self.listeners.are_only_unix_sockets(),
            Some(Server::Detached) => age < TEMPORARY_TIME,
            Some(Server::Child) => age < DETACHING_TIME,
            Some(Server::Real) => false,
        }
    }

    /// Images often expose ports that they do not open, and a command can choose another port.
    fn has_opened_its_ports(&self) -> bool {
        let exposed = &self.settings.ports;
        let open = &self.listeners.ports;
        let has_settled = self.ports_changed_at.elapsed() > SETTLING_TIME;

        if open.is_empty() {
            return exposed.is_empty() && has_settled;
        }
        has_settled || exposed.iter().all(|port| open.contains(port))
    }

    fn run_command(&mut self) -> io::Result<()> {
        self.output.set_len(0)?;
        let started = Command::new(&self.settings.ready[0])
            .args(&self.settings.ready[1..])
            .current_dir(&self.settings.directory)
            .stdin(Stdio::null())
            .stdout(self.output.try_clone()?)
            .stderr(self.output.try_clone()?)
            .process_group(0)
            .spawn()?;
        self.running = Some((started.id(), Instant::now()));
        Ok(())
    }

    fn stop_the_command(&mut self) {
        if let Some((pid, _)) = self.running.take() {
            processes::kill_group(pid);
        }
    }
}
