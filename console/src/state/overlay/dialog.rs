//! The dialog that confirms an order. It names its jobs, and starts on Cancel.

use cordon_proto::v1::{Decision, Job};
use crossterm::event::{KeyCode, KeyEvent};

use super::{
    field::Field,
    keys::{KeyOutcome, scroll_distance},
};
use crate::{
    describe::{Line, Tone},
    request::{Order, Request},
    state::{open_job::work_of, pane::Pane},
};

/// How many rows a page key scrolls the dialog's text.
const PAGE_ROWS: isize = 5;

/// Asks whether to give an order, with a button for Cancel and a button for the order.
pub struct Dialog {
    /// The label of the order's button, and the start of the title, such as `Approve`.
    pub verb: &'static str,
    /// The rest of the title, such as `job 3`.
    pub subject: String,
    /// The text that says what the order does.
    pub pane: Pane,
    /// A field for a note, a reason or a typed confirmation.
    pub field: Option<Field>,
    pub focus: Focus,
    /// Why the order can no longer be confirmed.
    pub stale_reason: Option<String>,
    /// An approval names the digest that was on the screen, whatever happens meanwhile.
    order: Order,
    /// The jobs as they were on the screen when the dialog opened.
    jobs: Vec<Job>,
}

/// What Enter acts on.
#[derive(Clone, Copy, PartialEq)]
pub enum Focus {
    Cancel,
    /// The operator has typed in the field, and has chosen no button since.
    Field,
    /// The order's button.
    Confirm,
}

impl Dialog {
    /// Makes a dialog that names `jobs`, and then shows `explanation`.
    pub(super) fn new(
        verb: &'static str,
        order: Order,
        jobs: &[&Job],
        explanation: Vec<Line>,
    ) -> Self {
        let mut lines = Vec::new();
        for job in jobs {
            let mut heading = format!("{}: {}", job.source(), job.title);
            if jobs.len() > 1 {
                heading = format!("{}  {heading}", job.id);
            }
            lines.push(Line::new(Tone::Heading, heading));
        }
        if !lines.is_empty() {
            lines.push(Line::blank());
        }
        lines.extend(explanation);
        Self::with_text(verb, order, jobs, lines)
    }

    /// Makes a dialog about `jobs` that shows only `lines`, which must name them.
    pub(super) fn with_text(
        verb: &'static str,
        order: Order,
        jobs: &[&Job],
        lines: Vec<Line>,
    ) -> Self {
        let subject = match jobs {
            [job] => format!("job {}", job.id),
            _ => format!("{} jobs", jobs.len()),
        };
        Self {
            verb,
            subject,
            pane: Pane::of(lines),
            field: None,
            focus: Focus::Cancel,
            stale_reason: None,
            order,
            jobs: jobs.iter().copied().cloned().collect(),
        }
    }

    /// Handles a key. Only Enter confirms: on the order's button, or after a note for a retry.
    pub fn press(&mut self, key: KeyEvent) -> KeyOutcome {
        match (key.code, &mut self.field) {
            (KeyCode::Esc, _) => return KeyOutcome::Cancelled,
            (KeyCode::Enter, _) => return self.press_enter(),
            (KeyCode::Tab | KeyCode::BackTab, _) | (KeyCode::Left | KeyCode::Right, None) => {
                self.choose_other_button();
            }
            (KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown, _) | (_, None) => {
                if let Some(distance) = scroll_distance(key.code, PAGE_ROWS) {
                    self.scroll(distance);
                }
            }
            (_, Some(field)) => {
                field.press(key);
                self.note_typing();
            }
        }
        KeyOutcome::StaysOpen
    }

    /// Takes the focus off Cancel once the field has text, so that Enter does not lose that text.
    pub fn note_typing(&mut self) {
        if self.focus == Focus::Confirm || self.stale_reason.is_some() {
            return;
        }
        let has_text = self.field.as_ref().is_some_and(|it| !it.text().is_empty());
        self.focus = if has_text {
            Focus::Field
        } else {
            Focus::Cancel
        };
    }

    /// Returns whether Enter gives the order from the field. A riskier order needs its button.
    pub fn confirms_from_field(&self) -> bool {
        self.focus == Focus::Field && matches!(self.order, Order::Retry { .. })
    }

    /// Makes the dialog stale if one of its jobs has changed in a way that matters to the order.
    ///
    /// `cause` says what happened, and who did it.
    pub fn note_change(&mut self, job: &Job, cause: &str) {
        if self.stale_reason.is_none() && self.is_outdated_by(job) {
            self.make_stale(format!(
                "Job {} has changed ({cause}). Cancel, and look again.",
                job.id
            ));
        }
    }

    /// Takes the order's button away for good, and shows the reason.
    pub fn make_stale(&mut self, reason: String) {
        self.stale_reason = Some(reason);
        self.focus = Focus::Cancel;
    }

    fn is_outdated_by(&self, now: &Job) -> bool {
        let Some(before) = self.jobs.iter().find(|job| job.id == now.id) else {
            return false;
        };
        match &self.order {
            Order::Answer { request, .. } => !now.held.iter().any(|held| held.id == *request),
            Order::Allow { .. } => false,
            Order::Kill(_) => !now.allows(Decision::Kill),
            _ => {
                before.state != now.state
                    || before.run != now.run
                    || work_of(before) != work_of(now)
            }
        }
    }

    fn scroll(&mut self, mut distance: isize) {
        // A jump to the end would pass over jobs that are about to be approved.
        if matches!(self.order, Order::ApproveEach(_)) {
            distance = distance.min(self.pane.height() as isize);
        }
        self.pane.scroll(distance);
    }

    fn press_enter(&mut self) -> KeyOutcome {
        match self.focus {
            Focus::Cancel => return KeyOutcome::Cancelled,
            Focus::Field if !self.confirms_from_field() => {
                self.choose_other_button();
                return KeyOutcome::StaysOpen;
            }
            Focus::Field | Focus::Confirm => {}
        }

        let text = self.field.as_ref().map(Field::text);
        let has_required_text = match self.order {
            // An approval has a field only if it is an override, which needs a reason.
            Order::Approve { .. } => text.as_deref() != Some(""),
            Order::StopAll => text.as_deref() == Some("stop"),
            _ => true,
        };
        if !has_required_text {
            return KeyOutcome::StaysOpen;
        }
        KeyOutcome::Confirmed(Request::Order(self.order.clone(), text))
    }

    fn choose_other_button(&mut self) {
        if self.focus == Focus::Confirm {
            self.focus = Focus::Cancel;
        } else if self.must_be_read_first() {
            self.pane.scroll(self.pane.height() as isize);
        } else if self.stale_reason.is_none() {
            self.focus = Focus::Confirm;
        }
    }

    /// What cannot be undone is confirmed only by somebody who has had all of it on the screen.
    fn must_be_read_first(&self) -> bool {
        let is_irreversible = matches!(
            self.order,
            Order::Approve { .. } | Order::ApproveEach(_) | Order::Answer { send: true, .. }
        );
        let end_is_in_sight = self.pane.height() > 0 && self.pane.is_at_end();
        is_irreversible && !end_is_in_sight
    }
}

/// Makes a line of prose, which wraps with no indent.
pub(super) fn sentence(text: &str) -> Line {
    Line::plain(text).with_indent(0)
}
