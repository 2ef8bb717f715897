//! The editor for the text of a plan, or of one finding of a review.

use cordon_proto::{
    JobKind,
    v1::{EditRequest, Finding, Job, JobDetail, RewordedFinding, action::Write},
};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{field::Field, keys::KeyOutcome};
use crate::{describe::without_marker, request::Request};

/// Which text of a plan, or of a finding, a field holds.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    CommitMessage,
    Title,
    Body,
}

/// Edits a plan's text. It stays open until the daemon takes the edit, so a refusal loses nothing.
pub struct Editor {
    pub job: u64,
    /// The digest of the plan that is being edited.
    plan: String,
    /// The number of the finding that is being reworded, if it is one.
    pub finding: Option<u32>,
    pub fields: Vec<Field>,
    /// What each field is for, and the text that it started with.
    originals: Vec<(Role, String)>,
    /// The index of the field with the focus. One past the last field is the Save button.
    pub focus: usize,
    /// Whether the last key was an Esc that would have lost changes. A second Esc closes.
    pub warned_of_loss: bool,
}

impl Editor {
    /// Opens the editor on a job's plan. Returns `None` if the plan has no text to edit.
    pub fn of_plan(detail: &JobDetail) -> Option<Self> {
        let job = detail.job.as_ref()?;
        let summary = |label| vec![(Role::Body, Field::multiline(label, detail.summary()))];
        let fields = match job.job_kind() {
            JobKind::Review => summary("The review's summary"),
            JobKind::Investigate => summary("The analysis"),
            JobKind::Fix | JobKind::Revise | JobKind::Unknown(_) => fields_of_change(job),
        };
        Self::new(job, None, fields)
    }

    /// Opens the editor on a finding of a review. Findings are counted from 1.
    pub fn of_finding(job: &Job, number: u32, finding: &Finding) -> Option<Self> {
        let fields = vec![
            (Role::Title, Field::single_line("Title", &finding.title)),
            (Role::Body, Field::multiline("Text", &finding.body)),
        ];
        Self::new(job, Some(number), fields)
    }

    fn new(job: &Job, finding: Option<u32>, fields: Vec<(Role, Field)>) -> Option<Self> {
        let plan = job.plan.as_ref().filter(|_| !fields.is_empty())?;
        let original = |(role, field): &(Role, Field)| (*role, field.text());

        let mut editor = Self {
            job: job.id,
            plan: plan.digest.clone(),
            finding,
            originals: fields.iter().map(original).collect(),
            fields: fields.into_iter().map(|(_, field)| field).collect(),
            focus: 0,
            warned_of_loss: false,
        };
        editor.set_focus(0);
        Some(editor)
    }

    /// Handles a key. Saving with no change closes the editor, and sends nothing.
    pub fn press(&mut self, key: KeyEvent) -> KeyOutcome {
        let was_warned = self.warned_of_loss;
        self.warned_of_loss = false;

        let presses_save = key.code == KeyCode::Enter && self.save_has_focus();
        let is_ctrl_s = key.code == KeyCode::Char('s') && key.modifiers == KeyModifiers::CONTROL;
        if presses_save || is_ctrl_s {
            return match self.edit_request() {
                Some(request) => KeyOutcome::Confirmed(Request::Edit(request)),
                None => KeyOutcome::Cancelled,
            };
        }

        let stops = self.fields.len() + 1;
        match key.code {
            KeyCode::Esc if was_warned || self.edit_request().is_none() => {
                return KeyOutcome::Cancelled;
            }
            KeyCode::Esc => self.warned_of_loss = true,
            KeyCode::Tab => self.set_focus((self.focus + 1) % stops),
            KeyCode::BackTab => self.set_focus((self.focus + stops - 1) % stops),
            _ => {
                if let Some(field) = self.focused_field() {
                    field.press(key);
                }
            }
        }
        KeyOutcome::StaysOpen
    }

    /// Returns the field with the focus, or `None` if the Save button has it.
    pub fn focused_field(&mut self) -> Option<&mut Field> {
        self.fields.get_mut(self.focus)
    }

    /// Returns whether Enter would save, rather than go to a field.
    pub fn save_has_focus(&self) -> bool {
        self.focus == self.fields.len()
    }

    /// Returns a request with the fields that have changed, or `None` if none has.
    fn edit_request(&self) -> Option<EditRequest> {
        let commit_message = self.changed_text(Role::CommitMessage);
        let title = self.changed_text(Role::Title);
        let body = self.changed_text(Role::Body);
        if commit_message.is_none() && title.is_none() && body.is_none() {
            return None;
        }

        let mut request = EditRequest {
            job: self.job,
            plan: self.plan.clone(),
            commit_message,
            ..EditRequest::default()
        };
        if let Some(number) = self.finding {
            let reworded = RewordedFinding {
                number,
                title,
                body,
            };
            request.reworded_findings.push(reworded);
        } else {
            request.title = title;
            request.body = body;
        }
        Some(request)
    }

    fn changed_text(&self, role: Role) -> Option<String> {
        let index = self.originals.iter().position(|(it, _)| *it == role)?;
        let (_, original) = &self.originals[index];
        let text = self.fields[index].text();
        (text != *original).then_some(text)
    }

    fn set_focus(&mut self, focus: usize) {
        self.focus = focus;
        for (index, field) in self.fields.iter_mut().enumerate() {
            field.set_focused(index == focus);
        }
    }
}

/// Makes the fields for a commit message, and for a pull request or a revision's comment.
fn fields_of_change(job: &Job) -> Vec<(Role, Field)> {
    let mut fields = Vec::new();
    for action in job.plan.iter().flat_map(|plan| &plan.actions) {
        match &action.write {
            Some(Write::Push(push)) => {
                let message = Field::multiline("Commit message", &push.message);
                fields.push((Role::CommitMessage, message));
            }
            Some(Write::OpenPullRequest(pull)) => {
                let title = Field::single_line("Pull request title", &pull.title);
                let body = Field::multiline("Pull request text", &pull.body);
                fields.extend([(Role::Title, title), (Role::Body, body)]);
            }
            // A fix's comment only links to its pull request, and cannot be edited.
            Some(Write::Comment(comment)) if job.job_kind() == JobKind::Revise => {
                let body = Field::multiline("Comment", without_marker(&comment.body));
                fields.push((Role::Body, body));
            }
            _ => {}
        }
    }
    fields
}
