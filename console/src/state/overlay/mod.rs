//! The windows and prompts that open over a screen. An open overlay takes every key.

mod approval;
mod asking;
mod dialog;
mod editor;
mod field;
mod keys;
mod questions;
mod reworking;

pub use approval::confirm_approvals;
pub use asking::confirm_offered_answer;
pub use dialog::{Dialog, Focus};
pub use editor::Editor;
pub use field::Field;
pub use keys::{KeyOutcome, scroll_distance};
pub use questions::{
    confirm_allow, confirm_answer, confirm_decision, confirm_pause, confirm_stop_all,
};
pub use reworking::{
    confirm_drop_file, confirm_drop_finding, confirm_drop_hunk, confirm_resolution,
};

use super::{
    pane::Pane,
    triage::{InboxFilter, InboxOrder},
};
use crate::{action::FindingChange, describe::Line, request::Work};

/// What is open over the screen. There is at most one at a time.
pub enum Overlay {
    /// A text to read, such as the help.
    Text {
        title: String,
        pane: Pane,
    },
    Dialog(Dialog),
    Editor(Editor),
    Picker(Picker),
    Prompt(Prompt),
}

/// A list to choose one item from.
pub struct Picker {
    pub title: &'static str,
    /// The line that each item shows, and what choosing it does.
    pub items: Vec<(Line, Choice)>,
    /// The index of the selected item.
    pub row: usize,
}

/// What choosing an item of a picker does.
#[derive(Clone)]
pub enum Choice {
    /// Go to the file that starts at this offset of the patch.
    File(u64),
    /// Narrow the list of all jobs by the filter with this index.
    Filter(usize),
    /// Narrow the inbox.
    InboxFilter(InboxFilter),
    /// Sort the inbox.
    InboxOrder(InboxOrder),
    /// Drop or reword the finding of this plan that has this number.
    Finding(FindingChange, Work, u32),
    /// Ask to confirm that the job may reach this destination.
    Allow(String),
    /// Ask to confirm that the job goes on with the stranger's answer that has this id.
    Answer(String),
    /// Put this text on the clipboard.
    Copy(String),
}

/// One line to type in, at the bottom of the screen.
pub struct Prompt {
    pub kind: PromptKind,
    pub field: Field,
}

/// What the text of a prompt is for.
#[derive(Clone, Copy, PartialEq)]
pub enum PromptKind {
    /// A search of all jobs, which narrows the list with each key.
    SearchJobs,
    /// A search of the tab that is shown.
    SearchTab,
    /// The number of an issue or a pull request to ask about.
    Why,
}

impl Overlay {
    /// Makes a window that shows lines of text.
    pub fn text(title: impl Into<String>, lines: Vec<Line>) -> Self {
        Self::Text {
            title: title.into(),
            pane: Pane::of(lines),
        }
    }

    /// Makes an empty prompt, with the label for its kind.
    pub fn prompt(kind: PromptKind) -> Self {
        let label = match kind {
            PromptKind::SearchJobs => "Search all jobs",
            PromptKind::SearchTab => "Search",
            PromptKind::Why => "Number of the issue or pull request",
        };
        let field = Field::single_line(label, "");
        Self::Prompt(Prompt { kind, field })
    }
}
