//! Editing a plan's text. It stays open until the daemon has taken the change, so a refusal loses nothing.

use cordon_proto::v1::{EditRequest, Job, action::Write};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::Field;
use crate::request::Request;

pub struct Editor {
    pub job: u64,
    plan: String,
    /// The commit message and, if there is a pull request, its title and text.
    pub fields: Vec<Field>,
    originals: Vec<String>,
    /// A field, or past the last one the button that saves.
    pub focus: usize,
    /// Esc was pressed once, with changes that it would lose.
    pub leaving: bool,
}

impl Editor {
    pub fn of(job: &Job) -> Option<Self> {
        let plan = job.plan.as_ref()?;
        let fields = plan.actions.iter().flat_map(|action| match &action.write {
            Some(Write::Push(push)) => vec![Field::new("Commit message", &push.message, true)],
            Some(Write::OpenPullRequest(pull)) => vec![
                Field::new("Pull request title", &pull.title, false),
                Field::new("Pull request text", &pull.body, true),
            ],
            _ => Vec::new(),
        });
        let fields: Vec<_> = fields.collect();
        let originals = fields.iter().map(Field::text).collect();
        let mut editor = Self {
            job: job.id,
            plan: plan.digest.clone(),
            fields,
            originals,
            focus: 0,
            leaving: false,
        };
        editor.move_focus(0);
        Some(editor)
    }

    /// `Some(None)` when it is to close.
    pub fn press(&mut self, key: KeyEvent) -> Option<Option<Request>> {
        let was_leaving = std::mem::take(&mut self.leaving);
        let [commit_message, title, body] = [0, 1, 2].map(|index| {
            self.fields
                .get(index)
                .map(Field::text)
                .filter(|text| *text != self.originals[index])
        });
        let unchanged = [&commit_message, &title, &body]
            .iter()
            .all(|text| text.is_none());
        let saves = key.code == KeyCode::Enter && self.focus == self.fields.len()
            || key.code == KeyCode::Char('s') && key.modifiers == KeyModifiers::CONTROL;
        match key.code {
            _ if saves && unchanged => return Some(None),
            _ if saves => {
                return Some(Some(Request::Edit(EditRequest {
                    job: self.job,
                    plan: self.plan.clone(),
                    commit_message,
                    title,
                    body,
                })));
            }
            KeyCode::Esc if unchanged || was_leaving => return Some(None),
            KeyCode::Esc => self.leaving = true,
            KeyCode::Tab => self.move_focus(1),
            KeyCode::BackTab => self.move_focus(self.fields.len()),
            _ => self.fields.get_mut(self.focus)?.press(key),
        }
        None
    }

    fn move_focus(&mut self, by: usize) {
        self.focus = (self.focus + by) % (self.fields.len() + 1);
        self.fields
            .iter_mut()
            .enumerate()
            .for_each(|(index, field)| field.focus(index == self.focus));
    }
}
