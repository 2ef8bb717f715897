//! Describes a review or a second opinion: its verdict, and each finding beside its code.

use cordon_proto::{
    Verdict,
    v1::{Finding, Job, JobDetail, SecondOpinion},
};

use super::{
    blocks::{in_words, push_section, quote},
    line::{Line, Tone},
    plan::cautions,
    units::spend,
};

/// Describes a review's verdict, its summary and its findings, or says that it has no verdict.
///
/// `job` is the job that `detail` holds.
pub fn review(detail: &JobDetail, job: &Job) -> Vec<Line> {
    if let Some(opinion) = &detail.second_opinion {
        return second_opinion(opinion, &detail.findings);
    }
    let Some(verdict) = job.review_verdict() else {
        return vec![Line::plain("There is no verdict.")];
    };

    let tone = match verdict {
        Verdict::Pass => Tone::Good,
        Verdict::Fail | Verdict::Unknown(_) => Tone::Bad,
    };
    let headline = format!("{} ({})", job.gist(), severity_counts(&detail.findings));
    let mut lines = vec![Line::new(tone, headline)];

    if detail.mutations.is_some() {
        let text = "The reviewer changed files, so its word is in doubt.";
        lines.push(Line::warning(text));
    }
    lines.extend(cautions(detail));
    lines.extend(quote(detail.summary()));
    push_findings(&mut lines, &detail.findings);
    lines
}

fn second_opinion(opinion: &SecondOpinion, findings: &[Finding]) -> Vec<Line> {
    let headline = match &opinion.failure {
        Some(why) => Line::warning(format!("There is no second opinion: {why}.")),
        None => {
            let passes = Verdict::from(opinion.verdict.as_str()) == Verdict::Pass;
            let tone = if passes { Tone::Good } else { Tone::Bad };
            let verdict = in_words(&opinion.verdict).to_uppercase();
            let counts = severity_counts(findings);
            Line::new(tone, format!("Second opinion: {verdict} ({counts})"))
        }
    };

    let mut lines = vec![headline];
    if let Some(used) = &opinion.spend {
        lines.push(Line::plain(format!("The reviewer used {}.", spend(used))));
    }
    lines.extend(quote(opinion.summary()));
    push_findings(&mut lines, findings);
    lines
}

/// Names a finding by its number, severity and title. The text is not yet safe for a terminal.
pub(crate) fn finding_heading(number: u32, finding: &Finding) -> String {
    let severity = finding.severity.to_uppercase();
    let remains = if finding.remains { " (remains)" } else { "" };
    format!("{number}. {severity}: {}{remains}", finding.title)
}

fn push_findings(lines: &mut Vec<Line>, findings: &[Finding]) {
    for (finding, number) in findings.iter().zip(1..) {
        let heading = finding_heading(number, finding);
        let body = [
            code_around(finding),
            quote(&finding.body),
            evidence(finding),
            replacement(finding),
        ];
        push_section(lines, &heading, body.concat());
    }
}

/// Says what a finding's command showed, and quotes the command.
fn evidence(finding: &Finding) -> Vec<Line> {
    let Some(reproduction) = &finding.reproduction else {
        return Vec::new();
    };

    let tone = match reproduction.reproduced {
        Some(true) => Tone::Bad,
        Some(false) | None => Tone::Caution,
    };
    let mut lines = vec![Line::new(tone, format!("  {}", reproduction.outcome))];
    lines.extend(quote(&reproduction.command));
    lines
}

fn replacement(finding: &Finding) -> Vec<Line> {
    match &finding.replacement {
        Some(code) => [vec![Line::plain("  The reviewer suggests:")], quote(code)].concat(),
        None => Vec::new(),
    }
}

fn severity_counts(findings: &[Finding]) -> String {
    let counts = ["blocking", "warning", "suggestion"].map(|severity| {
        let count = findings
            .iter()
            .filter(|finding| finding.severity == severity)
            .count();
        format!("{severity}: {count}")
    });
    counts.join(", ")
}

/// Names a finding's place, and shows the code there with the finding's line marked.
fn code_around(finding: &Finding) -> Vec<Line> {
    let Some(path) = &finding.path else {
        return Vec::new();
    };

    let place = match finding.line {
        Some(line) => format!("  {path}:{line}"),
        None => format!("  {path}"),
    };
    let mut lines = vec![Line::new(Tone::Hunk, place)];

    for (text, number) in finding.code.iter().zip(finding.code_starts_at..) {
        if finding.line == Some(number) {
            lines.push(Line::new(Tone::Caution, format!("  > {number:>4}  {text}")));
        } else {
            lines.push(Line::plain(format!("    {number:>4}  {text}")));
        }
    }
    lines
}
