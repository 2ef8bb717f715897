//! An operator clears a full inbox, in a real terminal of 80 by 24.

use cordon_testkit::{Terminal, World, assert_says, github::From, until};

use crate::{review::REVIEWER, step_command, world};

/// A worker whose result depends on the title of its issue.
const WORKER: &str = r#"
[ "$CORDON_KIND" != review ] || {
    judge fail "$(finding blocking 'Off by one' list 2),$(finding suggestion 'A typo' list 1)"; exit; }
case $title in
Stray) echo junk >stray.log; fix;;
Hunks) sed -i 's/^2$/two/; s/^39$/debug/' numbers; ok;;
Conflict) if grep -q '<<<<<<<' shared; then echo both >shared; else echo mine >shared; fi; ok;;
Protected) echo me >CODEOWNERS; ok;;
Crash) echo half >>README.md; exit 1;;
Question) grep -q 'Make it blue' $CORDON_PROMPT && fix ||
    printf %s '{"status":"question","summary":"Red?\nOr blue?"}' >$CORDON_RESULT;;
Slow) echo early >>README.md; hold; echo late >>README.md; sleep 600;;
*) echo "the work for $title" >>README.md; ok;;
esac"#;

/// The titles of the first jobs. Jobs 8 to 19 are clean fixes, and job 20 is a review.
const UNUSUAL: [&str; 7] = [
    "Protected",
    "Question",
    "Stray",
    "Hunks",
    "Behind",
    "Conflict",
    "Crash",
];

fn world_with_twenty_jobs() -> World {
    let mut world = world(&format!("{REVIEWER}{WORKER}"));
    world.worker += "\nattempts = 1";
    world.repos += "review = true";
    world.repo.commit("seq 40 >numbers; echo old >shared");
    world.start();

    let clean = (8..=19).map(|id| format!("Clean {id}"));
    for title in UNUSUAL.map(String::from).into_iter().chain(clean) {
        world.request(&title);
    }
    let github = &world.github;
    github.open_pull("maintainer", From::SameRepository, "seq 3 >list");
    world.cordon(&["poll"]);

    for id in 1..=20 {
        let state = match id {
            1 | 2 => "needs_attention",
            7 => "failed",
            _ => "awaiting_approval",
        };
        world.wait(id, state);
    }
    world.repo.commit("echo theirs >shared");
    world
}

/// Approves the open job with three keys, and waits until the screen has `next`.
#[track_caller]
fn approve(terminal: &Terminal, id: u64, next: &str) {
    terminal.press("a", &format!("Approve job {id}?"));
    terminal.confirm("Approve", next);
}

/// Confirms a change to the open job's work, and waits until its new plan is on the screen.
#[track_caller]
fn rework(world: &World, terminal: &Terminal, id: u64, verb: &str) {
    terminal.confirm(verb, &format!("Job {id} has a new plan"));
    let job = world.job(id);
    terminal.press("4", job["plan"]["digest"].as_str().unwrap());
}

#[test]
fn an_operator_clears_twenty_mixed_jobs() {
    let world = world_with_twenty_jobs();
    let terminal = Terminal::open(&world, "cordon");
    assert_says!(
        terminal.shows("Needs you (19)"),
        "! protected path",
        "! question: Red? Or blue?",
        "untested: a change awaits your approval",
        "2 files, +2 -0"
    );

    // The job that needs an override is marked with three clean ones, and is left out.
    terminal.press("Space", ">   2");
    for id in [3, 4, 5, 6, 8] {
        terminal.press("j", &format!(">{id:>4}"));
    }
    for id in 9..=11 {
        terminal.press("Space", &format!(">{id:>4}"));
    }
    assert_says!(
        terminal.press("a", "Approve 3 jobs?"),
        "Job 1 needs an override"
    );
    terminal.press("Tab", "A push starts the repository's CI");
    terminal.confirm("Approve", "3 jobs were approved");

    // Four keys approve the first clean job, and three each of the others.
    terminal.press("Enter", "+the work for Clean 11");
    for id in 11..19 {
        approve(&terminal, id, &format!("+the work for Clean {}", id + 1));
    }
    terminal.paste("a\t\n", false, "like pasted text");
    approve(&terminal, 19, "1. BLOCKING: Off by one");

    terminal.press("D", "Drop which finding?");
    terminal.press("Enter", "Drop finding 1 of job 20?");
    rework(&world, &terminal, 20, "Drop");
    terminal.press("6", "PASS (blocking: 0");
    approve(&terminal, 20, "Job 7  failed");

    assert_says!(terminal.press("3", "+half"), "UNFINISHED");
    terminal.press("u", "Propose job 7?");
    rework(&world, &terminal, 7, "Propose");
    approve(&terminal, 7, "Job 1  ! protected_path");

    terminal.press("d", "Discard job 1?");
    terminal.confirm("Discard", "Job 2  ! question");
    terminal.press("r", "Retry job 2?");
    terminal.paste("Make it blue", true, "retry with this note");
    terminal.press("Enter", "+junk");

    terminal.press("]", "file 1/2");
    terminal.press("]", "file 2/2");
    terminal.press("D", "Drop this file of job 3?");
    rework(&world, &terminal, 3, "Drop");
    assert!(!world.cordon(&["diff", "3"]).contains("junk"));
    approve(&terminal, 3, "+debug");

    terminal.press("}", "file 1/1");
    until(|| !terminal.screen().contains("modified +2 -2"));
    terminal.press("}", "+debug");
    until(|| !terminal.screen().contains("+two"));
    terminal.press("X", "Drop this hunk of job 4?");
    rework(&world, &terminal, 4, "Drop");
    let diff = world.cordon(&["diff", "4"]);
    assert!(diff.contains("+two") && !diff.contains("debug"), "{diff}");
    approve(&terminal, 4, "+the work for Behind");

    terminal.press("B", "Rebase job 5?");
    rework(&world, &terminal, 5, "Rebase");
    approve(&terminal, 5, "+mine");

    world.wait(2, "awaiting_approval");
    terminal.shows("J next job");
    terminal.press("B", "Rebase job 6?");
    assert_says!(
        terminal.confirm("Rebase", "Resolve the conflict of job 6?"),
        "conflicts with today's trunk: shared"
    );
    terminal.confirm("Resolve", "+fixed");
    world.wait(6, "awaiting_approval");
    terminal.shows("J next job");
    approve(&terminal, 2, "+both");
    approve(&terminal, 6, "done (published)");

    terminal.press("Escape", "Nothing needs you");
    assert_eq!(world.job(1)["state"], "discarded");
    for id in 2..=20 {
        assert_eq!(world.wait(id, "done")["outcome"], "published");
    }
    assert_says!(terminal.press("5", "Jobs by repository"), "20 acme/app");
}

#[test]
fn the_diff_of_a_running_job_grows_and_stays_when_the_job_is_killed() {
    let world = world(WORKER).started();
    world.until_held(world.request("Slow"));
    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("x kill");
    terminal.press("Enter", "holding");
    assert_says!(terminal.press("3", "+early"), "PREVIEW");

    world.release(1, 1);
    terminal.shows("+late");
    terminal.press("x", "Kill job 1?");
    terminal.confirm("Kill", "UNFINISHED");
    assert!(!terminal.shows("+late").contains("Preview"));
}

#[test]
fn a_wide_terminal_previews_the_diff() {
    let world = world("fix").started();
    world.wait(world.request("Fix"), "awaiting_approval");
    let terminal = Terminal::open(&world, "cordon");
    terminal.tmux(&["resize-window", "-x", "160", "-y", "40"]);
    assert_says!(terminal.shows("+fixed"), "Needs you (1)");
}

#[test]
fn a_shell_takes_the_terminal_and_gives_it_back_with_a_new_plan() {
    let world = world("fix").started();
    world.wait(world.request("Fix"), "awaiting_approval");
    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("a approve");
    terminal.press("Enter", "+fixed");

    terminal.tmux(&["send-keys", "T"]);
    until(|| terminal.tmux(&["display", "-p", "#{alternate_on}"]) == "0");
    terminal.tmux(&["send-keys", "echo by hand >>README.md; exit", "Enter"]);
    terminal.shows("+by hand");
    terminal.press("a", "Approve job 1?");
}

#[test]
fn ctrl_c_while_a_shell_is_prepared_returns_to_the_console() {
    let mut world = world("fix");
    world.repos += &step_command("setup", "! grep -q fixed README.md || sleep 600");
    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");

    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("t shell");
    terminal.press("t", "Running `setup`");
    assert_says!(terminal.press("C-c", "Needs you"), "you left the shell");
}
