//! Describes a job as a whole: its state, its request and its timeline.

use cordon_proto::{
    JobKind,
    v1::{Job, JobDetail, Wait},
};

use super::{
    blocks::{field, in_words, push_section, quote},
    held_write::held_write,
    line::{Line, Tone},
    proof::proof,
    question::asking,
    timeline::timeline,
    units::{spend, time},
};

/// Describes a job: a table of facts, then its held writes, its request and its timeline.
///
/// `job` is the job that `detail` holds.
pub fn summary(detail: &JobDetail, job: &Job) -> Vec<Line> {
    let mut lines = state_fields(job);
    lines.extend(request_fields(job));
    lines.extend(run_fields(detail, job));
    lines.extend(decision_fields(detail, job));

    if detail.proof.as_ref().is_some_and(|it| !it.lists.is_empty()) {
        push_section(&mut lines, "What the tests show", proof(detail, usize::MAX));
    }
    for held in &job.held {
        let heading = format!("Request {} waits for your answer", held.id);
        push_section(&mut lines, &heading, held_write(held));
    }
    if !detail.attachments_left_out.is_empty() {
        let left_out = detail.attachments_left_out.iter().map(Line::warning);
        let heading = "Attachments that the worker did not get";
        push_section(&mut lines, heading, left_out.collect());
    }
    if !detail.summary().is_empty() {
        let claim = quote(detail.summary());
        push_section(&mut lines, "The worker says (its own claim)", claim);
    }
    lines.extend(job.asking.iter().flat_map(asking));

    let request = [quote(&job.title), quote(&detail.body)].concat();
    push_section(&mut lines, "The request", request);
    for comment in &detail.comments {
        let heading = format!("Comment by {}", comment.author);
        push_section(&mut lines, &heading, quote(&comment.body));
    }

    push_section(&mut lines, "Timeline", timeline(&detail.timeline));
    lines
}

/// Says which state the job is in, and why.
fn state_fields(job: &Job) -> Vec<Line> {
    let mut lines = vec![field("State", job.standing())];
    if let Some(detail) = &job.detail {
        lines.push(field("Why", detail));
    }
    if let Some(Wait { cause, until }) = &job.wait {
        let text = match until {
            Some(until) => format!("{cause} (until {})", time(*until)),
            None => cause.clone(),
        };
        lines.push(field("Waiting", text));
    }
    lines
}

/// Says who asked for what, and at which commit.
fn request_fields(job: &Job) -> Vec<Line> {
    let request = format!("{} {}, from {}", job.kind, job.source(), job.requested_by);
    let mut lines = vec![field("Request", request)];
    if let Some(url) = &job.url {
        lines.push(field("Link", url));
    }

    if job.job_kind() == JobKind::Review {
        let mut commit = format!("{:.10} against {}", job.sha, job.branch);
        if let Some(merge_base) = &job.merge_base {
            commit += &format!(", from their merge base {merge_base:.10}");
        }
        lines.push(field("Commit", commit));
    } else {
        lines.push(field("Base", format!("{:.10} on {}", job.sha, job.branch)));
    }
    lines
}

/// Says what the job's runs found, and what they used.
fn run_fields(detail: &JobDetail, job: &Job) -> Vec<Line> {
    let mut lines = Vec::new();
    if job.verdict.is_some() {
        lines.push(field("Verdict", job.gist()));
    }

    let attempts = format!(
        "{} of {} spent. The latest run is number {}",
        job.attempts_spent, detail.attempts, job.run
    );
    lines.push(field("Attempts", attempts));

    if let Some(check) = &detail.verification {
        let result = check.failure.as_deref().unwrap_or("passed");
        lines.push(field("Verify", format!("{}: {result}", check.command)));
    }
    if let Some(verdict) = &job.proof {
        lines.push(field("Proof", verdict));
    }
    if let Some(verdict) = &job.second_opinion {
        lines.push(field("Opinion", in_words(verdict)));
    }
    if let Some(run) = detail.runs.last() {
        lines.push(field("Sandbox", &run.sandbox));
    }
    if let Some(used) = &detail.spend {
        let tokens = format!(
            "{} in, {} cached, {} out",
            used.input, used.cache_read, used.output
        );
        lines.push(field("Model", format!("{} ({tokens})", spend(used))));
    }
    lines
}

/// Says what was denied, allowed, overridden and published.
fn decision_fields(detail: &JobDetail, job: &Job) -> Vec<Line> {
    let mut lines = Vec::new();
    for destination in &job.denied {
        let command = format!("cordon allow {} {destination}", job.id);
        let text = format!("Denied    {destination} ({command})");
        lines.push(Line::new(Tone::Caution, text));
    }
    for destination in &job.allowed {
        lines.push(field("Allowed", destination));
    }
    if let Some(reason) = &detail.override_reason {
        lines.push(field("Override", reason));
    }
    for write in &detail.published {
        lines.push(field("Published", write));
    }
    if let Some(pull) = job.pull_request.as_ref().filter(|pull| pull.conflicts) {
        let text = format!("Pull request #{} conflicts with its base.", pull.number);
        lines.push(Line::warning(text));
    }
    lines
}
