//! What posting a worker's question, and answering it, does to a job.

use super::{
    plans::{can_continue, retry},
    refusal::Refusal,
};
use crate::domain::job::{progress::Progress, question::MAX_ANSWERS, request::RequestComment};

/// Notes that the question of run `asked_in` may be posted. That can be approved only once.
pub fn approve(job: &mut Progress, asked_in: u32) -> Result<(), Refusal> {
    if job.run != asked_in {
        return Err(Refusal::OtherPlan);
    }
    if job.gate.asking.is_approved {
        return Err(Refusal::HasAsked);
    }

    job.gate.asking.is_approved = true;
    job.detail = Some("the worker's question goes to the forge, and waits for an answer".into());
    Ok(())
}

/// Notes that the approved question was not posted, and why.
pub fn refuse(job: &mut Progress, why: &str) {
    job.gate.asking.is_approved = false;
    job.gate.asking.was_refused = true;
    job.detail = Some(format!(
        "the worker's question could not be posted: {why}. Ask again, or answer it in a \
         retry's note"
    ));
}

/// Queues the job with the `answers`. It goes on from its work so far, unless it has none to use.
pub fn answer(
    job: &mut Progress,
    note: Option<String>,
    answers: Vec<RequestComment>,
) -> Result<(), Refusal> {
    retry(job, note, can_continue(job))?;

    let all = &mut job.next_run.answers;
    all.extend(answers);
    all.drain(..all.len().saturating_sub(MAX_ANSWERS));
    Ok(())
}
