//! Long lists, logs and diffs.

use cordon_proto::v1::{self, State};

use super::{
    Event, Signal,
    samples::{bare, job, rig, rig_with, waiting},
};
use crate::list::MAX_JOBS;

#[test]
fn every_job_can_be_reached_through_a_window() {
    let mut rig = rig_with(
        (1..=2500)
            .rev()
            .map(|id| bare(job(id, State::Done, &[])))
            .collect(),
    );
    rig.keys("2");
    for id in (1..=2500).rev() {
        assert!(rig.state.job().unwrap().id == id && rig.state.all.rows.jobs.len() <= MAX_JOBS);
        rig.keys("j");
    }
    assert_eq!(rig.keys("g").state.job().unwrap().id, 2500);
    assert_eq!(
        rig.keys("G").keys(&"k".repeat(300)).state.job().unwrap().id,
        301
    );
    assert_eq!(rig.keys("/APP#1244\n").state.all.rows.jobs.len(), 1);
    rig.keys("\x1bfjjj\n")
        .shows("No job matches")
        .change(7, "daemon", |job| job.set_state(State::Failed));
    assert_eq!(rig.state.job().unwrap().id, 7);
}

#[test]
fn a_long_log_opens_at_its_end_and_all_of_it_can_be_read_and_searched() {
    let mut rig = rig();
    rig.log = (0..200_000)
        .map(|line| format!("line {line}.\n"))
        .collect::<String>()
        .into();
    rig.keys("jj\n").shows("line 199999.").shows("following");
    assert!(rig.bytes_read < 20_000);
    rig.keys("/LINE 77.\n")
        .shows("line 76.\nline 77.")
        .keys("n")
        .shows("No more matches");
    rig.keys("/line 150000.\n").shows("line 150000.");
    let top = |screen: String| {
        screen.lines().nth(3).unwrap()[5..]
            .trim_end_matches('.')
            .parse::<i64>()
            .unwrap()
    };
    let mut last = top(rig.screen());
    for _ in 0..800 {
        let now = top(rig.keys("b").screen());
        assert!((1..20).contains(&(last - now)), "from {last} to {now}");
        last = now;
    }
    rig.keys("g")
        .shows("line 0.\n")
        .keys("G")
        .shows("line 199999.")
        .keys("[")
        .shows("the first run")
        .shows("run 1/2");
}

#[test]
fn a_log_resumes_at_the_byte_where_it_broke_off() {
    let mut rig = rig();
    rig.keys("jj");
    let mut ticket_of = |event| {
        let asked =
            super::update(&mut rig.state, event)
                .into_iter()
                .find_map(|effect| match effect {
                    super::Effect::Ask(super::Request::Read { ticket, from, .. }) => {
                        Some((ticket, from))
                    }
                    _ => None,
                });
        asked.unwrap_or_default()
    };
    let chunk = |offset, text: &[u8]| {
        Some(v1::Chunk {
            offset,
            data: text.into(),
            total: offset + text.len() as u64,
        })
    };
    ticket_of(Event::Key(crossterm::event::KeyCode::Enter.into()));
    let (first, _) = ticket_of(Event::Detail(bare(job(2, State::Running, &[])).into()));
    ticket_of(Event::Read(first, chunk(0, b"one\nhalf \xc3")));
    ticket_of(Event::Lost("gone".into()));
    let (second, from) = ticket_of(Event::Connected(Vec::new()));
    ticket_of(Event::Read(first, chunk(10, b"late")));
    ticket_of(Event::Read(second, chunk(10, b"\xa9 line\n")));
    assert_eq!(from, Some(10));
    rig.shows("\none\nhalf é line\n\n");
}

#[test]
fn a_log_wraps_or_moves_sideways() {
    let mut rig = rig();
    rig.log = format!("{}END\n", "x".repeat(90)).into();
    assert!(
        !rig.keys("jj\n")
            .shows("END")
            .keys("w")
            .shows("no wrap")
            .screen()
            .contains("END")
    );
    rig.keys(">").shows("xEND");
}

#[test]
fn no_part_of_a_huge_diff_is_hidden() {
    let mut detail = waiting();
    let lines: String = (0..150_000)
        .map(|line| format!("+line {line}.\n"))
        .collect();
    let first = format!(
        "diff --git a/a b/a\n@@ -0,0 +1,150000 @@\n{lines}+{}END\n",
        "é".repeat(3000)
    );
    detail.files.truncate(2);
    detail.files[1].offset = first.len() as u64;
    let mut rig = rig_with(vec![detail]);
    rig.patch = format!("{first}diff --git a/b.png b/b.png\n").into();
    rig.keys("\n").shows("    1 +line 0.");
    assert!(rig.bytes_read < rig.patch.len() / 2);
    rig.keys("]]")
        .shows("added binary b.png")
        .keys("kk")
        .shows("éEND");
    rig.keys("/line 99999.\n")
        .keys("N")
        .shows("100000 +line 99999.")
        .keys("g")
        .shows("2 files");
    rig.keys("}")
        .shows("file 1/2")
        .keys("G")
        .shows("b.png")
        .shows("100%");
}

#[test]
fn a_large_binary_file_hides_no_later_one_and_no_hunk_is_skipped() {
    let mut detail = waiting();
    let parts = [
        format!(
            "diff --git a/a b/a\n@@ -0,0 +1,90000 @@\n{}@@ -9 +90009 @@\n+second hunk\n",
            "+a\n".repeat(90_000)
        ),
        format!(
            "diff --git a/b b/b\nGIT binary patch\n{}",
            "base85\n".repeat(1_500_000)
        ),
        "diff --git a/c b/c\n@@ -0,0 +1 @@\n+last\n".into(),
    ];
    (detail.files[1].offset, detail.files[2].offset) = (
        parts[0].len() as u64,
        (parts[0].len() + parts[1].len()) as u64,
    );
    let mut rig = rig_with(vec![detail]);
    rig.patch = parts.concat().into();
    rig.keys("\n}}").shows("+second hunk").shows("+last");
    assert!(rig.bytes_read < parts[1].len() / 2);
}

#[test]
fn copying_goes_to_the_terminal() {
    assert_eq!(
        rig().keys("j\ny\n").signals.last(),
        Some(&Signal::Copy("c".repeat(64)))
    );
}

#[test]
fn the_audit_log_can_be_read_from_end_to_end_and_back() {
    let mut rig = rig();
    assert_eq!(
        rig.keys("4")
            .keys(&"j".repeat(3010))
            .state
            .audit
            .selected()
            .unwrap()
            .cursor,
        1
    );
    assert_eq!(
        rig.keys(&"k".repeat(2990))
            .state
            .audit
            .selected()
            .unwrap()
            .cursor,
        2991
    );
}
