//! The writes that publish a review.

use std::collections::HashSet;

use super::{Finding, Review, Severity, Verdict, admission::CommentStyle};
use crate::domain::{
    ids::Digest,
    job::Job,
    plan::{Action, InlineComment, MARKER, OVERRIDE_SLOT, STICKY_MARKER},
    text::{posted, untrusted::Untrusted},
};

/// GitHub takes 65,536 characters. The rest is room for the marker and an override's reason.
const MAX_COMMENT: usize = 60_000;
/// Of the findings' first lines, so that some room is left for their explanations.
const MAX_HEADLINES: usize = 40_000;
const MAX_TEXT: usize = 6_000;
const MAX_HEADLINE_PART: usize = 300;
/// With less room than this, an explanation is left out.
const SHORTEST_BODY: usize = 100;
const MAX_INLINE: usize = 30;

pub struct Report<'a> {
    pub job: &'a Job,
    pub review: &'a Review,
    pub summary: &'a Untrusted,
    /// The reviewer changed files, so this can be published only with an override.
    pub mutated: bool,
    pub binary_files: usize,
    pub installation: &'a str,
}

impl Report<'_> {
    /// `posted` has the keys of the findings that earlier revisions put inline.
    /// The status comes last, so that it never points to a comment that is not there.
    pub fn actions(
        &self,
        number: u64,
        style: CommentStyle,
        posted: &HashSet<Digest>,
    ) -> Vec<Action> {
        let commit = self.job.progress.base.commit.clone();
        let marker =
            |start: &str| format!("\n\n{start}{}:{} -->", self.installation, self.job.run());
        let (text, listed) = self.comment();
        let mut actions = vec![match style {
            CommentStyle::Sticky => Action::StickyComment {
                number,
                body: text + &marker(STICKY_MARKER),
            },
            CommentStyle::PerRevision => Action::Comment {
                number,
                body: text + &marker(&format!("{MARKER}revision:")),
            },
        }];

        let fresh = self.review.findings[..listed]
            .iter()
            .filter(|finding| !posted.contains(&finding.key()));
        let comments: Vec<_> = fresh.filter_map(inline).take(MAX_INLINE).collect();
        if !comments.is_empty() {
            let body = format!(
                "Cordon's findings on lines of {commit}. Its comment has them all.{}",
                marker(&format!("{MARKER}inline:"))
            );
            actions.push(Action::InlineComments {
                number,
                commit: commit.clone(),
                body,
                comments,
            });
        }

        let count = |severity| {
            self.review
                .findings
                .iter()
                .filter(|finding| finding.severity == severity)
                .count()
        };
        let description = format!(
            "{}{}: {} blocking, {} to consider (job {})",
            self.verdict(),
            if self.mutated {
                ", by an operator's override"
            } else {
                ""
            },
            count(Severity::Blocking),
            count(Severity::Warning) + count(Severity::Suggestion),
            self.job.id
        );
        actions.push(Action::SetStatus {
            commit,
            passing: self.review.verdict == Verdict::Pass,
            description,
        });
        actions
    }

    /// The comment, and how many findings it lists. Every first line goes in before any explanation does.
    fn comment(&self) -> (String, usize) {
        let mut text = self.preamble();
        let mut entries = Vec::new();
        let mut used = 0;
        for (index, finding) in self.review.findings.iter().enumerate() {
            let starts_a_group =
                index == 0 || self.review.findings[index - 1].severity != finding.severity;
            let heading = if starts_a_group {
                format!("\n\n### {}", group(finding.severity))
            } else {
                String::new()
            };
            let place = finding
                .place()
                .map(|place| format!(" at {}", posted::code(&place, MAX_HEADLINE_PART)));
            let title = posted::inline(&finding.title, MAX_HEADLINE_PART);
            let entry = format!(
                "{heading}\n\n**{}.** {title}{}",
                index + 1,
                place.unwrap_or_default()
            );
            if used + entry.len() > MAX_HEADLINES {
                break;
            }
            used += entry.len();
            entries.push(entry);
        }

        let mut room = MAX_COMMENT.saturating_sub(text.len() + used);
        let mut cut = false;
        for (entry, finding) in entries.iter().zip(&self.review.findings) {
            let body = if room < SHORTEST_BODY {
                String::new()
            } else {
                paragraph(&finding.body, room.min(MAX_TEXT))
            };
            cut |= body.is_empty() && !finding.body.raw().trim().is_empty();
            room = room.saturating_sub(body.len());
            text += &format!("{entry}{body}");
        }
        let unlisted = self.review.findings.len() - entries.len();
        if unlisted > 0 {
            text += &format!("\n\n{unlisted} more findings did not fit. The operator has them.");
        } else if cut {
            text += "\n\nSome explanations did not fit. The operator has them.";
        }
        (text, entries.len())
    }

    /// The slot comes before any outside text, so the first thing that looks like it is the real one.
    fn preamble(&self) -> String {
        let revision = &self.job.progress.base;
        let mut text = format!("## Cordon review: {}", self.verdict());
        if self.mutated {
            text += &format!(
                "\n\n**The reviewer changed files that it must leave alone.** \
                 An operator published its review all the same, and gave this reason: {OVERRIDE_SLOT}"
            );
        }
        text += &format!(
            "\n\nThis is a coding agent's review of {}, compared with {}. \
             It is advice: the code under review can influence it.",
            revision.commit,
            posted::code(&revision.branch.as_str().into(), MAX_HEADLINE_PART)
        );
        if self.binary_files > 0 {
            text += &format!(
                " Binary files, which the diff does not show: {}.",
                self.binary_files
            );
        }
        text + &paragraph(self.summary, MAX_TEXT)
    }

    fn verdict(&self) -> String {
        self.review.verdict.to_string().to_uppercase()
    }
}

fn inline(finding: &Finding) -> Option<InlineComment> {
    let (path, line) = finding
        .path
        .as_ref()
        .zip(finding.line)
        .filter(|_| finding.in_diff)?;
    let title = posted::inline(&finding.title, MAX_HEADLINE_PART);
    let body = format!(
        "**{}:** {title}{}",
        finding.severity,
        paragraph(&finding.body, MAX_TEXT)
    );
    Some(InlineComment {
        path: path.raw().into(),
        line,
        body,
        key: finding.key(),
    })
}

fn paragraph(text: &Untrusted, bytes: usize) -> String {
    Some(posted::quoted(text, bytes))
        .filter(|quote| !quote.is_empty())
        .map(|quote| format!("\n\n{quote}"))
        .unwrap_or_default()
}

fn group(severity: Severity) -> &'static str {
    match severity {
        Severity::Blocking => "Blocking findings",
        Severity::Warning => "Warnings",
        Severity::Suggestion => "Suggestions",
    }
}
