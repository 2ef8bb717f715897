//! Describes a repository, and why an issue or a pull request did or did not become a job.

use cordon_proto::{
    JobKind,
    v1::{Job, RepoStatus, Setting, Skipped, WhyResponse},
};

use super::{blocks::push_section, line::Line};

/// Describes a repository's troubles, cautions and policy, and what the last poll passed over.
pub fn repo(repo: &RepoStatus) -> Vec<Line> {
    let mut lines: Vec<_> = repo.troubles.iter().map(Line::warning).collect();

    if !repo.cautions.is_empty() {
        let cautions = repo.cautions.iter().map(Line::warning).collect();
        push_section(&mut lines, "True of every plan", cautions);
    }

    let settings = repo.policy.iter().map(setting_line).collect();
    push_section(&mut lines, "Policy", settings);

    if !repo.skipped.is_empty() {
        let skipped = repo.skipped.iter().rev().map(skipped_line).collect();
        push_section(&mut lines, "Not taken", skipped);
    }
    lines
}

/// Describes the daemon's answer to why an issue or a pull request was, or was not, taken.
///
/// `source` names the issue or pull request, such as `acme/app#7`.
pub fn answer(source: &str, response: &WhyResponse) -> Vec<Line> {
    let mut lines = Vec::new();
    if let Some(why) = &response.why_not {
        let result = if response.jobs.is_empty() {
            "was not taken"
        } else {
            "gets no new job"
        };
        lines.push(Line::plain(format!("{source} {result}: {why}.")));
    }

    lines.extend(response.jobs.iter().map(|job| taken_line(source, job)));
    lines
}

fn setting_line(setting: &Setting) -> Line {
    Line::plain(format!("  {:<15} {}", setting.key, setting.value)).with_indent(18)
}

fn skipped_line(skipped: &Skipped) -> Line {
    Line::plain(format!("  #{}: {}", skipped.number, skipped.why)).with_indent(4)
}

fn taken_line(source: &str, job: &Job) -> Line {
    let cause = match job.job_kind() {
        JobKind::Review => format!("a review of {:.10}", job.sha),
        JobKind::Revise => format!("{} asked for a revision", job.requested_by),
        JobKind::Fix | JobKind::Investigate | JobKind::Unknown(_) => {
            format!("{} applied the label", job.requested_by)
        }
    };
    let state = match &job.detail {
        Some(detail) => format!("{}: {detail}", job.standing()),
        None => job.standing(),
    };
    Line::plain(format!(
        "{source} was taken as job {} ({cause}). It is {state}.",
        job.id
    ))
}
