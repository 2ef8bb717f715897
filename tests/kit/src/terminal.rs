//! A real terminal, in which a test presses keys and reads the screen.

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use crate::{World, eventually, run, until, until_it_says};

/// A private tmux server with one shell, on a screen of 80 columns and 24 rows.
pub struct Terminal {
    socket: PathBuf,
    record: PathBuf,
}

impl Terminal {
    /// Opens a terminal and runs a shell command in it, which can call `cordon`. When the command
    /// ends, the terminal shows "ended with" and the exit status.
    pub fn open(world: &World, command: &str) -> Self {
        // Each terminal has its own socket, since an earlier terminal may still be closing.
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("terminal-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let terminal = Self {
            socket: world.path(&format!("{name}.sock")),
            record: world.path(&format!("{name}.bytes")),
        };

        let program = world.program.display();
        let config = world.path("config.toml");
        let record = terminal.record.display();
        let script = format!(
            "cordon() {{ {program} --config {} \"$@\"; }}; unset NO_COLOR; export LC_ALL=C.UTF-8
            until [ -e {record} ]; do sleep 0.01; done; {command}; echo ended with $?; sleep 600",
            config.display()
        );
        terminal.tmux(&[
            "new-session",
            "-d",
            "-x",
            "80",
            "-y",
            "24",
            "sh",
            "-c",
            &script,
        ]);
        terminal.tmux(&["pipe-pane", &format!("cat >{record}")]);
        terminal
    }

    /// Opens a terminal and runs `command` in it, with only the variables that `command` sets.
    pub fn running(command: &Command, world: &World) -> Self {
        let variables = command
            .get_envs()
            .filter_map(|(name, value)| Some(format!("{}={}", name.display(), value?.display())));
        let words = [command.get_program()]
            .into_iter()
            .chain(command.get_args())
            .map(|word| word.display().to_string());
        let directory = command
            .get_current_dir()
            .unwrap_or("/".as_ref())
            .display()
            .to_string();

        let start = ["env", "-iC", &directory, "TERM=xterm"].map(String::from);
        let line = shell_words::join(start.into_iter().chain(variables).chain(words));

        // Ctrl-C is for the command alone.
        Self::open(world, &format!("trap : INT; {line}"))
    }

    /// Waits until `question` is the last thing on the screen, types a line, and waits until the
    /// program has taken that line.
    #[track_caller]
    pub fn answer(&self, question: &str, line: &str) {
        let joined = || self.tmux(&["capture-pane", "-pJS-"]);
        let asked = eventually(|| {
            let screen = joined();
            let last = screen.lines().next_back().unwrap_or_default();

            // A prompt is written in pieces, and the prompt for a secret then turns the echo off.
            let is_whole = last.contains(question) && last.ends_with(':');
            let is_ready = is_whole && (!last.contains("not shown") || !self.echoes());
            if is_ready { Ok(screen) } else { Err(screen) }
        });
        self.tmux(&["send-keys", "-l", "--", &format!("{line}\n")]);
        until(|| joined().lines().count() > asked.lines().count());
    }

    /// Returns whether the terminal shows what is typed. The prompt for a secret turns the echo
    /// off, and drops whatever was typed before that.
    pub fn echoes(&self) -> bool {
        let device = self.tmux(&["display-message", "-p", "#{pane_tty}"]);
        run(Command::new("stty").args(["-a", "-F", &device]))
            .split_whitespace()
            .any(|flag| flag == "echo")
    }

    /// Presses one key, waits until the screen has `shown`, and returns the screen. Keys go one at
    /// a time, because keys that came together would count as a paste.
    #[track_caller]
    pub fn press(&self, key: &str, shown: &str) -> String {
        self.tmux(&["send-keys", key]);
        self.shows(shown)
    }

    /// Answers the open dialog with the button that is not Cancel.
    #[track_caller]
    pub fn confirm(&self, verb: &str, shown: &str) -> String {
        self.press("Tab", &format!("[> {verb} <]"));
        self.press("Enter", shown)
    }

    /// Pastes text, waits until the screen has `shown`, and returns the screen. With `bracketed`,
    /// the terminal marks the text as a paste.
    #[track_caller]
    pub fn paste(&self, text: &str, bracketed: bool, shown: &str) -> String {
        self.tmux(&["set-buffer", text]);
        self.tmux(&["paste-buffer", if bracketed { "-dp" } else { "-d" }]);
        self.shows(shown)
    }

    /// Waits until the screen has `text`, and returns the screen.
    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        until_it_says(text, || self.screen())
    }

    /// Returns the text that is on the screen now.
    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// Returns all that was written to the terminal, escape sequences included.
    pub fn received(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.record).unwrap_or_default()).into()
    }

    /// Runs a tmux command on this terminal's server, and returns its output.
    pub fn tmux(&self, arguments: &[&str]) -> String {
        run(self.client().args(arguments))
    }

    fn client(&self) -> Command {
        let mut client = Command::new("tmux");
        client
            .args(["-u", "-f", "/dev/null", "-S"])
            .arg(&self.socket);
        client
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.client().arg("kill-server").output().ok();
    }
}
