//! The editor for a plan's commit message and pull request text.

use cordon_proto::v1::{EditRequest, Job, action::Write};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{field::Field, keys::KeyOutcome};
use crate::request::Request;

// The index of each field. A plan pushes before it opens a pull request.
const COMMIT_MESSAGE: usize = 0;
const TITLE: usize = 1;
const BODY: usize = 2;

/// Edits a plan's text. It stays open until the daemon takes the edit, so a refusal loses nothing.
pub struct Editor {
    pub job: u64,
    /// The digest of the plan that is being edited.
    plan: String,
    /// The commit message and, if the plan opens a pull request, its title and text.
    pub fields: Vec<Field>,
    /// The text that each field started with.
    originals: Vec<String>,
    /// The index of the field with the focus. One past the last field is the Save button.
    pub focus: usize,
    /// Whether the last key was an Esc that would have lost changes. A second Esc closes.
    pub warned_of_loss: bool,
}

impl Editor {
    /// Opens the editor on a job's plan. Returns `None` if the job has no plan.
    pub fn new(job: &Job) -> Option<Self> {
        let plan = job.plan.as_ref()?;
        let mut fields = Vec::new();
        for action in &plan.actions {
            match &action.write {
                Some(Write::Push(push)) => {
                    fields.push(Field::multiline("Commit message", &push.message));
                }
                Some(Write::OpenPullRequest(pull)) => {
                    fields.push(Field::single_line("Pull request title", &pull.title));
                    fields.push(Field::multiline("Pull request text", &pull.body));
                }
                _ => {}
            }
        }

        let mut editor = Self {
            job: job.id,
            plan: plan.digest.clone(),
            originals: fields.iter().map(Field::text).collect(),
            fields,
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
        let commit_message = self.changed_text(COMMIT_MESSAGE);
        let title = self.changed_text(TITLE);
        let body = self.changed_text(BODY);
        if commit_message.is_none() && title.is_none() && body.is_none() {
            return None;
        }

        Some(EditRequest {
            drop_findings: Vec::new(),
            reworded_findings: Vec::new(),
            job: self.job,
            plan: self.plan.clone(),
            commit_message,
            title,
            body,
        })
    }

    fn changed_text(&self, index: usize) -> Option<String> {
        let text = self.fields.get(index)?.text();
        (text != self.originals[index]).then_some(text)
    }

    fn set_focus(&mut self, focus: usize) {
        self.focus = focus;
        for (index, field) in self.fields.iter_mut().enumerate() {
            field.set_focused(index == focus);
        }
    }
}
