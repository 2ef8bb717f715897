//! The console, in a real terminal.

use std::process::{Command, Stdio};

use cordon_testkit::{Terminal, World, assert_says, github::From, run, until, until_it_says};

use crate::{review::REVIEWER, world};

/// Opens the console after the shell commands in `before`. Returns the terminal and the console's
/// process id.
fn open_with_pid(world: &World, before: &str) -> (Terminal, String) {
    let file = world.path("pid");
    let program = world.program.display();
    let socket = world.socket();
    let command = format!(
        "{before} sh -c 'echo $$ >{}; exec {program} --socket {}'",
        file.display(),
        socket.display()
    );
    let terminal = Terminal::open(world, &command);
    terminal.shows("connected");
    (
        terminal,
        std::fs::read_to_string(file).unwrap().trim().into(),
    )
}

#[test]
fn an_operator_watches_a_run_edits_its_plan_and_approves() {
    let script = concat!(
        r"printf '\033[2Jthinking\n'; hold; printf 'x\033[31m\n' >>README.md; ",
        r#"echo a >"$(printf 'p\033[9m')"; ok"#,
    );
    let world = world(script).started();

    let terminal = Terminal::open(&world, "cordon && cordon diff 1");
    terminal.shows("acme/app: issues labelled cordon:fix. Looked");
    world.request("Wrong \x1b]0;owned\x07");
    terminal.shows("acme/app#1  Wrong ^[]0;owned^G");
    terminal.shows("running, run 1");
    terminal.press("Enter", "^[[2Jthinking\nholding");
    assert_eq!(
        terminal.tmux(&["display", "-p", "#{pane_title} #{window_bell_flag}"]),
        "Cordon 0"
    );

    world.release(1, 1);
    terminal.shows("a approve");
    until(|| {
        terminal.tmux(&["display", "-p", "#{pane_title} #{window_bell_flag}"]) == "(1) Cordon 1"
    });
    terminal.press("3", "+x^[[31m");
    terminal.shows("p^[[9m");
    terminal.press("e", "> Commit message");
    terminal.paste(" for good\nSecond line", true, "Second line");
    terminal.press("C-s", "│ Fix it for good");
    terminal.press("y", "Copy");
    terminal.press("Enter", "clipboard");
    until_it_says("\x1b]52;c;aHR0cHM6Ly9naXRodWIudGVzdC", || {
        terminal.received()
    });

    terminal.paste("a\t\n", false, "like pasted text");
    assert_says!(
        terminal.press("a", "[> Cancel <]"),
        "Approve job 1?",
        "starts the repository's CI"
    );

    terminal.confirm("Approve", "done (published)");
    let branch = &world.github.pulls()[0].head;
    assert_eq!(
        world.repo.sh(&format!("git log -1 --format=%B {branch}")),
        "Fix it for good\nSecond line"
    );
    assert_says!(terminal.press("q", "ended with 0"), "+x^[[31m");
    assert!(
        !["\x1b]0;owned", "\x1b[2Jthinking", "x\x1b[31m", "\x1b[9m"]
            .iter()
            .any(|raw| terminal.received().contains(raw))
    );
}

#[test]
fn an_operator_kills_retries_and_discards_across_a_restart() {
    let mut world =
        world("grep -q 'Try harder' $CORDON_PROMPT || { hold; echo released; sleep 600; }; fix")
            .started();

    world.until_held(world.request("Fix"));
    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("x kill");
    terminal.press("Enter", "holding");
    world.crash();
    terminal.shows("This is stale");
    world.release(1, 1);
    world.start();

    assert_eq!(
        terminal
            .shows("holding\nreleased")
            .matches("holding")
            .count(),
        1
    );

    terminal.press("x", "Kill job 1?");
    terminal.confirm("Kill", "r retry");
    terminal.press("r", "Retry job 1?");
    terminal.paste("Try harder", true, "Try harder");
    terminal.confirm("Retry", "a approve");
    terminal.press("[", "holding\nreleased");
    terminal.press("d", "Discard job 1?");
    terminal.confirm("Discard", "Job 1  discarded");
    assert_eq!(world.github.writes(), [""; 0]);
}

#[test]
fn an_operator_inspects_and_discards_one_violation_and_overrides_another() {
    let mut world = world(&format!(
        "{REVIEWER} echo tidied >>README.md; judge pass \"$(finding blocking 'Off by one' list 2)\""
    ));
    world.repos += "review = true";
    world.start();

    let pulls = [(); 2].map(|()| {
        world
            .github
            .open_pull("maintainer", From::SameRepository, "seq 101 103 >list")
    });
    world.cordon(&["poll"]);
    [1, 2]
        .iter()
        .for_each(|&id| drop(world.wait(id, "needs_attention")));
    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("! mutation violation: the reviewer changed README.md");
    let found = world
        .repo
        .sh(r"printf 'hello\ntidied\n' | sha256sum | head -c 64");

    assert_says!(
        terminal.press("Enter", "+tidied"),
        "! content: README.md",
        found
    );

    terminal.press("Enter", " list\n");
    terminal.press("j", ">      13 B  README.md");
    terminal.press("Enter", "2 tidied");
    terminal.press("d", "Discard job 1?");
    terminal.confirm("Discard", "Job 2  ! mutation_violation");
    until(|| !world.path("state/work/1-1").exists());

    terminal.press("6", ">    2  102");
    terminal.press("a", "reason to override");
    terminal.paste("Only the README", false, "Only the README");
    terminal.confirm("Approve", "done (published)");
    assert_says!(
        pulls[1].our_comments()[0],
        "gave this reason: Only the README"
    );
    assert!(pulls[0].our_comments().is_empty());
}

#[test]
fn it_says_when_another_operator_acted_first() {
    let world = world("fix").started();
    world.wait(world.request("Fix"), "awaiting_approval");
    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("a approve");
    terminal.press("a", "Approve job 1?");
    world.cordon(&["discard", "1"]);
    terminal.shows("has changed (discarded by");
    until(|| !terminal.screen().contains("Approve  ]"));
    assert_says!(
        world.refused(&["discard", "1"]),
        "it is discarded (discarded by ",
        "uid "
    );
}

#[test]
fn it_follows_a_resize_and_gives_the_terminal_back_after_a_signal() {
    let world = world("").started();
    let (terminal, pid) = open_with_pid(&world, "NO_COLOR=1 LC_ALL=C");
    terminal.tmux(&["resize-window", "-x", "170", "-y", "30"]);
    until(|| {
        terminal.screen().lines().count() == 30
            && terminal
                .screen()
                .lines()
                .next_back()
                .unwrap()
                .contains("q quit")
    });
    terminal.press("?", "+ Keys -");

    assert!(terminal.received().is_ascii() && !terminal.received().contains("38;5;"));
    run(Command::new("kill").arg(pid));
    terminal.shows("ended with 0");
    assert_eq!(
        terminal.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]),
        "0 1"
    );
    assert!(
        !run(Command::new("stty").args(["-F", &terminal.tmux(&["display", "-p", "#{pane_tty}"])]))
            .contains("-icanon")
    );
}

#[test]
fn a_stalled_console_holds_up_no_run_and_a_hang_up_ends_it() {
    let world = world("hold; yes | head -c 20000000; fix").started();
    world.until_held(world.request("Fix"));
    let (terminal, pid) = open_with_pid(&world, "");
    terminal.shows("x kill");
    terminal.press("Enter", "holding");
    let signal = |name| {
        Command::new("kill")
            .args([name, &*pid])
            .stderr(Stdio::null())
            .status()
            .unwrap()
            .success()
    };
    signal("-STOP");
    world.release(1, 1);
    until(|| world.job(1)["state"] == "awaiting_approval");
    signal("-CONT");
    drop(terminal);
    until(|| {
        std::fs::read_to_string(format!("/proc/{pid}/stat"))
            .ok()
            .is_none_or(|stat| stat.contains(") Z "))
    });
}

#[test]
fn no_trick_of_widths_pushes_code_off_the_screen() {
    let lines = [
        "ｶﾞ",
        "\u{ff9e}",
        "\u{600}",
        "क\u{903}",
        "👩\u{200d}🚀",
        "🇦🇦🇦",
    ]
    .map(|trick| format!("x={};end\n", trick.repeat(14)))
    .concat();
    let world = world(&format!("printf '{lines}' >a; ok")).started();

    world.wait(world.request("Fix"), "awaiting_approval");
    let terminal = Terminal::open(&world, "cordon");
    terminal.tmux(&["resize-window", "-x", "80", "-y", "60"]);
    terminal.shows("a approve");
    terminal.press("Enter", "100%");
    until(|| {
        terminal
            .screen()
            .replace("\n     ↪ ", "")
            .matches(";end")
            .count()
            == 6
    });
}
