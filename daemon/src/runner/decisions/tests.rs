use futures_util::FutureExt;

use super::DecisionError;
use crate::{
    domain::{
        ids::{Digest, JobId},
        job::{State, transition::Refusal},
    },
    runner::{
        Submission,
        rig::{Rig, fixes, hangs},
    },
    store::Actor,
};

fn ana() -> Actor {
    Actor::User {
        uid: 1000,
        name: Some("ana".into()),
    }
}

/// Returns a rig whose job 1 awaits approval, and the digest of that job's plan.
async fn at_the_gate() -> (Rig, String) {
    let rig = Rig::new("", fixes).await.working();
    let job = rig
        .until(rig.submit("app").await, State::AwaitingApproval)
        .await;
    (rig, job.progress.gate.plan.unwrap().to_string())
}

async fn running() -> (Rig, JobId) {
    let rig = Rig::new("", hangs).await.working();
    let job = rig.until(rig.submit("app").await, State::Running).await;
    (rig, job.id)
}

fn refusal(error: DecisionError) -> Refusal {
    match error {
        DecisionError::Refused { refusal, .. } => refusal,
        other => panic!("not a refusal: {other}"),
    }
}

#[tokio::test]
async fn only_an_approval_of_the_current_plan_publishes() {
    let (rig, plan) = at_the_gate().await;
    let decisions = &rig.runner.decisions;

    let other = decisions
        .approve(ana(), 1, Digest::of("other").as_str(), None)
        .await;
    assert_eq!(refusal(other.unwrap_err()), Refusal::OtherPlan);

    decisions.approve(ana(), 1, &plan, None).await.unwrap();
    assert_eq!(rig.until(1, State::Done).await.progress.gate.writes, 1);
}

#[tokio::test]
async fn a_refusal_names_whoever_decided_first() {
    let (rig, plan) = at_the_gate().await;
    let decisions = &rig.runner.decisions;
    decisions.discard(ana(), 1).await.unwrap();

    let message = decisions
        .approve(ana(), 1, &plan, None)
        .await
        .unwrap_err()
        .to_string();
    let expected = "cannot approve job 1: it is discarded (discarded by ana (uid 1000) at ";
    assert!(message.starts_with(expected), "{message}");
}

#[tokio::test]
async fn nothing_is_approved_between_stop_all_and_resume() {
    let (rig, plan) = at_the_gate().await;
    let decisions = &rig.runner.decisions;
    rig.runner.stop_all.stop(ana()).await;

    let stopped = decisions.approve(ana(), 1, &plan, None).await;
    assert!(matches!(stopped, Err(DecisionError::NotNow(_))));

    decisions.resume(ana(), None).await.unwrap();
    decisions.approve(ana(), 1, &plan, None).await.unwrap();
}

#[tokio::test]
async fn a_note_with_a_secret_is_refused_and_not_stored() {
    let (rig, _) = at_the_gate().await;
    let note = format!("use ghp_{}", "x7Kq2Lm9Rt4Vw8Zb3Nc6Hd1Jf5Gp0SyAeUiO");

    let retried = rig
        .runner
        .decisions
        .retry(ana(), 1, Some(note), false)
        .await;
    assert!(matches!(retried, Err(DecisionError::Invalid(_))));
    assert!(!rig.events(1).await.contains(&"retried".into()));
}

#[tokio::test]
async fn an_unknown_repository_is_refused_with_the_known_names() {
    let rig = Rig::new("", hangs).await;
    let submission = Submission {
        repo: "ap".into(),
        title: "Fix".into(),
        ..Submission::default()
    };

    let error = rig
        .runner
        .decisions
        .submit(ana(), submission)
        .await
        .unwrap_err();
    assert!(error.to_string().contains("It has: app, lib."), "{error}");
}

#[tokio::test]
async fn a_held_write_is_answered_once_and_a_sent_one_has_not_lapsed() {
    let (rig, job) = running().await;
    let decisions = &rig.runner.decisions;
    let answered = rig.hold_a_write(job).await;

    decisions.answer(ana(), job, "w", true).await.unwrap();
    assert_eq!(answered.await, Ok(true));
    let again = decisions.answer(ana(), job, "w", true).await;
    assert_eq!(refusal(again.unwrap_err()), Refusal::NotHeld);

    rig.runner
        .shared
        .held_writes
        .end_wait(job, "w".into(), true)
        .await
        .unwrap();
    assert_eq!(rig.events(job).await.last().unwrap(), "write_answered");
}

#[tokio::test]
async fn a_write_whose_worker_has_hung_up_cannot_be_approved() {
    let (rig, job) = running().await;
    drop(rig.hold_a_write(job).await);

    let answer = rig.runner.decisions.answer(ana(), job, "w", true).await;
    assert_eq!(refusal(answer.unwrap_err()), Refusal::NotHeld);
    assert!(!rig.job(job).await.progress.gateway.wrote_outside);
}

#[tokio::test]
async fn an_approved_write_that_was_not_sent_is_on_record_as_lapsed() {
    let (rig, job) = running().await;
    let answered = rig.hold_a_write(job).await;

    // The worker hangs up once the approval has begun, and never reads the answer.
    let mut approving = Box::pin(rig.runner.decisions.answer(ana(), job, "w", true));
    let is_over = (&mut approving).now_or_never().is_some();
    drop(answered);
    if !is_over {
        approving.await.ok();
    }
    rig.runner
        .shared
        .held_writes
        .end_wait(job, "w".into(), false)
        .await
        .unwrap();

    let events = rig.events(job).await;
    assert_eq!(
        events[events.len() - 2..],
        ["write_answered", "write_lapsed"]
    );
}
