//! Lays out a job as a row, for both the inbox and the list of all jobs.

use cordon_proto::{
    ProofVerdict, Verdict,
    v1::{Job, State as JobState},
};
use ratatui::{
    style::{Style, Stylize},
    text::{Line, Span},
};
use unicode_width::UnicodeWidthStr;

use super::widgets::{age, table_cell};
use crate::{state::State, text::visible};

/// The room that the cursor, the mark, the gaps and the age take in a row.
const FIXED_WIDTH: usize = 14;

/// The width of each column, for one page of jobs.
#[derive(Clone, Copy)]
pub struct Columns {
    pub id: usize,
    /// The state's width with the gap after it, or 0 in a list that shows no state.
    pub state: usize,
    pub kind: usize,
    pub source: usize,
    pub title: usize,
}

impl Columns {
    /// Fits the columns to a page of jobs. The title gets the room that is left.
    pub fn fit(jobs: &[Job], row_width: u16, state: usize) -> Self {
        let row_width = usize::from(row_width);
        let id = widest("JOB", jobs, |job| job.id.to_string());
        let kind = widest("KIND", jobs, Job::gist);
        let source = widest("FROM", jobs, Job::source).min(row_width / 4);
        Self {
            id,
            state,
            kind,
            source,
            title: row_width.saturating_sub(id + state + kind + source + FIXED_WIDTH),
        }
    }

    /// Makes a job's row. `state_cell` goes after the id, in a list that shows the state.
    pub fn row(self, job: &Job, state_cell: Option<Span<'static>>, state: &State) -> Line<'static> {
        let mut row = Line::default();
        if state.is_marked(job) {
            row.push_span("*".magenta().bold());
        } else {
            row.push_span(" ");
        }
        row.push_span(format!("{:>width$}  ", job.id, width = self.id));
        row.extend(state_cell);

        let kind = table_cell(&job.gist(), self.kind);
        row.push_span(Span::styled(kind, verdict_style(job)));
        row.push_span(table_cell(&job.source(), self.source));

        // What is unusual takes its room from the title.
        let triage = job.triage.as_ref();
        match triage.and_then(|triage| unusual(&triage.unusual, self.title / 2)) {
            Some(text) => {
                let room = self.title.saturating_sub(text.width() + 2);
                row.push_span(table_cell(&job.title, room));
                row.push_span(format!("{text}  ").yellow());
            }
            None => row.push_span(table_cell(&job.title, self.title)),
        }

        let since = triage.map_or(job.updated_at, |triage| triage.waiting_since);
        row.push_span(age(since, state.now).dim());
        row
    }
}

/// Names as many unusual things as fit, and counts the others. The first is always named.
fn unusual(words: &[String], columns: usize) -> Option<String> {
    let naming = |count: usize| {
        let named = visible(&words[..count].join(", "));
        match words.len() - count {
            0 => format!("! {named}"),
            more => format!("! {named} +{more}"),
        }
    };
    let mut texts = (1..=words.len()).rev().map(naming);
    let shortest = texts.next_back()?;
    Some(
        texts
            .find(|text| text.width() <= columns)
            .unwrap_or(shortest),
    )
}

/// Returns the width that a column needs for its heading and for the text of each job.
pub fn widest(heading: &str, jobs: &[Job], text: impl Fn(&Job) -> String) -> usize {
    jobs.iter()
        .map(|job| text(job).width())
        .fold(heading.len(), usize::max)
}

/// Returns the colour for a job's state.
pub fn state_style(job: &Job) -> Style {
    match job.state() {
        JobState::AwaitingApproval => match job.proof_verdict() {
            Some(ProofVerdict::Proven) => Style::new().green(),
            Some(ProofVerdict::Weakened) => Style::new().red().bold(),
            _ => Style::new().yellow(),
        },
        JobState::NeedsAttention | JobState::Failed => Style::new().red(),
        JobState::Preparing | JobState::Running | JobState::Inspecting | JobState::Publishing => {
            Style::new().cyan()
        }
        JobState::Done if job.has_a_conflicting_pull() => Style::new().yellow(),
        JobState::Done => Style::new().green(),
        _ => Style::new(),
    }
}

fn verdict_style(job: &Job) -> Style {
    match job.review_verdict() {
        // The verdict of a job that needs attention is in doubt.
        Some(_) if job.reason.is_some() => Style::new().yellow(),
        Some(Verdict::Pass) => Style::new().green(),
        Some(Verdict::Fail | Verdict::Unknown(_)) => Style::new().red(),
        None => Style::new(),
    }
}
