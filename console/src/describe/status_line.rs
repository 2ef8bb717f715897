//! Says in one line why a job is in its state.

use cordon_proto::{
    Reason, Verdict,
    v1::{Job, State},
};

use super::blocks::in_words;

/// Returns the most pressing fact about a job, such as what it waits for.
///
/// The text is not yet safe for a terminal.
pub(crate) fn status_line(job: &Job) -> String {
    on_one_line(&status(job, " awaits your approval"))
}

/// Returns the same, without the words that every job at the gate shares.
pub(crate) fn short_status_line(job: &Job) -> String {
    on_one_line(&status(job, ""))
}

fn on_one_line(text: &str) -> String {
    text.split_ascii_whitespace().collect::<Vec<_>>().join(" ")
}

fn status(job: &Job, awaits: &str) -> String {
    if let Some(held) = job.held.first() {
        return format!("waits to send {} {}", held.method, held.url);
    }
    if let Some(pull) = job
        .pull_request
        .as_ref()
        .filter(|_| job.has_a_conflicting_pull())
    {
        return format!("pull request #{} conflicts with its base", pull.number);
    }
    if job.asking.as_ref().is_some_and(|asking| asking.approved) {
        return format!("asked on the forge: {}", job.question());
    }
    if let Some(reason) = job.attention_reason() {
        let detail = match &job.question {
            Some(question) if reason == Reason::Question => question,
            _ => job.detail(),
        };
        return format!("{}: {detail}", in_words(reason.as_str()));
    }
    if let Some(wait) = &job.wait {
        return format!("waiting: {}", wait.cause);
    }
    if let Some(destination) = job.denied.first()
        && job.is_under_way()
    {
        return format!("{}, and was denied {destination}", job.state().name());
    }
    if let Some(step) = &job.step {
        return format!("{} is running, run {}", in_words(step), job.run);
    }
    if job.state() == State::AwaitingApproval {
        return awaiting_approval(job, awaits);
    }

    match &job.detail {
        Some(detail) => detail.clone(),
        None => format!("{}, run {}", job.standing(), job.run),
    }
}

fn awaiting_approval(job: &Job, awaits: &str) -> String {
    let subject = match (&job.verdict, &job.proof) {
        (Some(_), _) => format!("a {} verdict", job.gist()),
        (None, Some(proof)) => format!("{proof}: a change"),
        (None, None) => "a change".into(),
    };
    let origin = if job.fork {
        ", from a fork"
    } else if job.strangers.is_empty() {
        ""
    } else {
        ", partly from a stranger"
    };
    let opinion = match job.second_opinion.as_deref().map(Verdict::from) {
        None | Some(Verdict::Pass) => "",
        Some(Verdict::Fail) => ", against a second opinion",
        Some(Verdict::Unknown(_)) => ", not passed by a second opinion",
    };
    format!("{subject}{awaits}{opinion}{origin}")
}
