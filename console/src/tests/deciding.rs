//! Tests of the dialogs, and of the orders that they send.

use cordon_proto::v1::{DaemonStatus, EditRequest, State};
use crossterm::event::{Event as Input, KeyCode};

use super::{
    rig::Rig,
    samples::{RUNNING, VIOLATION, WAITING, status},
};
use crate::{
    effect::Signal,
    event::{Event, Notice},
    input,
    request::{Order, Request},
};

#[track_caller]
fn assert_nothing_is_open_or_sent(rig: &Rig) {
    assert!(rig.state.overlay.is_none());
    assert_eq!(rig.daemon.orders, []);
}

#[track_caller]
fn assert_only_order(rig: &Rig, order: Order, text: Option<&str>) {
    let request = Request::Order(order, text.map(String::from));
    assert_eq!(rig.daemon.orders, [request]);
}

#[test]
fn a_dialog_starts_on_cancel_and_swallows_keys() {
    let mut rig = Rig::new();
    rig.keys("ja").shows("Approve job 3?").keys("qy\n");
    assert_nothing_is_open_or_sent(&rig);

    rig.keys("a\t\n");
    let approval = Order::Approve {
        job: WAITING,
        plan: "c".repeat(64),
    };
    assert_only_order(&rig, approval, None);
}

#[test]
fn pasted_text_never_acts_as_keys_with_or_without_brackets() {
    let key = |code: KeyCode| Input::Key(code.into());
    let discard = key(KeyCode::Char('d'));
    let mut rig = Rig::new();

    for batch in [
        vec![discard.clone(), key(KeyCode::Tab), key(KeyCode::Enter)],
        vec![Input::Paste("d\t\n".into())],
        vec![Input::Paste("a".into()), discard],
    ] {
        for event in input::to_events(batch) {
            rig.event(event);
        }
        assert_nothing_is_open_or_sent(&rig);
    }

    // A field takes the text, without its controls.
    rig.keys("r");
    rig.event(Event::Paste("one\ttwo\n\x1b".into()));
    rig.keys("\t\n");
    let retry = Order::Retry {
        jobs: vec![VIOLATION],
        continue_work: false,
    };
    assert_only_order(&rig, retry, Some("one two"));

    // A key that is held down is no paste.
    assert_eq!(input::to_events(vec![key(KeyCode::Char('j')); 5]).len(), 5);
}

#[test]
fn a_plan_that_changes_under_a_dialog_is_not_approved_and_the_next_dialog_says_so() {
    let mut rig = Rig::new();
    rig.keys("ja\t");
    rig.change(WAITING, "ana (uid 1000)", |job| {
        job.plan.as_mut().unwrap().digest = "e".repeat(64);
    });

    rig.shows("has changed (edited by ana (uid 1000))");
    rig.keys("\t\n");
    assert_eq!(rig.daemon.orders, []);

    rig.keys("a")
        .shows("not the plan that the job had")
        .shows("Plan eeeeeeeeeeee");
}

#[test]
fn an_approval_is_offered_only_after_all_of_it_was_on_the_screen() {
    let mut rig = Rig::new();
    rig.event(Event::Resized(60, 10));

    rig.keys("ja").shows("More below").keys("\t\n");
    assert_eq!(rig.daemon.orders, []);

    rig.keys("aG").shows("Close #13").keys("\t\n");
    assert_eq!(rig.daemon.orders.len(), 1);
}

#[test]
fn enter_after_a_note_retries_with_it_and_enter_alone_cancels() {
    let mut rig = Rig::new();
    rig.keys("r\n");
    assert_nothing_is_open_or_sent(&rig);

    rig.keys("rmind the tax").shows("retry with this note");
    rig.keys("\n");
    let retry = Order::Retry {
        jobs: vec![VIOLATION],
        continue_work: false,
    };
    assert_only_order(&rig, retry, Some("mind the tax"));
}

#[test]
fn enter_after_a_reason_keeps_it_and_only_goes_to_the_button() {
    let mut rig = Rig::new();
    rig.keys("aa typo\n").shows("[> Approve <]").shows("a typo");
    assert_eq!(rig.daemon.orders, []);
}

#[test]
fn a_notice_goes_by_itself_and_an_error_stays_longer() {
    let mut rig = Rig::new();
    rig.event(Event::Notice(Notice::Info("Polled.".into())));
    rig.wait(4).shows("Polled.").wait(2).lacks("Polled.");

    rig.event(Event::Notice(Notice::Error("Refused".into())));
    rig.wait(14).shows("Refused").wait(2).lacks("Refused");
}

#[test]
fn an_override_needs_a_reason() {
    let mut rig = Rig::new();
    rig.keys("a \t\n");
    assert_eq!(rig.daemon.orders, []);

    rig.keys("ok\n");
    let approval = Order::Approve {
        job: VIOLATION,
        plan: "d".repeat(64),
    };
    assert_only_order(&rig, approval, Some("ok"));
}

#[test]
fn marked_jobs_are_decided_together_as_far_as_they_allow_it() {
    let mut rig = Rig::new();
    rig.keys("   d")
        .shows("Discard 2 jobs?")
        .shows("Job 2 is running, and is left");

    rig.keys("\t\n");
    assert_only_order(&rig, Order::Discard(vec![VIOLATION, WAITING]), None);
    assert!(rig.state.marked.is_empty());
}

#[test]
fn allowing_and_pausing_ask_first() {
    let mut rig = Rig::new();
    // The first two dialogs are each cancelled once before they are confirmed.
    rig.keys("jjA\n").keys("A\t\n");
    rig.keys("p\n").keys("p\t\n");
    rig.keys("3P\t\n");

    let orders = [
        Order::Allow {
            job: RUNNING,
            destination: "evil.test:443".into(),
        },
        Order::SetPaused {
            repo: None,
            paused: true,
        },
        Order::SetPaused {
            repo: Some("acme/app".into()),
            paused: true,
        },
    ];
    let requests = orders.map(|order| Request::Order(order, None));
    assert_eq!(rig.daemon.orders, requests);
}

#[test]
fn an_edit_sends_what_changed_and_outlives_a_refusal() {
    let mut rig = Rig::new();
    rig.keys("j\ne\t\n now\t\t\n");
    let edit = EditRequest {
        job: WAITING,
        plan: "c".repeat(64),
        title: Some("Apply discounts now".into()),
        ..Default::default()
    };
    assert_eq!(rig.daemon.orders, [Request::Edit(edit)]);

    rig.event(Event::Notice(Notice::Error("too long".into())));
    rig.shows("too long").shows("Apply discounts now");

    rig.keys("\x1b").shows("Esc again").keys("\x1b");
    assert!(rig.state.overlay.is_none());
}

#[test]
fn a_viewer_or_a_lost_daemon_is_offered_no_decision() {
    let viewer = DaemonStatus {
        read_only: true,
        ..status()
    };
    for event in [Event::Status(viewer), Event::Disconnected("gone".into())] {
        let mut rig = Rig::new();
        rig.event(event).keys("adrpR");
        assert_nothing_is_open_or_sent(&rig);
    }
}

#[test]
fn the_bell_rings_once_when_a_job_comes_to_need_a_person_and_the_selection_stays() {
    let mut rig = Rig::new();
    rig.keys("j");
    rig.change(RUNNING, "daemon", |job| {
        job.set_state(State::AwaitingApproval);
    });
    rig.change(RUNNING, "daemon", |_| {});

    assert_eq!(
        rig.signals,
        [
            Signal::Title("Cordon".into()),
            Signal::Title("(2) Cordon".into()),
            Signal::Bell
        ]
    );
    assert_eq!(rig.state.inbox.list.row, 2);
    assert_eq!(rig.current_job(), WAITING);
}

#[test]
fn stop_all_needs_its_word_typed() {
    let mut rig = Rig::new();
    rig.keys("!\t\nsto\n");
    assert_eq!(rig.daemon.orders, []);

    rig.keys("p\n");
    assert_only_order(&rig, Order::StopAll, Some("stop"));
}
