//! Tests of reading long lists, logs and diffs.

use cordon_proto::v1::{self, State};
use crossterm::event::KeyCode;

use super::{
    rig::Rig,
    samples::{detail_of, job, waiting},
};
use crate::{
    effect::{Effect, Signal},
    event::Event,
    request::Request,
    state::MAX_JOBS,
    update::update,
};

#[test]
fn every_job_can_be_reached_through_a_window() {
    let done = |id| detail_of(job(id, State::Done, &[]));
    let mut rig = Rig::with_jobs((1..=2500).rev().map(done).collect());

    rig.keys("2");
    for id in (1..=2500).rev() {
        assert_eq!(rig.current_job(), id);
        assert!(rig.state.all_jobs.list.jobs.len() <= MAX_JOBS);
        rig.keys("j");
    }
    assert_eq!(rig.keys("g").current_job(), 2500);
    assert_eq!(rig.keys("G").keys(&"k".repeat(300)).current_job(), 301);

    rig.keys("/APP#1244\n");
    assert_eq!(rig.state.all_jobs.list.jobs.len(), 1);

    // Clear the search, and choose the filter for failed jobs.
    rig.keys("\x1bfjjj\n").shows("No job matches");
    rig.change(7, "daemon", |job| job.set_state(State::Failed));
    assert_eq!(rig.current_job(), 7);
}

#[test]
fn a_long_log_opens_at_its_end_and_all_of_it_can_be_read_and_searched() {
    let mut rig = Rig::new();
    let log: String = (0..200_000).map(|line| format!("line {line}.\n")).collect();
    rig.daemon.log = log.into();

    rig.keys("jj\n").shows("line 199999.").shows("following");
    assert!(rig.daemon.bytes_read < 20_000);

    rig.keys("/LINE 77.\n").shows("line 76.\nline 77.");
    rig.keys("n").shows("No more matches");
    rig.keys("/line 150000.\n").shows("line 150000.");

    // Paging up skips no line, even where an earlier part has to be read.
    let mut before = top_line_number(&rig);
    for _ in 0..800 {
        let now = top_line_number(rig.keys("b"));
        assert!((1..20).contains(&(before - now)), "from {before} to {now}");
        before = now;
    }

    rig.keys("g").shows("line 0.\n");
    rig.keys("G").shows("line 199999.");
    rig.keys("[").shows("the first run").shows("run 1/2");
}

/// Reads the 7 from a log whose top row is `line 7.`.
fn top_line_number(rig: &Rig) -> i64 {
    let screen = rig.screen();
    let top_row = screen.lines().nth(3).unwrap();
    let number = top_row["line ".len()..].trim_end_matches('.');
    number.parse().unwrap()
}

#[test]
fn a_log_resumes_at_the_byte_where_it_broke_off() {
    let mut rig = Rig::new();
    rig.keys("jj");

    // The test answers in place of the fake daemon. This returns the ticket and offset of a read.
    let mut send = |event| {
        let effects = update(&mut rig.state, event);
        effects.into_iter().find_map(|effect| match effect {
            Effect::Request(Request::Read { ticket, from, .. }) => Some((ticket, from)),
            _ => None,
        })
    };
    let chunk = |offset, text: &[u8]| {
        Some(v1::Chunk {
            offset,
            data: text.into(),
            total: offset + text.len() as u64,
        })
    };

    send(Event::Key(KeyCode::Enter.into()));
    let detail = detail_of(job(2, State::Running, &[]));
    let (first, _) = send(Event::Detail(detail.into())).unwrap();
    send(Event::Read(first, chunk(0, b"one\nhalf \xc3")));

    send(Event::Disconnected("gone".into()));
    let (second, from) = send(Event::Connected(Vec::new())).unwrap();
    assert_eq!(from, Some(10));

    send(Event::Read(first, chunk(10, b"late")));
    send(Event::Read(second, chunk(10, b"\xa9 line\n")));
    rig.shows("\none\nhalf é line\n\n");
}

#[test]
fn a_log_wraps_or_moves_sideways() {
    let mut rig = Rig::new();
    rig.daemon.log = format!("{}END\n", "x".repeat(90)).into();
    rig.keys("jj\n").shows("END");

    rig.keys("w").shows("no wrap");
    assert!(!rig.screen().contains("END"));

    rig.keys(">").shows("xEND");
}

#[test]
fn no_part_of_a_huge_diff_is_hidden() {
    let lines: String = (0..150_000)
        .map(|line| format!("+line {line}.\n"))
        .collect();
    let long_line = format!("+{}END\n", "é".repeat(3000));
    let first_file = format!("diff --git a/a b/a\n@@ -0,0 +1,150000 @@\n{lines}{long_line}");

    let mut detail = waiting();
    detail.files.truncate(2);
    detail.files[1].offset = first_file.len() as u64;
    let mut rig = Rig::with_jobs(vec![detail]);
    rig.daemon.patch = format!("{first_file}diff --git a/b.png b/b.png\n").into();

    rig.keys("\n").shows("    1 +line 0.");
    assert!(rig.daemon.bytes_read < rig.daemon.patch.len() / 2);

    rig.keys("]]").shows("added binary b.png");
    rig.keys("kk").shows("éEND");
    rig.keys("/line 99999.\nN").shows("100000 +line 99999.");
    rig.keys("g").shows("2 files");
    rig.keys("}").shows("file 1/2");
    rig.keys("G").shows("b.png").shows("100%");
}

#[test]
fn a_large_binary_file_hides_no_later_one_and_no_hunk_is_skipped() {
    let text = format!(
        "diff --git a/a b/a\n@@ -0,0 +1,90000 @@\n{}@@ -9 +90009 @@\n+second hunk\n",
        "+a\n".repeat(90_000)
    );
    let binary = format!(
        "diff --git a/b b/b\nGIT binary patch\n{}",
        "base85\n".repeat(1_500_000)
    );
    let last = "diff --git a/c b/c\n@@ -0,0 +1 @@\n+last\n";

    let mut detail = waiting();
    detail.files[1].offset = text.len() as u64;
    detail.files[2].offset = (text.len() + binary.len()) as u64;
    let mut rig = Rig::with_jobs(vec![detail]);
    rig.daemon.patch = format!("{text}{binary}{last}").into();

    rig.keys("\n}}").shows("+second hunk").shows("+last");
    assert!(rig.daemon.bytes_read < binary.len() / 2);
}

#[test]
fn copying_goes_to_the_terminal() {
    let mut rig = Rig::new();
    rig.keys("j\ny\n");
    assert_eq!(rig.signals.last(), Some(&Signal::Copy("c".repeat(64))));
}

#[test]
fn the_audit_log_can_be_read_from_end_to_end_and_back() {
    let selected = |rig: &Rig| rig.state.audit_log.selected().unwrap().cursor;
    let mut rig = Rig::new();

    rig.keys("4").keys(&"j".repeat(3010));
    assert_eq!(selected(&rig), 1);

    rig.keys(&"k".repeat(2990));
    assert_eq!(selected(&rig), 2991);
}
