//! The plans of a fix, a revision and an investigation.

use super::{
    ANALYSIS_MARKER, Action, MARKER, OVERRIDE_SLOT, PULL_REQUEST_SLOT, Plan, marker_of,
    worker_result::WorkerResult,
};
use crate::domain::{
    ids::Sha,
    job::{Job, Kind},
    text::{hidden::visible_text, posted, untrusted::Untrusted},
};

const MAX_TITLE: usize = 160;
const MAX_MESSAGE: usize = 8 << 10;
const MAX_SUMMARY: usize = 16 << 10;
const MAX_ANALYSIS: usize = 50 << 10;
const OWN_WORDS: &str = "In its own words, which Cordon has not checked:";

/// How a repository wants its branches and pull requests.
#[derive(Clone, Debug)]
pub struct Conventions {
    pub branch_prefix: String,
    pub close_issue: CloseIssue,
    pub draft: bool,
    pub labels: Vec<String>,
    pub reviewers: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum CloseIssue {
    OnPublish,
    OnMerge,
}

/// The words of a change, ready to post. They outlast a change of conventions.
#[derive(Default)]
pub struct Texts {
    pub message: String,
    title: String,
    /// Of a fix's pull request, or of a revision's comment.
    body: String,
}

impl Texts {
    /// `template` is the repository's, for pull requests.
    pub fn new(job: &Job, claim: &WorkerResult, template: Option<Untrusted>) -> Self {
        let mut body = match (job.origin.kind, job.origin.number()) {
            (Kind::Fix, Some(number)) => {
                format!("For #{number}. A coding agent wrote this change in a Cordon run.")
            }
            _ => "Cordon pushed a revision, which a coding agent wrote.".into(),
        };
        body.extend(
            job.verification()
                .map(|verification| format!("\n\n{}", verification.paragraph())),
        );
        let filled = Some(&claim.pull_request_body)
            .filter(|text| job.origin.kind == Kind::Fix && !text.raw().trim().is_empty());
        body += &section(OWN_WORDS, filled.unwrap_or(&claim.summary), MAX_SUMMARY);
        if let (Some(template), None) = (template, filled) {
            body += &section(
                "The repository's template, which it did not fill in:",
                &visible_text(&template),
                MAX_SUMMARY,
            );
        }
        Self {
            message: commit_message(job, claim),
            title: title(job, claim),
            body,
        }
    }

    /// With whatever an operator has edited. `None` if the plan pushes nothing.
    pub fn of(job: &Job, plan: &Plan) -> Option<Self> {
        let mut texts = match plan.actions.first()? {
            Action::Push { message, .. } => Self {
                message: message.clone(),
                ..Self::default()
            },
            _ => return None,
        };
        match plan.actions.get(1) {
            Some(Action::OpenPullRequest { title, body, .. }) => {
                (texts.title, texts.body) = (title.clone(), body.clone())
            }
            Some(Action::Comment { body, .. }) => {
                texts.body = body.strip_suffix(marker_of(body))?.trim_end().into()
            }
            _ => {}
        }
        if !plan.closes_its_issue() {
            texts.relink(job, ["Closes", "For"]);
        }
        Some(texts)
    }

    fn relink(&mut self, job: &Job, [from, to]: [&str; 2]) {
        let link = |word| format!("{word} #{}.", job.origin.number().unwrap_or_default());
        if self.body.starts_with(&link(from)) {
            self.body = self.body.replacen(from, to, 1);
        }
    }
}

impl Plan {
    pub fn for_change(
        job: &Job,
        mut texts: Texts,
        commit: Sha,
        conventions: &Conventions,
        installation: &str,
    ) -> Self {
        let Conventions {
            branch_prefix,
            close_issue,
            draft,
            labels,
            reviewers,
        } = conventions.clone();
        if close_issue == CloseIssue::OnMerge {
            texts.relink(job, ["For", "Closes"]);
        }
        let (
            Texts {
                message,
                title,
                body,
            },
            base,
        ) = (texts, job.progress.base.clone());
        let marker = format!("{MARKER}{installation}:{}:{commit} -->", job.id);
        let push = |branch, onto| Action::Push {
            branch,
            commit: commit.clone(),
            message,
            onto,
        };
        let actions = match (job.origin.kind, job.origin.number()) {
            (_, None) => vec![push(
                format!("{branch_prefix}job-{}-{commit:.10}", job.id),
                None,
            )],
            (Kind::Revise, Some(number)) => {
                vec![
                    push(base.branch, Some(base.commit)),
                    Action::Comment {
                        number,
                        body: format!("{body}\n\n{marker}"),
                    },
                ]
            }
            (_, Some(number)) => {
                let head = format!("{branch_prefix}issue-{number}-{commit:.10}");
                let comment =
                    format!("Cordon opened #{PULL_REQUEST_SLOT} for this issue.\n\n{marker}");
                let actions = [
                    Some(push(head.clone(), None)),
                    Some(Action::OpenPullRequest {
                        head,
                        base: base.branch,
                        title,
                        body,
                        draft,
                    }),
                    (!labels.is_empty()).then_some(Action::AddLabels { number: 0, labels }),
                    (!reviewers.is_empty()).then_some(Action::RequestReviews {
                        number: 0,
                        reviewers,
                    }),
                    Some(Action::Comment {
                        number,
                        body: comment,
                    }),
                    (close_issue == CloseIssue::OnPublish).then_some(Action::CloseIssue { number }),
                ];
                actions.into_iter().flatten().collect()
            }
        };
        Self::new(job, None, actions)
    }

    /// `mutated` says that it can be published only with an override.
    pub fn for_investigation(
        job: &Job,
        number: u64,
        analysis: &Untrusted,
        mutated: bool,
        installation: &str,
    ) -> Self {
        let mut body = format!(
            "A coding agent looked into this in a Cordon run, at {}.",
            job.progress.base.commit
        );
        if mutated {
            body += &format!(
                "\n\n**It changed files that it must leave alone.** An operator published this all the same, and gave this reason: {OVERRIDE_SLOT}"
            );
        }
        body += &section(OWN_WORDS, analysis, MAX_ANALYSIS);
        body += &format!("\n\n{ANALYSIS_MARKER}{installation}:{} -->", job.run());
        Self::new(job, None, vec![Action::Comment { number, body }])
    }
}

/// Empty if the text is.
fn section(lead: &str, text: &Untrusted, bytes: usize) -> String {
    let quote = posted::quoted(text, bytes);
    if quote.is_empty() {
        quote
    } else {
        format!("\n\n{lead}\n\n{quote}")
    }
}

pub fn commit_message(job: &Job, claim: &WorkerResult) -> String {
    let message = posted::plain(&claim.commit_message, MAX_MESSAGE);
    if message.is_empty() {
        title(job, claim)
    } else {
        message
    }
}

fn title(job: &Job, claim: &WorkerResult) -> String {
    [
        &claim.pull_request_title,
        &claim.commit_message,
        &job.origin.title,
    ]
    .into_iter()
    .map(|text| posted::one_line(text, MAX_TITLE))
    .find(|title| !title.is_empty())
    .unwrap_or_else(|| format!("Cordon job {}", job.id))
}
