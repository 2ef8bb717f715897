//! Writes the commit message, the title and the description of a change.

use super::provenance;
use crate::domain::{
    job::{kind::Kind, record::Job, verification::Verification},
    plan::{action::Action, marker::marker_of, record::Plan, worker_result::WorkerResult},
    sandbox::spec::StepSpec,
    text::{
        posted::{self, Closing},
        untrusted::Untrusted,
    },
};

/// The line that introduces what a worker wrote.
pub(super) const OWN_WORDS: &str = "In its own words, which Cordon has not checked:";
const UNFILLED_TEMPLATE: &str = "The repository's template, which it did not fill in:";
const NOTE_START: &str = "An operator ";
const UNFINISHED: &str = "An operator took the changes of a run that the agent did not finish.";
const MAX_BRANCH: usize = 300;
const MAX_TITLE: usize = 160;
const MAX_MESSAGE: usize = 8 << 10;
const MAX_SUMMARY: usize = 16 << 10;

/// The words of a change, ready to post. They outlast a change of conventions.
#[derive(Clone)]
pub struct Texts {
    /// The commit message.
    pub message: String,
    /// The title of a fix's pull request.
    pub(super) title: String,
    /// The text of a fix's pull request, or of a revision's comment.
    pub(super) body: String,
    /// A revision's replies in review threads.
    pub replies: Vec<Action>,
}

impl Texts {
    /// Writes the texts from a worker's result. `template` is the repository's, for pull requests.
    ///
    /// `agent` is the spec of the run that gave the result.
    pub fn new(
        job: &Job,
        agent: &StepSpec,
        result: &WorkerResult,
        template: Option<Untrusted>,
        closing: &Closing,
    ) -> Self {
        Self {
            message: commit_message(job, result, closing),
            title: title(job, result, closing),
            body: body(job, agent, result, template, closing),
            replies: Vec::new(),
        }
    }

    /// Reads the texts back from a plan, with an operator's edits.
    ///
    /// Returns `None` if the plan pushes nothing.
    pub fn of(job: &Job, plan: &Plan) -> Option<Self> {
        let Some(Action::Push { message, .. }) = plan.actions.first() else {
            return None;
        };
        let mut replies = plan.actions.clone();
        replies.retain(|action| matches!(action, Action::Reply { .. }));
        let mut texts = Self {
            replies,
            message: message.clone(),
            title: String::new(),
            body: String::new(),
        };

        match plan.actions.get(1) {
            Some(Action::OpenPullRequest { title, body, .. }) => {
                texts.title = title.clone();
                texts.body = body.clone();
            }
            Some(Action::Comment { body, .. }) => {
                let without_marker = body.strip_suffix(marker_of(body))?;
                texts.body = without_marker.trim_end().into();
            }
            _ => {}
        }

        // The old conventions put the keyword there. The next plan follows its own conventions.
        if !plan.closes_its_issue() {
            texts.replace_keyword(job, "Closes", "For");
        }
        Some(texts)
    }

    /// Writes the texts for the changes of a run that gave no result, or no success.
    pub fn of_unfinished_work(job: &Job, agent: &StepSpec, closing: &Closing) -> Self {
        let result = WorkerResult {
            summary: job.progress.latest_run.summary.clone().unwrap_or_default(),
            ..WorkerResult::default()
        };
        let mut texts = Self::new(job, agent, &result, None, closing);
        texts.add_note(UNFINISHED);
        texts
    }

    /// Adds a sentence about what an operator did, after the first paragraph and any earlier notes.
    ///
    /// The sentence must start with "An operator", and be safe to post.
    pub fn add_note(&mut self, note: &str) {
        self.body = with_note(&self.body, note);
    }

    /// Changes the word before the issue's number, if the body starts with `from` and that number.
    pub(super) fn replace_keyword(&mut self, job: &Job, from: &str, to: &str) {
        let number = job.origin.number().unwrap_or_default();
        if self.body.starts_with(&format!("{from} #{number}.")) {
            self.body = self.body.replacen(from, to, 1);
        }
    }
}

/// Returns an operator's `new` text, with what the `old` one said about changes to the commit.
pub fn with_notes_of(old: &str, new: &str) -> String {
    let missing = notes_in(old).filter(|note| !new.contains(note));
    missing.fold(new.into(), |body, note| with_note(&body, note))
}

fn with_note(body: &str, note: &str) -> String {
    let mut paragraphs: Vec<_> = body.split("\n\n").collect();
    if notes_in(body).last() != Some(note) {
        paragraphs.insert(1 + notes_in(body).count(), note);
    }
    paragraphs.join("\n\n")
}

fn notes_in(body: &str) -> impl Iterator<Item = &str> {
    let after_the_first = body.split("\n\n").skip(1);
    after_the_first.take_while(|paragraph| paragraph.starts_with(NOTE_START))
}

/// Returns the worker's commit message, made safe to post. The title stands in for a blank message.
pub fn commit_message(job: &Job, result: &WorkerResult, closing: &Closing) -> String {
    if let Some(merges) = &job.progress.next_run.merges {
        let subject = format!("Merge {} into {}", merges.branch, job.progress.base.branch);
        let whole = format!("{subject}\n\n{}", result.commit_message.raw());
        return posted::plain(&whole.into(), MAX_MESSAGE, closing);
    }

    let message = posted::plain(&result.commit_message, MAX_MESSAGE, closing);
    if message.is_empty() {
        return title(job, result, closing);
    }
    message
}

/// Returns `lead` and `quote` as paragraphs to append, or nothing if the quote is empty.
pub(super) fn section(lead: &str, quote: &str) -> String {
    if quote.is_empty() {
        return String::new();
    }
    format!("\n\n{lead}\n\n{quote}")
}

fn title(job: &Job, result: &WorkerResult, closing: &Closing) -> String {
    let candidates = [
        &result.pull_request_title,
        &result.commit_message,
        &job.origin.title,
    ];
    candidates
        .into_iter()
        .map(|text| posted::one_line(text, MAX_TITLE, closing))
        .find(|title| !title.is_empty())
        .unwrap_or_else(|| format!("Cordon job {}", job.id))
}

fn body(
    job: &Job,
    agent: &StepSpec,
    result: &WorkerResult,
    template: Option<Untrusted>,
    closing: &Closing,
) -> String {
    let is_a_fix = job.origin.kind == Kind::Fix;
    let mut body = [
        opening(job),
        provenance::paragraph(job, agent),
        Verification::paragraphs(job.verification()),
    ]
    .join("\n\n");

    if !is_a_fix {
        body += &section(OWN_WORDS, &posted::quoted(&result.summary, MAX_SUMMARY));
        return posted::whole_comment(&body, closing);
    }

    let described = |text| posted::description(text, MAX_SUMMARY, closing);
    let own_body = described(&result.pull_request_body);
    if !own_body.is_empty() {
        return body + &section(OWN_WORDS, &own_body);
    }

    body += &section(OWN_WORDS, &described(&result.summary));
    body += &section(UNFILLED_TEMPLATE, &described(&template.unwrap_or_default()));
    posted::whole_description(&body)
}

/// Returns the paragraph that says what a change is.
fn opening(job: &Job) -> String {
    let progress = &job.progress;
    if let Some(merges) = &progress.next_run.merges {
        let branch = posted::code(&merges.branch.as_str().into(), MAX_BRANCH);
        let how = if progress.latest_run.had_no_agent {
            "There was no conflict."
        } else {
            "The two did not fit together, and a coding agent mended that."
        };
        return format!("Cordon merged {branch} into this branch. {how}");
    }

    let written = "A coding agent wrote this change in a Cordon run.";
    match job.origin.number() {
        None => format!("Cordon's operator asked for this. {written}"),
        Some(number) if job.origin.kind == Kind::Fix => format!("For #{number}. {written}"),
        Some(_) => "Cordon pushed a revision, which a coding agent wrote.".into(),
    }
}

/// Returns the comment of a revision that changes nothing, without its marker.
pub(super) fn without_a_change(summary: &Untrusted, closing: &Closing) -> String {
    let opening = "A coding agent looked at what was asked, and changed nothing.";
    let said = section(OWN_WORDS, &posted::quoted(summary, MAX_SUMMARY));
    posted::whole_comment(&format!("{opening}{said}"), closing)
}
