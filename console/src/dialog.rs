//! The question before a decision. It swallows every key, and starts on Cancel.

use cordon_proto::v1::{Decision, Job, JobDetail};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::style::Style;
use ratatui_textarea::TextArea;

use crate::{
    describe::{self, Line, Tone},
    link::Request,
    text::is_unsafe,
};

pub struct Dialog {
    pub decision: Decision,
    /// As it was on the screen. An approval names this job's digest, whatever happens meanwhile.
    pub job: Job,
    pub lines: Vec<Line>,
    pub input: Option<(&'static str, TextArea<'static>)>,
    pub confirming: bool,
}

pub enum Answer {
    Undecided,
    Cancelled,
    Confirmed(Request),
}

impl Dialog {
    pub fn new(decision: Decision, job: &Job, detail: Option<&JobDetail>) -> Self {
        let plain = |text: &str| Line::new(Tone::Plain, text);
        let mut lines = vec![Line::new(Tone::Heading, format!("{}: {}", job.source(), job.title)), plain("")];
        let mut question = None;
        match decision {
            Decision::Approve => {
                lines.extend(job.detail.iter().map(|why| Line::new(Tone::Caution, format!("! {why}"))));
                lines.extend(detail.into_iter().flat_map(describe::cautions));
                if let Some(plan) = &job.plan {
                    let will = if plan.actions.is_empty() {
                        "publishes nothing. It accepts the result."
                    } else {
                        "will:"
                    };
                    lines.push(plain(&format!("Plan {:.12}… {will}", plan.digest)));
                    lines.extend(
                        plan.actions.iter().map(|action| plain(&format!("- {}", describe::headline(action)))),
                    );
                }
                question = job.reason.as_ref().map(|_| "Your reason to override (required)");
            }
            Decision::Retry => {
                lines.push(plain(
                    "The worker starts again, against today's code. Its earlier work is dropped.",
                ));
                question = Some("A note for the worker (optional)");
            }
            Decision::Discard => {
                lines.push(plain("Nothing more is published, and a kept workspace is deleted."))
            }
            Decision::Kill | Decision::Unspecified => {
                lines.push(plain("The job stops now, and its worker's changes are lost."))
            }
        }
        let input = question.map(|question| {
            let mut area = TextArea::default();
            area.set_cursor_line_style(Style::new());
            (question, area)
        });
        Self { decision, job: job.clone(), lines, input, confirming: false }
    }

    pub fn verb(&self) -> &'static str {
        match self.decision {
            Decision::Approve => "Approve",
            Decision::Retry => "Retry",
            Decision::Discard => "Discard",
            Decision::Kill | Decision::Unspecified => "Kill",
        }
    }

    pub fn press(&mut self, key: KeyEvent) -> Answer {
        match (key.code, &mut self.input) {
            (KeyCode::Esc, _) => return Answer::Cancelled,
            (KeyCode::Enter, _) if !self.confirming => return Answer::Cancelled,
            (KeyCode::Enter, _) => return self.confirm(),
            (KeyCode::Tab | KeyCode::BackTab, _) | (KeyCode::Left | KeyCode::Right, None) => {
                self.confirming ^= true
            }
            (KeyCode::Char(c), _) if is_unsafe(c) => {}
            (_, Some((_, area))) => drop(area.input(key)),
            (_, None) => {}
        }
        Answer::Undecided
    }

    pub fn paste(&mut self, text: &str) {
        if let Some((_, area)) = &mut self.input {
            area.insert_str(text.replace(is_unsafe, " "));
        }
    }

    fn confirm(&self) -> Answer {
        let text = self.input.as_ref().map(|(_, area)| area.lines().join(" ").trim().to_owned());
        if self.decision == Decision::Approve && text.as_deref() == Some("") {
            return Answer::Undecided;
        }
        let plan = self.job.plan.as_ref().map(|plan| plan.digest.clone()).unwrap_or_default();
        Answer::Confirmed(Request::Decide { decision: self.decision, job: self.job.id, plan, text })
    }
}
