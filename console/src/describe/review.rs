//! A review: its verdict, each finding beside its code, and what the reviewer changed.

use cordon_proto::v1::{Finding, Job, JobDetail, Mutations};

use super::{Line, Tone, cautions, diff, field, files, quote, section, why};

pub fn review(detail: &JobDetail, job: &Job) -> Vec<Line> {
    let Some(verdict) = &job.verdict else {
        return vec![Line::new(Tone::Plain, "There is no verdict.")];
    };
    let counts = ["blocking", "warning", "suggestion"].map(|severity| {
        format!(
            "{severity}: {}",
            detail
                .findings
                .iter()
                .filter(|finding| finding.severity == severity)
                .count()
        )
    });
    let tone = if verdict == "pass" {
        Tone::Good
    } else {
        Tone::Bad
    };
    let mut lines = vec![Line::new(
        tone,
        format!("{} ({})", job.gist(), counts.join(", ")),
    )];
    lines.extend(detail.mutations.iter().map(|_| {
        Line::new(
            Tone::Caution,
            "! The reviewer changed files, so its word is in doubt.",
        )
    }));
    lines.extend(cautions(detail));
    lines.extend(quote(detail.summary()));
    for (finding, number) in detail.findings.iter().zip(1..) {
        let heading = format!(
            "{number}. {}: {}",
            finding.severity.to_uppercase(),
            finding.title
        );
        section(
            &mut lines,
            &heading,
            [code(finding), quote(&finding.body)].concat(),
        );
    }
    lines
}

fn code(finding: &Finding) -> Vec<Line> {
    let Some(path) = &finding.path else {
        return Vec::new();
    };
    let place = format!(
        "  {path}{}",
        finding
            .line
            .map(|line| format!(":{line}"))
            .unwrap_or_default()
    );
    let code = finding
        .code
        .iter()
        .zip(finding.code_starts_at..)
        .map(|(text, number)| match Some(number) == finding.line {
            true => Line::new(Tone::Caution, format!("  > {number:>4}  {text}")),
            false => Line::new(Tone::Plain, format!("    {number:>4}  {text}")),
        });
    [Line::new(Tone::Hunk, place)]
        .into_iter()
        .chain(code)
        .collect()
}

/// What was violated.
pub fn quarantine(detail: &JobDetail, job: &Job) -> Vec<Line> {
    let mut lines: Vec<_> = job
        .reason
        .iter()
        .map(|_| Line::new(Tone::Bad, format!("! {}", why(job))))
        .collect();
    lines.extend(
        cautions(detail)
            .into_iter()
            .filter(|line| line.text().starts_with("! Inspection")),
    );
    lines.extend(detail.quarantine.iter().map(|path| field("Kept in", path)));
    if let Some(found) = &detail.mutations {
        section(
            &mut lines,
            "What the reviewer changed, with SHA-256 digests",
            mutations(found),
        );
    }
    if job.kind != "review" && !detail.files.is_empty() {
        section(
            &mut lines,
            "The change, which the diff shows",
            files(&detail.files),
        );
    }
    lines
}

fn mutations(mutations: &Mutations) -> Vec<Line> {
    let digest = |name: &str, digest: &Option<String>| {
        Line::new(
            Tone::Plain,
            format!("  {name:<9}{}", digest.as_deref().unwrap_or("none")),
        )
    };
    let files = mutations.files.iter().flat_map(|file| {
        [
            Line::new(
                Tone::Caution,
                format!("! {}: {}", file.how.replace('_', " "), file.path),
            ),
            digest("expected", &file.expected),
            digest("found", &file.found),
        ]
    });
    let unlisted = mutations.count.saturating_sub(mutations.files.len() as u64);
    let more = (unlisted > 0).then(|| Line::new(Tone::Caution, format!("! and {unlisted} more")));
    files
        .chain(more)
        .chain([Line::new(Tone::Plain, "")])
        .chain(diff(&mutations.diff))
        .collect()
}
