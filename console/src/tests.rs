use cordon_proto::v1::{self, Decision, action::Write};
use crossterm::event::KeyCode;
use jiff::Timestamp;
use ratatui::{Terminal, backend::TestBackend};

use super::*;
use crate::link::Request;

const PATCH: &str = "diff --git a/a.txt b/a.txt\nindex 1..2 100644\n--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n same\n\
                     --- old\n+++ new \x1b[2J\u{202e}\r\ndiff --git a/b.png b/b.png\nnew file mode 100644\nGIT binary patch\nliteral 1\nIcmZ\n";

fn job(id: u64, state: v1::State, decisions: &[Decision]) -> v1::Job {
    v1::Job {
        id,
        repo: "acme/app".into(),
        kind: "fix".into(),
        number: Some(id + 10),
        title: "The total ignores \x1b[31mdiscounts when the basket has 漢字 in it".into(),
        sha: "a".repeat(40),
        branch: "main".into(),
        state: state.into(),
        run: 1,
        requested_by: "maintainer".into(),
        decisions: decisions.iter().map(|&decision| decision.into()).collect(),
        ..Default::default()
    }
}

fn waiting(digit: &str) -> v1::JobDetail {
    let writes = [
        Write::Push(v1::Push {
            branch: "cordon/issue-13-bbbbbbbbbb".into(),
            commit: "b".repeat(40),
            message: "Apply discounts".into(),
        }),
        Write::OpenPullRequest(v1::OpenPullRequest {
            base: "main".into(),
            title: "Apply discounts".into(),
            body: "For #13.".into(),
            ..Default::default()
        }),
        Write::CloseIssue(v1::CloseIssue { number: 13 }),
    ];
    let plan = v1::Plan {
        digest: digit.repeat(64),
        actions: writes.map(|write| v1::Action { write: Some(write) }).into(),
    };
    let file = |path: &str, lines| v1::ChangedFile {
        path: path.into(),
        change: "modified".into(),
        added: lines,
        removed: lines,
        old_path: None,
    };
    v1::JobDetail {
        job: Some(v1::Job {
            plan: Some(plan),
            ..job(3, v1::State::AwaitingApproval, &[Decision::Approve, Decision::Retry, Decision::Discard])
        }),
        body: "Add a coupon.\r\nThe total stays.".into(),
        summary: Some("Subtracted the discount.".into()),
        files: vec![file("a.txt", Some(1)), file("b.png", None)],
        cautions: vec!["The push starts the repository's CI on the worker's code.".into()],
        timeline: vec![v1::Entry { event: "created".into(), actor: "daemon".into(), ..Default::default() }],
        ..Default::default()
    }
}

fn listed() -> State {
    let mut state = State::new((80, 24));
    let failed = v1::Job {
        detail: Some("the worker exited with status 1".into()),
        ..job(1, v1::State::Failed, &[Decision::Retry])
    };
    let jobs = vec![waiting("c").job.unwrap(), job(2, v1::State::Running, &[Decision::Kill]), failed];
    let status = v1::DaemonStatus { workers: 2, running: 1, need_person: 1, ..Default::default() };
    update(&mut state, Event::Listed(jobs));
    update(&mut state, Event::Status(status, Timestamp::from_second(200).unwrap()));
    state
}

fn opened() -> State {
    let mut state = listed();
    keys(&mut state, "\n");
    update(&mut state, Event::Detail(waiting("c").into()));
    update(&mut state, Event::Diff { plan: "c".repeat(64), patch: PATCH.into(), whole: true });
    log(&mut state, 0, "reading\n\x1b]0;title\x07done\n");
    state
}

fn reviewed() -> State {
    let finding = v1::Finding {
        severity: "blocking".into(),
        title: "The discount is applied twice".into(),
        body: "`total` has it already.".into(),
        path: Some("src/till.rs".into()),
        line: Some(10),
        code: ["let total = sum();", "total - discount", "}"].map(Into::into).into(),
        code_starts_at: 9,
    };
    let file = v1::Mutation {
        path: "a.txt".into(),
        how: "content".into(),
        expected: Some("e".repeat(64)),
        found: Some("f".repeat(64)),
    };
    let job = v1::Job {
        kind: "review".into(),
        verdict: Some("fail".into()),
        reason: Some("mutation_violation".into()),
        ..job(3, v1::State::NeedsAttention, &[Decision::Retry])
    };
    let mutations = Some(v1::Mutations { files: vec![file], count: 1, diff: PATCH.into() });
    let mut state = listed();
    keys(&mut state, "\n");
    update(
        &mut state,
        Event::Detail(
            v1::JobDetail { job: Some(job), findings: vec![finding], mutations, ..Default::default() }.into(),
        ),
    );
    state
}

fn log(state: &mut State, offset: u64, text: &str) {
    update(state, Event::Log { job: 3, run: 1, chunk: v1::Chunk { offset, data: text.into() } });
}

fn keys(state: &mut State, keys: &str) -> Vec<Effect> {
    let code = |key| match key {
        '\n' => KeyCode::Enter,
        '\t' => KeyCode::Tab,
        _ => KeyCode::Char(key),
    };
    keys.chars().flat_map(|key| update(state, Event::Key(code(key).into()))).collect()
}

fn screen(state: &mut State, columns: u16, rows: u16) -> String {
    update(state, Event::Resized(columns, rows));
    let mut terminal = Terminal::new(TestBackend::new(columns, rows)).unwrap();
    terminal.draw(|frame| view::draw(frame, state)).unwrap();
    let cells = terminal.backend().buffer().content.chunks(columns.max(1).into());
    cells
        .map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned() + "\n")
        .collect()
}

#[test]
fn each_screen_at_each_width() {
    let after = |mut state: State, pressed| {
        keys(&mut state, pressed);
        state
    };
    let mut lost = listed();
    update(&mut lost, Event::Lost("the daemon has stopped".into()));
    let screens = [
        ("empty", State::new((80, 24))),
        ("list", after(listed(), "G")),
        ("disconnected", lost),
        ("help", after(listed(), "?")),
        ("summary", after(opened(), "1")),
        ("log", after(opened(), "2")),
        ("diff", opened()),
        ("plan", after(opened(), "4")),
        ("review", after(reviewed(), "5")),
        ("mutations", after(reviewed(), "1")),
        ("approve", after(opened(), "a")),
        ("retry", after(opened(), "rmind the tax\t")),
    ];
    for (name, mut state) in screens {
        insta::assert_snapshot!(
            name,
            [60, 80, 120].map(|columns| screen(&mut state, columns, 22)).join("\n")
        );
        // Too small to be of use, but no reason to crash.
        screen(&mut state, 1, 1);
        screen(&mut state, 12, 6);
    }
}

#[test]
fn a_dialog_starts_on_cancel_and_swallows_keys_and_pastes() {
    let mut state = opened();
    keys(&mut state, "a");
    update(&mut state, Event::Paste("\t\n".into()));
    assert_eq!(keys(&mut state, "qy\n"), []);
    assert!(state.dialog.is_none());
}

#[test]
fn an_approval_names_the_plan_that_was_on_the_screen() {
    let mut state = opened();
    keys(&mut state, "a");
    update(&mut state, Event::Detail(waiting("d").into()));
    let approval = Request::Decide { decision: Decision::Approve, job: 3, plan: "c".repeat(64), text: None };
    assert_eq!(keys(&mut state, "\t\n"), [Effect::Ask(approval)]);
}

#[test]
fn an_override_needs_a_reason() {
    let (mut state, mut detail) = (opened(), waiting("c"));
    detail.job.as_mut().unwrap().reason = Some("publish_refused".into());
    update(&mut state, Event::Detail(detail.into()));
    assert_eq!(keys(&mut state, "a \t\n"), []);
    let approval = Request::Decide {
        decision: Decision::Approve,
        job: 3,
        plan: "c".repeat(64),
        text: Some("ok".into()),
    };
    assert_eq!(keys(&mut state, "ok\n"), [Effect::Ask(approval)]);
}

#[test]
fn the_selection_stays_on_its_job() {
    let mut state = listed();
    keys(&mut state, "j");
    update(&mut state, Event::Changed(job(4, v1::State::Queued, &[]).into()));
    assert_eq!((state.selected_row(), state.job().unwrap().id), (Some(2), 2));
}

#[test]
fn a_log_resumes_where_it_broke_off() {
    let mut state = opened();
    log(&mut state, 23, "half a");
    update(&mut state, Event::Lost("gone".into()));
    let effects = update(&mut state, Event::Listed(Vec::new()));
    assert!(effects.contains(&Effect::Ask(Request::Log { job: 3, run: 1, offset: Some(29) })));
    log(&mut state, 23, "half a");
    log(&mut state, 29, " line\n");
    keys(&mut state, "2");
    assert!(screen(&mut state, 80, 24).contains("done\nhalf a line\n"));
}
