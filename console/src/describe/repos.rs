//! Repositories, and why they took what they took.

use cordon_proto::v1::{RepoStatus, WhyResponse};

use super::{Line, Tone, section};

pub fn repo(repo: &RepoStatus) -> Vec<Line> {
    let mut lines: Vec<_> = repo
        .troubles
        .iter()
        .map(|trouble| Line::new(Tone::Caution, format!("! {trouble}")))
        .collect();
    let settings = repo.policy.iter().map(|setting| Line {
        indent: 18,
        ..Line::new(
            Tone::Plain,
            format!("  {:<16}{}", setting.key, setting.value),
        )
    });
    section(&mut lines, "Policy", settings.collect());
    if !repo.skipped.is_empty() {
        let skipped = repo.skipped.iter().rev().map(|skipped| Line {
            indent: 4,
            ..Line::new(
                Tone::Plain,
                format!("  #{}: {}", skipped.number, skipped.why),
            )
        });
        section(&mut lines, "Not taken", skipped.collect());
    }
    lines
}

/// `source` is like `acme/app#7`.
pub fn answer(source: &str, answer: &WhyResponse) -> Vec<Line> {
    let why_not = answer.why_not.iter().map(|why| {
        let what = if answer.jobs.is_empty() {
            "was not taken"
        } else {
            "gets no new job"
        };
        format!("{source} {what}: {why}.")
    });
    let jobs = answer.jobs.iter().map(|job| {
        let cause = if job.kind == "review" {
            format!("a review of {:.10}", job.sha)
        } else if job.kind == "revise" {
            format!("{} asked for a revision", job.requested_by)
        } else {
            format!("{} applied the label", job.requested_by)
        };
        let detail = job
            .detail
            .as_ref()
            .map(|detail| format!(": {detail}"))
            .unwrap_or_default();
        format!(
            "{source} was taken as job {} ({cause}). It is {}{detail}.",
            job.id,
            job.standing()
        )
    });
    why_not
        .chain(jobs)
        .map(|text| Line::new(Tone::Plain, text))
        .collect()
}
