//! Tests of changing a job's work at the gate, and of watching it grow.

use cordon_proto::v1::{self, Decision, EditRequest, State, action::Write};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{
    rig::Rig,
    samples::{PATCH, RUNNING, VIOLATION, WAITING, unfinished, violation, waiting},
};
use crate::{
    event::Event,
    request::{Order, Part, Request, Work},
};

fn work(job: u64, letter: &str) -> Work {
    let digest = letter.repeat(64);
    Work { job, digest }
}

fn rebase(resolve: bool) -> Order {
    let work = work(WAITING, "c");
    Order::Rebase { work, resolve }
}

/// Saves the editor's text, and returns the edit that is sent.
fn save(rig: &mut Rig) -> EditRequest {
    let key = KeyEvent::new(KeyCode::Char('s'), KeyModifiers::CONTROL);
    match rig.event(Event::Key(key)).daemon.orders.pop() {
        Some(Request::Edit(edit)) => edit,
        other => panic!("{other:?} is no edit"),
    }
}

/// Opens a review that has two findings.
fn review() -> Rig {
    let mut detail = violation();
    detail.summary = Some("Looked.".into());
    detail.findings.push(v1::Finding {
        title: "A typo".into(),
        ..Default::default()
    });
    detail.job.as_mut().unwrap().push_decisions(Decision::Edit);

    let mut rig = Rig::with_jobs(vec![detail]);
    rig.keys("\n6");
    rig
}

#[test]
fn a_conflict_names_its_files_and_offers_a_run_only_on_its_own_job() {
    let conflict = || Event::Conflicted(work(WAITING, "c"), "it conflicts: a.txt".into());
    let mut rig = Rig::new();
    rig.keys("jB\t\n").sent(rebase(false));

    rig.event(conflict()).shows("it conflicts: a.txt");
    rig.shows("Resolve the conflict of job 3?");
    rig.keys("\t\n").sent(rebase(true));

    rig.keys("g").event(conflict()).shows("it conflicts: a.txt");
    assert!(rig.state.overlay.is_none());
}

#[test]
fn the_file_or_the_hunk_at_the_cursor_is_dropped() {
    let first = format!("{}@@ -40 +41 @@\n-old forty\n+new forty\n", PATCH[0]);
    let mut detail = waiting();
    detail.files.truncate(2);
    detail.files[1].offset = first.len() as u64;
    let mut rig = Rig::with_jobs(vec![detail]);
    rig.daemon.patch = format!("{first}{}", PATCH[1]).into();
    let drop = |part| Order::Drop(work(WAITING, "c"), part);

    let first_hunk = first.find("@@").unwrap() as u64;
    rig.keys("\nX\t\n").sent(drop(Part::Hunk(first_hunk)));

    rig.keys("}}X").shows("│    41 +new forty");
    let second_hunk = PATCH[0].len() as u64;
    rig.keys("\t\n").sent(drop(Part::Hunk(second_hunk)));
    rig.keys("D\t\n").sent(drop(Part::File("a.txt".into())));

    // A binary file has no hunk, and the hunk above it is not taken instead.
    rig.keys("]X").shows("Drop this file of job 3?");
    rig.keys("\t\n").sent(drop(Part::File("b.png".into())));
}

#[test]
fn nothing_is_dropped_from_the_diff_between_attempts_or_from_a_plan_that_has_changed() {
    let mut detail = waiting();
    let files = detail.files.clone();
    detail.since_last = Some(v1::Since { files });
    let mut rig = Rig::with_jobs(vec![detail]);
    rig.daemon.patch = PATCH.concat().into();
    assert!(rig.keys("\niXD").state.overlay.is_none());

    rig.keys("iX\t");
    rig.change(WAITING, "ana", |it| {
        it.plan.as_mut().unwrap().digest.clear()
    });
    assert_eq!(rig.shows("has changed").keys("\n").daemon.orders, []);
}

#[test]
fn unfinished_work_is_shown_and_proposed() {
    let mut rig = Rig::with_jobs(vec![unfinished()]);
    rig.daemon.patch = PATCH.concat().into();
    rig.shows("Failed (1)").keys("\n3");
    rig.shows("UNFINISHED").shows("- discount;");
    rig.keys("u\t\n").sent(Order::Propose(work(1, "f")));
}

#[test]
fn a_preview_is_marked_and_read_again_only_while_it_is_in_sight() {
    let mut rig = Rig::new();
    assert_eq!(rig.keys("jj\n").wait(9).daemon.previews, 0);

    rig.keys("3").shows("PREVIEW").shows("cannot be approved");
    rig.daemon.patch = PATCH.concat().replace("discount", "rebate").into();
    rig.wait(2).shows("discount;").wait(1).shows("rebate;");
    assert_eq!(rig.keys("2").wait(9).daemon.previews, 2);

    rig.keys("3");
    rig.change(RUNNING, "daemon", |job| job.set_state(State::Killed));
    rig.event(Event::Previewed(RUNNING, Ok(Default::default())));
    rig.lacks("PREVIEW").lacks("rebate;").lacks("Preview");
}

#[test]
fn a_finding_is_dropped_or_reworded_in_the_plan_that_listed_it() {
    let mut rig = review();
    rig.keys("Dj\n")
        .shows("Drop finding 2 of job 4?")
        .keys("\t\n");
    rig.sent(Order::Drop(work(VIOLATION, "d"), Part::Finding(2)));

    let edit = save(rig.keys("Ej\n here"));
    let reworded = v1::RewordedFinding {
        number: 2,
        title: Some("A typo here".into()),
        body: None,
    };
    assert_eq!(edit.reworded_findings, [reworded]);
    assert_eq!((edit.plan, edit.title), ("d".repeat(64), None));

    let mut rig = review();
    rig.keys("D");
    rig.change(VIOLATION, "ana", |it| {
        it.plan.as_mut().unwrap().digest.clear()
    });
    rig.keys("\n").shows("The review has changed");
}

#[test]
fn a_summary_an_analysis_and_a_revisions_comment_can_be_edited() {
    assert_eq!(save(review().keys("e Twice.")).body(), "Looked. Twice.");

    let mut rig = Rig::with_jobs(vec![waiting()]);
    rig.change(WAITING, "daemon", |job| job.kind = "investigate".into());
    rig.keys("\n")
        .shows("[4 Plan]")
        .keys("e")
        .shows("The analysis");
    assert_eq!(save(rig.keys("!")).body(), "Subtracted the discount.!");

    let mut rig = Rig::with_jobs(vec![waiting()]);
    rig.change(WAITING, "daemon", |job| {
        job.kind = "revise".into();
        job.plan.as_mut().unwrap().actions[1].write = Some(Write::Comment(v1::Comment {
            number: 13,
            body: "Pushed.\n\n<!-- cordon:1 -->".into(),
        }));
    });
    let edit = save(rig.keys("\ne\t Thanks."));
    assert_eq!(edit.body(), "Pushed. Thanks.");
    assert_eq!(edit.commit_message, None);
}

#[test]
fn a_shell_is_offered_only_for_a_change_that_waits() {
    let mut rig = Rig::new();
    rig.keys("tTjtTjtT");
    assert_eq!(rig.shells, [(WAITING, false), (WAITING, true)]);
}

#[test]
fn dropping_a_file_lists_all_else_that_goes_with_its_path() {
    let mut detail = waiting();
    detail.files[1].old_path = Some("a.txt".into());
    let mut rig = Rig::with_jobs(vec![detail]);
    rig.daemon.patch = PATCH.concat().into();

    rig.keys("\nD").shows("Drop these files of job 3?");
}

#[test]
fn the_operators_own_change_is_no_surprise_however_long_its_checks_take() {
    let mut rig = Rig::new();
    rig.keys("j\nB\t\n").wait(60).shows("Working on it");

    rig.change(WAITING, "ana", |job| job.set_state(State::Inspecting));
    let checked = rig.state.current_job().unwrap().clone();
    rig.event(Event::Reworked(checked.into()));

    let new_plan = |letter: &'static str| {
        move |job: &mut v1::Job| {
            job.set_state(State::AwaitingApproval);
            job.plan.as_mut().unwrap().digest = letter.repeat(64);
        }
    };
    rig.change(WAITING, "daemon", new_plan("1"));
    rig.keys("a").shows("Approve job 3?").lacks("not the plan");
    rig.keys("\x1b").change(WAITING, "bo", new_plan("2"));
    rig.keys("a").shows("not the plan");
}
