//! The writes that publish a review.

use std::collections::HashSet;

use super::{
    admission::CommentStyle,
    finding::{Earlier, Finding, Review, Severity, Verdict},
    reproduction::Reproduction,
};
use crate::domain::{
    ids::{Digest, Sha},
    job::record::Job,
    plan::{
        action::{Action, InlineComment, OVERRIDE_SLOT},
        marker::{MARKER, STICKY_MARKER},
    },
    text::{
        posted::{self, Closing},
        printable::printable,
        untrusted::Untrusted,
    },
};

/// GitHub takes 65,536 characters. The rest is room for the marker and an override's reason.
const MAX_COMMENT: usize = 60_000;
/// The limit for all headlines together, which leaves some room for the explanations.
const MAX_HEADLINES: usize = 40_000;
/// The limit for the summary, and for one explanation.
const MAX_TEXT: usize = 6_000;
/// The limit for a title, a path or a branch's name.
const MAX_HEADLINE_PART: usize = 300;
/// With less room than this, an explanation is left out.
const SHORTEST_EXPLANATION: usize = 100;
const MAX_INLINE_COMMENTS: usize = 30;
/// How many of the fixed findings are named.
const MAX_FIXED: usize = 20;

/// A review, with all else that its posts say.
pub struct Report<'a> {
    pub job: &'a Job,
    pub review: &'a Review,
    /// What the reviewer says about the change as a whole.
    pub summary: &'a Untrusted,
    /// The reviewer changed files, so the report can be published only with an override.
    pub mutated: bool,
    /// How many changed files the diff does not show.
    pub binary_files: usize,
    /// The installation's name, which goes into the markers.
    pub installation: &'a str,
    /// What would close an issue, once the pull request is merged.
    pub closing: &'a Closing,
}

impl Report<'_> {
    /// Returns the writes that publish the review on pull request `number`.
    ///
    /// `posted` has the keys of the findings that earlier reviews put on lines.
    pub fn actions(
        &self,
        number: u64,
        style: CommentStyle,
        posted: &HashSet<Digest>,
    ) -> Vec<Action> {
        let headlines = self.headlines();
        let listed = &self.review.findings[..headlines.len()];

        let mut actions = vec![self.comment(number, style, &headlines)];
        actions.extend(self.inline_comments(number, listed, posted));
        // The status comes last, so that it never points to a comment that is not there.
        actions.push(self.status());
        actions
    }

    fn comment(&self, number: u64, style: CommentStyle, headlines: &[String]) -> Action {
        let text = posted::whole_comment(&self.text(headlines), self.closing);
        match style {
            CommentStyle::Sticky => Action::StickyComment {
                number,
                body: text + &self.marker(STICKY_MARKER),
            },
            CommentStyle::PerRevision => Action::Comment {
                number,
                body: text + &self.marker(&format!("{MARKER}revision:")),
            },
        }
    }

    fn inline_comments(
        &self,
        number: u64,
        findings: &[Finding],
        posted: &HashSet<Digest>,
    ) -> Option<Action> {
        let comments: Vec<_> = findings
            .iter()
            .filter(|finding| !posted.contains(&finding.key()))
            .filter_map(|finding| inline_comment(finding, self.closing))
            .take(MAX_INLINE_COMMENTS)
            .collect();
        if comments.is_empty() {
            return None;
        }

        let commit = self.commit().clone();
        let marker = self.marker(&format!("{MARKER}inline:"));
        let body =
            format!("Cordon's findings on lines of {commit}. Its comment has them all.{marker}");
        Some(Action::InlineComments {
            number,
            commit,
            body,
            comments,
        })
    }

    fn status(&self) -> Action {
        let blocking = self.count(Severity::Blocking);
        let others = self.count(Severity::Warning) + self.count(Severity::Suggestion);
        let job = self.job.id;

        let mut description = self.verdict();
        if self.mutated {
            description += ", by an operator's override";
        }
        description += &format!(": {blocking} blocking, {others} to consider (job {job})");

        Action::SetStatus {
            commit: self.commit().clone(),
            passing: self.review.verdict == Verdict::Pass,
            description,
        }
    }

    /// Returns the headline of each finding, for as many findings as fit.
    fn headlines(&self) -> Vec<String> {
        let mut headlines = Vec::new();
        let mut bytes = 0;
        let mut current_group = None;

        for (index, finding) in self.review.findings.iter().enumerate() {
            let mut headline = String::new();
            if current_group != Some(finding.severity) {
                headline += &format!("\n\n### {}", group_heading(finding.severity));
            }
            current_group = Some(finding.severity);

            let title = posted::inline(&finding.title, MAX_HEADLINE_PART);
            headline += &format!("\n\n**{}.** {title}", index + 1);
            if let Some(place) = finding.place() {
                headline += &format!(" at {}", posted::code(&place, MAX_HEADLINE_PART));
            }
            if finding.remains {
                headline += " (remains)";
            }

            bytes += headline.len();
            if bytes > MAX_HEADLINES {
                break;
            }
            headlines.push(headline);
        }
        headlines
    }

    /// Returns the comment's text. The explanations share the room that the headlines leave.
    fn text(&self, headlines: &[String]) -> String {
        let mut text = self.preamble();
        let headline_bytes: usize = headlines.iter().map(String::len).sum();
        let mut room = MAX_COMMENT.saturating_sub(text.len() + headline_bytes);
        let mut lost_an_explanation = false;

        for (headline, finding) in headlines.iter().zip(&self.review.findings) {
            // A command that is cut short is not the one that ran, so it is whole or left out.
            let mut evidence = evidence(finding);
            if !finding.in_diff {
                evidence += &suggested_change(finding, "");
            }
            if evidence.len() > room {
                evidence.clear();
                lost_an_explanation = true;
            }
            room -= evidence.len();

            let explanation = if room < SHORTEST_EXPLANATION {
                String::new()
            } else {
                paragraph(&finding.body, room.min(MAX_TEXT))
            };
            if explanation.is_empty() && !finding.body.raw().trim().is_empty() {
                lost_an_explanation = true;
            }

            room = room.saturating_sub(explanation.len());
            text += headline;
            text += &explanation;
            text += &evidence;
        }

        let unlisted = self.review.findings.len() - headlines.len();
        if unlisted > 0 {
            text += &format!("\n\n{unlisted} more findings did not fit. The operator has them.");
        } else if lost_an_explanation {
            text += "\n\nSome explanations did not fit. The operator has them.";
        }
        text
    }

    fn preamble(&self) -> String {
        let mut text = format!("## Cordon review: {}", self.verdict());

        // The slot comes before any outside text, so its first occurrence is the real one.
        if self.mutated {
            text += &format!(
                "\n\n**The reviewer changed files that it must leave alone.** \
                 An operator published its review all the same, \
                 and gave this reason: {OVERRIDE_SLOT}"
            );
        }

        let commit = self.commit();
        let branch = self.job.progress.base.branch.as_str();
        let branch = posted::code(&branch.into(), MAX_HEADLINE_PART);
        text += &format!(
            "\n\nThis is a coding agent's review of {commit}, compared with {branch}. \
             It is advice: the code under review can influence it."
        );
        if self.binary_files > 0 {
            let count = self.binary_files;
            text += &format!(" Binary files, which the diff does not show: {count}.");
        }
        match self.review.dropped_findings {
            0 => {}
            1 => text += " An operator removed one finding.",
            count => text += &format!(" An operator removed {count} findings."),
        }
        if self.review.is_reworded {
            text += " An operator reworded parts of it.";
        }

        text + &paragraph(self.summary, MAX_TEXT) + &self.since_the_last_review()
    }

    /// Returns the paragraphs that say which earlier findings are fixed, and how many remain.
    fn since_the_last_review(&self) -> String {
        let Some(Earlier { commit, fixed }) = &self.review.earlier else {
            return String::new();
        };
        let remaining = self.review.findings.iter().filter(|it| it.remains).count();

        let mut text = format!(
            "\n\n### Since the review of {commit:.10}\n\n\
             Fixed, as far as the reviewer can see: {}. \
             Still there: {remaining}.\n",
            fixed.len()
        );
        for title in fixed.iter().take(MAX_FIXED) {
            text += &format!("\n- Fixed: {}", posted::inline(title, MAX_HEADLINE_PART));
        }
        text.trim_end().into()
    }

    fn marker(&self, start: &str) -> String {
        format!("\n\n{start}{}:{} -->", self.installation, self.job.run())
    }

    fn commit(&self) -> &Sha {
        &self.job.progress.base.commit
    }

    fn verdict(&self) -> String {
        self.review.verdict.to_string().to_uppercase()
    }

    fn count(&self, severity: Severity) -> usize {
        let findings = self.review.findings.iter();
        findings
            .filter(|finding| finding.severity == severity)
            .count()
    }
}

/// Returns the finding as a comment on its line, or `None` if the diff does not show that line.
fn inline_comment(finding: &Finding, closing: &Closing) -> Option<InlineComment> {
    if !finding.in_diff {
        return None;
    }
    let path = finding.path.as_ref()?;
    let line = finding.line?;

    let title = posted::inline(&finding.title, MAX_HEADLINE_PART);
    let explanation = paragraph(&finding.body, MAX_TEXT) + &evidence(finding);
    let body = format!("**{}:** {title}{explanation}", finding.severity);
    let mut body = posted::whole_comment(&body, closing);

    // The forge applies the block as it stands, so it is posted only if nothing in it was changed.
    let block = suggested_change(finding, "suggestion");
    let with_the_block = posted::whole_comment(&format!("{body}{block}"), closing);
    let mut start_line = None;
    if with_the_block.ends_with(&block) {
        body = with_the_block;
        start_line = finding.suggestion.as_ref().and_then(|it| it.start_line);
    }

    Some(InlineComment {
        path: path.raw().into(),
        line,
        body,
        key: finding.key(),
        start_line,
    })
}

/// Returns the finding's suggestion as a block of code in this `language`, to append.
fn suggested_change(finding: &Finding, language: &str) -> String {
    let Some((suggestion, line)) = finding.suggestion.as_ref().zip(finding.line) else {
        return String::new();
    };

    let lines = match suggestion.start_line {
        Some(start) => format!("lines {start} to {line}"),
        None => format!("line {line}"),
    };
    let block = code_block(language, suggestion.code.raw());
    format!("\n\nThe reviewer suggests this for {lines}:\n\n{block}")
}

/// Returns `code` between two fences that nothing in it can close.
fn code_block(language: &str, code: &str) -> String {
    let backticks = code.split(|c| c != '`').map(str::len).max();
    let fence = "`".repeat(backticks.unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{code}\n{fence}")
}

/// Returns the outcome of the finding's command, and that command as code, to append.
fn evidence(finding: &Finding) -> String {
    let Some(Reproduction { command, result }) = &finding.reproduction else {
        return String::new();
    };

    let block = code_block("sh", &printable(command.raw()));
    let code = paragraph(&block.into(), MAX_COMMENT);
    format!("\n\n**{}**{code}", result.sentence())
}

/// Returns a quote of `text` as a paragraph to append, or nothing if the text is blank.
fn paragraph(text: &Untrusted, bytes: usize) -> String {
    let quote = posted::quoted(text, bytes);
    if quote.is_empty() {
        return String::new();
    }
    format!("\n\n{quote}")
}

fn group_heading(severity: Severity) -> &'static str {
    match severity {
        Severity::Blocking => "Blocking findings",
        Severity::Warning => "Warnings",
        Severity::Suggestion => "Suggestions",
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::domain::job::{Base, Kind, Origin, Progress};

    /// Returns the comment of a review that finds this many earlier findings fixed.
    fn comment_with_fixed(count: usize) -> String {
        let commit: Sha = "a".repeat(40).try_into().unwrap();
        let job = Job {
            id: 1,
            origin: Origin::new("acme/app", "app", Kind::Review, "Title".into(), "writer"),
            progress: Progress::queued(Base {
                branch: "main".into(),
                commit: commit.clone(),
            }),
            created_at: Timestamp::UNIX_EPOCH,
            updated_at: Timestamp::UNIX_EPOCH,
        };

        let mut review = Review::new(Verdict::Pass, Vec::new(), commit.clone());
        let fixed = (1..=count).map(|number| format!("Fault {number}").into());
        review.earlier = Some(Earlier {
            commit,
            fixed: fixed.collect(),
        });

        let report = Report {
            job: &job,
            review: &review,
            summary: &"Summary".into(),
            mutated: false,
            binary_files: 0,
            installation: "test",
            closing: &Closing::default(),
        };
        report.text(&[])
    }

    #[test]
    fn twenty_fixed_findings_are_named_and_the_rest_are_only_counted() {
        for count in [20, 21] {
            let comment = comment_with_fixed(count);
            assert_eq!(comment.matches("\n- Fixed: ").count(), 20, "{comment}");
            assert!(comment.contains(&format!("can see: {count}.")), "{comment}");
        }
    }
}
