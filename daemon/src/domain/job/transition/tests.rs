use std::{collections::BTreeMap, time::Duration};

use proptest::{prelude::*, sample::Index, test_runner::TestRunner};

use super::*;
use crate::domain::{
    ids::Digest,
    job::{
        base::Base, event::PlanDestination, progress::Approval, recheck::MovedChange,
        request::RequestComment,
    },
    review::finding::Verdict,
};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn after(events: impl IntoIterator<Item = Event>) -> Result<Progress, Refusal> {
    let base = Base {
        branch: "main".into(),
        commit: "a".repeat(40).try_into().unwrap(),
    };
    let apply = |job, event| transition(&job, &event, NOW);
    events.into_iter().try_fold(Progress::queued(base), apply)
}

fn running() -> Vec<Event> {
    vec![
        Event::Scheduled,
        Event::Started {
            controls: BTreeMap::new(),
            merge_base: None,
            attachments_left_out: Vec::new(),
        },
    ]
}

fn then(mut events: Vec<Event>, event: Event) -> Vec<Event> {
    events.push(event);
    events
}

fn exited(failure: Option<&str>) -> Event {
    Event::Exited {
        failure: failure.map(Into::into),
        outage: None,
    }
}

fn planned(destination: PlanDestination) -> Event {
    Event::Planned {
        plan: Digest::of("plan"),
        summary: "".into(),
        verdict: Some(Verdict::Pass),
        destination,
        clean: None,
    }
}

fn at_the_gate() -> Vec<Event> {
    then(
        then(running(), exited(None)),
        planned(PlanDestination::Gate),
    )
}

fn approval(plan: &str, reason: Option<&str>) -> Event {
    Event::Approved {
        plan: Digest::of(plan),
        override_reason: reason.map(Into::into),
    }
}

fn worker_failed() -> Event {
    Event::WorkerFailed {
        cause: "exit 1".into(),
        summary: None,
        attempts: 3,
        backoff: Duration::from_secs(10),
    }
}

fn outage() -> Event {
    Event::InfrastructureFailed {
        cause: "engine".into(),
        not_before: None,
    }
}

fn delayed() -> Event {
    Event::Delayed {
        cause: "disk".into(),
        not_before: None,
    }
}

fn refused() -> Event {
    Event::flag(Reason::PublishRefused, "")
}

fn retried() -> Event {
    Event::Retried {
        note: None,
        continues: false,
    }
}

fn repeated(times: usize, events: Vec<Event>) -> Progress {
    after(std::iter::repeat_n(events, times).flatten()).unwrap()
}

#[test]
fn worker_failures_back_off_and_use_up_the_attempts() {
    let failures = |times| repeated(times, then(running(), worker_failed()));
    assert_eq!(failures(1).wait.unwrap().until.as_second(), 10);
    assert_eq!(failures(2).wait.unwrap().until.as_second(), 20);
    assert_eq!(failures(3).state, State::Failed);
}

#[test]
fn an_outage_before_the_start_costs_nothing_however_long_it_lasts() {
    let job = repeated(100, vec![Event::Scheduled, outage()]);
    assert_eq!(job.state, State::Queued);
    assert_eq!(job.counts.attempts_spent, 0);
    assert_eq!(job.counts.runs_lost, 0);
    assert_eq!(job.wait.unwrap().until.as_second(), 300);
}

#[test]
fn the_third_lost_run_needs_attention() {
    assert_eq!(repeated(2, then(running(), outage())).state, State::Queued);

    let job = repeated(3, then(running(), outage()));
    assert_eq!(job.reason, Some(Reason::RunsLost));
    assert_eq!(job.counts.attempts_spent, 0);
}

#[test]
fn a_job_keeps_its_five_latest_answers() {
    let answered_by = |authors: &[&str]| {
        let answers = authors
            .iter()
            .map(|it| RequestComment::new(it, "Yes".into()));
        let answered = Event::Answered {
            by: Vec::new(),
            strangers: Vec::new(),
            note: None,
            answers: answers.collect(),
        };
        then(then(running(), Event::flag(Reason::Question, "")), answered)
    };
    let kept_after = |later: &[&str]| {
        let events = answered_by(&["a", "b", "c"])
            .into_iter()
            .chain(answered_by(later));
        let answers = after(events).unwrap().next_run.answers;
        Vec::from_iter(answers.into_iter().map(|answer| answer.author))
    };

    assert_eq!(kept_after(&["d", "e"]), ["a", "b", "c", "d", "e"]);
    assert_eq!(kept_after(&["d", "e", "f"]), ["b", "c", "d", "e", "f"]);
}

#[test]
fn the_workers_failure_is_kept_for_the_inspection_and_no_longer() {
    let inspecting = then(then(running(), exited(Some("exit 1"))), delayed());
    let job = after(inspecting.clone()).unwrap();
    assert_eq!(job.latest_run.worker_failure.as_deref(), Some("exit 1"));

    let job = after(then(inspecting, worker_failed())).unwrap();
    assert_eq!(job.latest_run.worker_failure, None);
}

#[test]
fn an_approval_names_the_plan_and_overrides_only_with_a_reason() {
    assert_eq!(
        after(then(at_the_gate(), approval("other", None))),
        Err(Refusal::OtherPlan)
    );
    assert_eq!(
        after(then(at_the_gate(), approval("plan", Some("why")))),
        Err(Refusal::NothingToOverride)
    );

    let flagged = then(then(at_the_gate(), approval("plan", None)), refused());
    for reason in [None, Some(" ")] {
        let refusal = after(then(flagged.clone(), approval("plan", reason)));
        assert_eq!(refusal, Err(Refusal::NeedsOverride(Reason::PublishRefused)));
    }

    let overridden = after(then(flagged, approval("plan", Some("why"))));
    assert_eq!(overridden.unwrap().state, State::Publishing);
}

#[test]
fn a_job_that_may_have_written_is_not_run_again() {
    let approved = then(at_the_gate(), approval("plan", None));
    let begun = then(approved, Event::WriteBegun { action: 0 });
    let retry = |events| after(then(then(events, Event::Killed), retried()));
    assert_eq!(retry(begun.clone()), Err(Refusal::HasPublished));

    let absent = then(begun, Event::WriteAbsent { action: 0 });
    assert_eq!(retry(absent).unwrap().gate.plan, None);
}

#[test]
fn lost_checks_of_a_moved_change_lead_back_to_the_old_plan_and_never_to_a_run() {
    let flagged = then(then(at_the_gate(), approval("plan", None)), refused());
    let before = after(flagged.clone()).unwrap();
    let begun = Event::RecheckBegun {
        from: Digest::of("plan"),
        change: MovedChange {
            what: None,
            plan: Digest::of("moved"),
            base: before.base.clone(),
            alarms: Vec::new(),
        },
    };
    let checking = then(flagged, begun);

    for plan in ["plan", "moved"] {
        let approved = after(then(checking.clone(), approval(plan, None)));
        assert_eq!(approved, Err(Refusal::WrongState(State::Inspecting)));
    }
    for ending in [
        vec![Event::Killed],
        vec![Event::Interrupted],
        vec![outage()],
        vec![delayed(); 13],
    ] {
        let job = after([checking.clone(), ending].concat()).unwrap();
        assert_eq!(job.reason, before.reason);
        assert_eq!(job.gate.plan, before.gate.plan);
        assert_eq!(job.gate.recheck, None);
    }
}

/// The events that take a job forward. A walk mostly chooses among the legal ones of these.
fn forward_events() -> Vec<Event> {
    let others = vec![
        planned(PlanDestination::Publish),
        approval("plan", None),
        approval("plan", Some("why")),
        approval("other", None),
        Event::WriteBegun { action: 0 },
        Event::Published,
        retried(),
    ];
    [at_the_gate(), others].concat()
}

fn other_events() -> Vec<Event> {
    vec![
        worker_failed(),
        outage(),
        refused(),
        delayed(),
        Event::Interrupted,
        Event::ApprovalLapsed { plan: None },
        Event::QuestionMasked,
        Event::Answered {
            by: vec!["maria".into()],
            strangers: Vec::new(),
            note: None,
            answers: Vec::new(),
        },
        Event::Expired,
        Event::WriteAbsent { action: 0 },
        Event::Withdrawn { why: String::new() },
        Event::Replanned {
            from: Digest::of("plan"),
            plan: Digest::of("other"),
            base_branch: None,
        },
        Event::Killed,
        Event::Discarded,
    ]
}

/// Chooses a legal step forward, or else any event at all.
fn choose(job: &Progress, goes_forward: bool, index: Index) -> Event {
    let mut events = forward_events();
    events.retain(|event| transition(job, event, NOW).is_ok());
    if !goes_forward || events.is_empty() {
        events = [forward_events(), other_events()].concat();
    }
    index.get(&events).clone()
}

fn check_step(job: &Progress, event: &Event, next: &Progress) {
    assert_eq!(next.reason.is_some(), next.state == State::NeedsAttention);
    assert_eq!(next.outcome.is_some(), next.state == State::Done);
    assert_eq!(next.latest_run.verdict.is_some(), next.gate.plan.is_some());
    assert!(next.counts.attempts_spent <= 3 && next.run >= job.run);

    let spent_an_attempt = next.counts.attempts_spent > job.counts.attempts_spent;
    assert!(!spent_an_attempt || matches!(event, Event::WorkerFailed { .. }));
    assert!(
        job.gate.writes == 0 || next.state != State::Queued,
        "what has written never runs again"
    );
    assert!(next.counts.expired_runs == job.counts.expired_runs || !job.state.is_open());
}

/// Returns the approval that `event` gives, if it gives one for the plan that is then published.
fn approval_in(event: &Event, next: &Progress) -> Option<Approval> {
    let (plan, approval) = match event {
        Event::Approved { plan, .. } => (plan, Approval::ByAPerson),
        Event::Planned {
            plan,
            destination: PlanDestination::Publish,
            ..
        } => (plan, Approval::Automatic),
        _ => return None,
    };
    (next.gate.plan.as_ref() == Some(plan)).then_some(approval)
}

#[test]
fn nothing_is_published_without_an_approval_of_the_current_plan() {
    const WALKS: u32 = 256;
    let approvals = std::cell::RefCell::new(Vec::new());
    let walks = prop::collection::vec((prop::bool::weighted(0.6), any::<Index>()), 60);

    let walk = |choices: Vec<(bool, Index)>| {
        let mut job = after([]).unwrap();
        for (goes_forward, index) in choices {
            let event = choose(&job, goes_forward, index);
            let Ok(next) = transition(&job, &event, NOW) else {
                continue;
            };
            check_step(&job, &event, &next);

            if next.state == State::Publishing && job.state != State::Publishing {
                let approval = approval_in(&event, &next);
                prop_assert!(approval.is_some() && approval == next.gate.approval);
                approvals.borrow_mut().extend(approval);
            }
            job = next;
        }
        Ok(())
    };
    TestRunner::new(ProptestConfig::with_cases(WALKS))
        .run(&walks, walk)
        .unwrap();

    // The property says nothing unless the walks get as far as publishing, in both ways.
    for way in [Approval::Automatic, Approval::ByAPerson] {
        let reached = approvals
            .borrow()
            .iter()
            .filter(|each| **each == way)
            .count();
        assert!(reached >= WALKS as usize / 2, "{way:?}: {reached}");
    }
}
