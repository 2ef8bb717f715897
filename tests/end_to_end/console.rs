//! The console, in a real terminal.

use std::{path::PathBuf, process::Command};

use cordon_testkit::{World, assert_says, github::From, run, until_it_says};

use crate::{review::REVIEWER, world};

/// A tmux server of its own, with one shell.
pub struct Terminal(PathBuf);

impl Terminal {
    /// `command` can call `cordon`. "ended with N" follows its output.
    pub fn open(world: &World, command: &str) -> Self {
        let terminal = Self(world.path("tmux.sock"));
        let (program, config) = (world.program.display(), world.path("config.toml"));
        let script = format!(
            "cordon() {{ {program} --config {} \"$@\"; }}; {command}; echo ended with $?; sleep 600",
            config.display()
        );
        terminal.tmux(&["new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", &script]);
        terminal
    }

    pub fn keys(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        until_it_says(text, || self.tmux(&["capture-pane", "-p"]))
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        run(self.client().args(arguments))
    }

    fn client(&self) -> Command {
        let mut client = Command::new("tmux");
        client.args(["-u", "-f", "/dev/null", "-S"]).arg(&self.0);
        client
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.client().arg("kill-server").output().ok();
    }
}

#[test]
fn an_operator_watches_a_run_reads_its_plan_and_approves() {
    let world = world(r"printf '\033[2Jthinking\n'; hold; printf 'x\033[31m\n' >>README.md; ok").started();
    let terminal = Terminal::open(&world, "cordon && cordon diff 1");
    terminal.shows("No jobs yet");
    world.request("The greeting is wrong");
    terminal.shows("running  fix   acme/app#1  The greeting is wrong");
    terminal.keys(&["Enter"]);
    terminal.shows("^[[2Jthinking\nholding");
    world.release(1, 1);
    terminal.shows("a approve");
    terminal.keys(&["3"]);
    terminal.shows("+x^[[31m");
    terminal.keys(&["4"]);
    terminal.shows("2. Open a pull request into trunk");

    terminal.keys(&["a"]);
    assert_says!(terminal.shows("Approve job 1?"), "[> Cancel <]", "starts the repository's CI");
    terminal.keys(&["Tab", "Enter"]);
    terminal.shows("done (published)");
    assert!(world.github.pulls().len() == 1 && world.github.issue("acme/app", 1).get().closed);
    terminal.keys(&["q"]);
    assert_says!(terminal.shows("ended with 0"), "+x^[[31m");
}

#[test]
fn an_operator_kills_retries_and_discards_across_a_restart() {
    let mut world =
        world("grep -q 'Try harder' $CORDON_PROMPT || { hold; echo released; sleep 600; }; fix").started();
    world.until_held(world.request("Fix"));
    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("running");
    terminal.shows("x kill");
    terminal.keys(&["Enter"]);
    terminal.shows("holding");
    world.crash();
    terminal.shows("DISCONNECTED");
    world.release(1, 1);
    world.start();
    assert_eq!(terminal.shows("holding\nreleased").matches("holding").count(), 1);

    terminal.keys(&["x", "Tab", "Enter"]);
    terminal.shows("r retry");
    terminal.keys(&["r", "Try harder", "Tab", "Enter"]);
    terminal.shows("a approve");
    terminal.keys(&["d", "Tab", "Enter"]);
    terminal.shows("Job 1  discarded");
    assert_eq!(world.github.writes(), [""; 0]);
}

#[test]
fn an_operator_reads_a_review_and_overrides_its_violation() {
    let mut world = world(&format!(
        "{REVIEWER} echo tidied >>README.md; judge pass \"$(finding blocking 'Off by one' list 2)\""
    ));
    world.repos += "review = true";
    world.start();
    let pull = world.github.open_pull("maintainer", From::SameRepository, "seq 101 103 >list");
    world.cordon(&["poll"]);
    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("! mutation_violation  FAIL");
    terminal.keys(&["Enter"]);
    assert_says!(terminal.shows("+tidied"), "! content: README.md");
    terminal.keys(&["5"]);
    assert_says!(terminal.shows("1. BLOCKING: Off by one"), ">    2  102");
    terminal.keys(&["a", "Only the README", "Tab", "Enter"]);
    terminal.shows("done (published)");
    assert_says!(pull.our_comments()[0], "gave this reason: Only the README");
}
