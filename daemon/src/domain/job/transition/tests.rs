use proptest::prelude::*;

use super::*;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn after(events: impl IntoIterator<Item = Event>) -> Result<Progress, Refusal> {
    let base = Base {
        branch: "main".into(),
        commit: "a".repeat(40).try_into().unwrap(),
    };
    events
        .into_iter()
        .try_fold(Progress::queued(base), |job, event| {
            transition(&job, &event, NOW)
        })
}

fn running() -> Vec<Event> {
    vec![
        Event::Scheduled,
        Event::Started {
            controls: BTreeMap::new(),
            merge_base: None,
        },
    ]
}

fn then(mut events: Vec<Event>, event: Event) -> Vec<Event> {
    events.push(event);
    events
}

fn planned() -> Event {
    Event::Planned {
        plan: Digest::of("plan"),
        summary: "".into(),
        verdict: Some(Verdict::Pass),
        route: PlanDestination::Gate,
        clean: None,
    }
}

fn at_the_gate() -> Vec<Event> {
    then(
        then(
            running(),
            Event::Exited {
                failure: None,
                outage: None,
            },
        ),
        planned(),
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

fn refused() -> Event {
    Event::Flagged {
        reason: Reason::PublishRefused,
        detail: String::new(),
        summary: None,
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
    assert_eq!(
        (job.state, job.attempts_spent, job.runs_lost),
        (State::Queued, 0, 0)
    );
    assert_eq!(job.wait.unwrap().until.as_second(), 300);
}

#[test]
fn the_third_lost_run_needs_attention() {
    assert_eq!(repeated(2, then(running(), outage())).state, State::Queued);
    let job = repeated(3, then(running(), outage()));
    assert_eq!(
        (job.reason, job.attempts_spent),
        (Some(Reason::RunsLost), 0)
    );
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
    assert_eq!(
        after(then(flagged, approval("plan", Some("why"))))
            .unwrap()
            .state,
        State::Publishing
    );
}

#[test]
fn a_job_that_may_have_written_is_not_run_again() {
    let begun = then(
        then(at_the_gate(), approval("plan", None)),
        Event::WriteBegun { action: 0 },
    );
    let retry = |events| {
        after(then(
            then(events, Event::Killed),
            Event::Retried {
                note: None,
                continues: false,
            },
        ))
    };
    assert_eq!(retry(begun.clone()), Err(Refusal::HasPublished));
    assert_eq!(
        retry(then(begun, Event::WriteAbsent { action: 0 }))
            .unwrap()
            .plan,
        None
    );
}

proptest! {
    #[test]
    fn nothing_is_published_without_an_approval_of_the_current_plan(
        events in prop::collection::vec(prop::sample::select([
            at_the_gate(),
            vec![approval("plan", None), approval("plan", Some("why")), approval("other", None)],
            vec![worker_failed(), outage(), refused(), Event::Interrupted, Event::ApprovalLapsed],
            vec![Event::Delayed { cause: "disk".into(), not_before: None }, Event::Expired],
            vec![Event::WriteBegun { action: 0 }, Event::WriteAbsent { action: 0 }, Event::Withdrawn { why: String::new() }],
            vec![Event::Replanned { from: Digest::of("plan"), plan: Digest::of("other") }],
            vec![Event::Published, Event::Killed, Event::Discarded, Event::Retried { note: None, continues: false }],
        ].concat()), 0..400)
    ) {
        let mut job = after([]).unwrap();
        for event in events {
            let Ok(next) = transition(&job, &event, NOW) else { continue };
            if next.state == State::Publishing && job.state != State::Publishing {
                let named = matches!(&event, Event::Approved { plan, .. } if Some(plan) == job.plan.as_ref());
                prop_assert!(named);
            }
            prop_assert_eq!(next.reason.is_some(), next.state == State::NeedsAttention);
            prop_assert_eq!(next.outcome.is_some(), next.state == State::Done);
            prop_assert_eq!(next.verdict.is_some(), next.plan.is_some());
            prop_assert!(next.attempts_spent <= 3 && next.run >= job.run);
            prop_assert!(next.attempts_spent <= job.attempts_spent || matches!(event, Event::WorkerFailed { .. }), "only the worker's failure spends an attempt");
            prop_assert!(job.writes == 0 || next.state != State::Queued, "what has written never runs again");
            prop_assert!(next.expired_runs == job.expired_runs || !job.state.is_open());
            job = next;
        }
    }
}
