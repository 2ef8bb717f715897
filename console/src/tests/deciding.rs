//! Dialogs, and what they send.

use cordon_proto::v1::{EditRequest, State};
use crossterm::event::{Event as Input, KeyCode};

use super::{
    Event, Request, Signal,
    samples::{RUNNING, WAITING, rig, status},
};
use crate::{input, request::Order};

#[test]
fn a_dialog_starts_on_cancel_and_swallows_keys() {
    let mut rig = rig();
    rig.keys("ja").shows("Approve job 3?").keys("qy\n");
    assert!(rig.orders.is_empty() && rig.state.overlay.is_none());
    rig.keys("a\t\n");
    assert_eq!(
        rig.orders,
        [Request::Order(
            Order::Approve {
                job: WAITING,
                plan: "c".repeat(64)
            },
            None
        )]
    );
}

#[test]
fn pasted_text_never_acts_as_keys_with_or_without_brackets() {
    let keys = || {
        [KeyCode::Char('d'), KeyCode::Tab, KeyCode::Enter]
            .map(|key| Input::Key(key.into()))
            .to_vec()
    };
    let mut rig = rig();
    for inputs in [
        keys(),
        vec![Input::Paste("d\t\n".into())],
        vec![Input::Paste("a".into()), keys()[0].clone()],
    ] {
        input::events(inputs)
            .into_iter()
            .for_each(|event| _ = rig.event(event));
        assert!(rig.orders.is_empty() && rig.state.overlay.is_none());
    }
    rig.keys("r")
        .event(Event::Paste("one\ttwo\n\x1b".into()))
        .keys("\t\n");
    assert_eq!(
        rig.orders,
        [Request::Order(
            Order::Retry(vec![4], false),
            Some("one two".into())
        )]
    );
    assert_eq!(
        input::events(vec![Input::Key(KeyCode::Char('j').into()); 5]).len(),
        5
    );
}

#[test]
fn a_plan_that_changes_under_a_dialog_is_not_approved_and_the_next_dialog_says_so() {
    let mut rig = rig();
    rig.keys("ja\t").change(WAITING, "ana (uid 1000)", |job| {
        job.plan.as_mut().unwrap().digest = "e".repeat(64)
    });
    rig.shows("has changed (edited by ana (uid 1000))")
        .keys("\t\n");
    assert_eq!(rig.orders, []);
    rig.keys("a")
        .shows("not the plan that the job had")
        .shows("Plan eeeeeeeeeeee");
}

#[test]
fn an_approval_is_offered_only_after_all_of_it_was_on_the_screen() {
    let mut rig = rig();
    assert_eq!(
        rig.event(Event::Resized(60, 10))
            .keys("ja")
            .shows("More below")
            .keys("\t\n")
            .orders,
        []
    );
    assert_eq!(
        rig.keys("aG").shows("Close #13").keys("\t\n").orders.len(),
        1
    );
}

#[test]
fn an_override_needs_a_reason() {
    let mut rig = rig();
    assert_eq!(rig.keys("a \t\n").orders, []);
    assert_eq!(
        rig.keys("ok\n").orders,
        [Request::Order(
            Order::Approve {
                job: 4,
                plan: "d".repeat(64)
            },
            Some("ok".into())
        )]
    );
}

#[test]
fn marked_jobs_are_decided_together_as_far_as_they_allow_it() {
    let mut rig = rig();
    rig.keys("   d")
        .shows("Discard 2 jobs?")
        .shows("Job 2 is running, and is left")
        .keys("\t\n");
    assert_eq!(
        rig.orders,
        [Request::Order(Order::Discard(vec![4, WAITING]), None)]
    );
    assert!(rig.state.marked.is_empty());
}

#[test]
fn allowing_and_pausing_ask_first() {
    let orders = [
        Order::Allow {
            job: RUNNING,
            destination: "evil.test:443".into(),
        },
        Order::Pause {
            repo: None,
            paused: true,
        },
        Order::Pause {
            repo: Some("acme/app".into()),
            paused: true,
        },
    ];
    assert_eq!(
        rig().keys("jjA\nA\t\np\np\t\n3P\t\n").orders,
        orders.map(|order| Request::Order(order, None))
    );
}

#[test]
fn an_edit_sends_what_changed_and_outlives_a_refusal() {
    let mut rig = rig();
    rig.keys("j\ne\t\n now\t\t\n")
        .event(Event::Notice(Err("too long".into())))
        .shows("too long")
        .shows("Apply discounts now");
    let edit = EditRequest {
        job: WAITING,
        plan: "c".repeat(64),
        title: Some("Apply discounts now".into()),
        ..Default::default()
    };
    assert_eq!(rig.orders, [Request::Edit(edit)]);
    assert!(
        rig.keys("\x1b")
            .shows("Esc again")
            .keys("\x1b")
            .state
            .overlay
            .is_none()
    );
}

#[test]
fn a_viewer_or_a_lost_daemon_is_offered_no_decision() {
    for event in [
        Event::Status(cordon_proto::v1::DaemonStatus {
            read_only: true,
            ..status()
        }),
        Event::Lost("gone".into()),
    ] {
        let mut rig = rig();
        assert!(rig.event(event).keys("adrpR").state.overlay.is_none() && rig.orders.is_empty());
    }
}

#[test]
fn the_bell_rings_once_when_a_job_comes_to_need_a_person_and_the_selection_stays() {
    let mut rig = rig();
    rig.keys("j")
        .change(RUNNING, "daemon", |job| {
            job.set_state(State::AwaitingApproval)
        })
        .change(RUNNING, "daemon", |_| {});
    assert_eq!(
        rig.signals,
        [
            Signal::Title("Cordon".into()),
            Signal::Title("(2) Cordon".into()),
            Signal::Bell
        ]
    );
    assert_eq!(
        (rig.state.inbox.rows.row, rig.state.job().unwrap().id),
        (2, WAITING)
    );
}

#[test]
fn stop_all_needs_its_word_typed() {
    let mut rig = rig();
    assert_eq!(rig.keys("!\t\nsto\n").orders, []);
    assert_eq!(
        rig.keys("p\n").orders,
        [Request::Order(Order::StopAll, Some("stop".into()))]
    );
}
