//! A real terminal.

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use crate::{World, eventually, run, until, until_it_says};

/// A tmux server of its own, with one shell.
pub struct Terminal {
    socket: PathBuf,
    record: PathBuf,
}

impl Terminal {
    /// `command` can call `cordon`. "ended with N" follows its output.
    pub fn open(world: &World, command: &str) -> Self {
        // An earlier one of this world's may still be closing.
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("terminal-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let terminal = Self {
            socket: world.path(&format!("{name}.sock")),
            record: world.path(&format!("{name}.bytes")),
        };
        let (program, config, record) = (
            world.program.display(),
            world.path("config.toml"),
            terminal.record.display(),
        );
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

    /// Like `open`, for a command that has its whole environment stated.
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

    /// Types a line, once the question is the last thing on the screen, and waits for that to be taken.
    #[track_caller]
    pub fn answer(&self, question: &str, line: &str) {
        let joined = || self.tmux(&["capture-pane", "-pJS-"]);
        let asked = eventually(|| match joined() {
            screen
                if screen.lines().next_back().is_some_and(|last| {
                    // A prompt is written in pieces.
                    last.contains(question)
                        && last.ends_with(':')
                        && (!last.contains("not shown") || !self.echoes())
                }) =>
            {
                Ok(screen)
            }
            screen => Err(screen),
        });
        self.tmux(&["send-keys", "-l", "--", &format!("{line}\n")]);
        until(|| joined().lines().count() > asked.lines().count());
    }

    /// What is typed before a secret's prompt has turned this off is dropped.
    pub fn echoes(&self) -> bool {
        let device = self.tmux(&["display-message", "-p", "#{pane_tty}"]);
        run(Command::new("stty").args(["-a", "-F", &device]))
            .split_whitespace()
            .any(|flag| flag == "echo")
    }

    /// Presses one key, and waits for its effect. Keys that came together would count as a paste.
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

    #[track_caller]
    pub fn paste(&self, text: &str, bracketed: bool, shown: &str) -> String {
        self.tmux(&["set-buffer", text]);
        self.tmux(&["paste-buffer", if bracketed { "-dp" } else { "-d" }]);
        self.shows(shown)
    }

    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        until_it_says(text, || self.screen())
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// All that was written to it.
    pub fn received(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.record).unwrap_or_default()).into()
    }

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
