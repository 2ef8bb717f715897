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
    state::{open_job::plan_digest, pane::Pane},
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
    /// Whether the order's button is chosen, rather than Cancel.
    pub confirm_is_chosen: bool,
    /// Why the order can no longer be confirmed.
    pub stale_reason: Option<String>,
    /// An approval names the digest that was on the screen, whatever happens meanwhile.
    order: Order,
    /// The jobs as they were on the screen when the dialog opened.
    jobs: Vec<Job>,
}

impl Dialog {
    /// Makes a dialog that names `jobs`, and then shows `explanation`.
    pub(super) fn new(
        verb: &'static str,
        order: Order,
        jobs: &[&Job],
        explanation: Vec<Line>,
    ) -> Self {
        let subject = match jobs {
            [job] => format!("job {}", job.id),
            _ => format!("{} jobs", jobs.len()),
        };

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

        Self {
            verb,
            subject,
            pane: Pane::of(lines),
            field: None,
            confirm_is_chosen: false,
            stale_reason: None,
            order,
            jobs: jobs.iter().copied().cloned().collect(),
        }
    }

    /// Handles a key. Only Enter on the order's button confirms.
    pub fn press(&mut self, key: KeyEvent) -> KeyOutcome {
        match (key.code, &mut self.field) {
            (KeyCode::Esc, _) => return KeyOutcome::Cancelled,
            (KeyCode::Enter, _) => return self.press_chosen_button(),
            (KeyCode::Tab | KeyCode::BackTab, _) | (KeyCode::Left | KeyCode::Right, None) => {
                self.choose_other_button();
            }
            (KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown, _) | (_, None) => {
                if let Some(distance) = scroll_distance(key.code, PAGE_ROWS) {
                    self.pane.scroll(distance);
                }
            }
            (_, Some(field)) => field.press(key),
        }
        KeyOutcome::StaysOpen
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
        self.confirm_is_chosen = false;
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
                    || plan_digest(before) != plan_digest(now)
            }
        }
    }

    fn press_chosen_button(&self) -> KeyOutcome {
        if !self.confirm_is_chosen {
            return KeyOutcome::Cancelled;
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
        if self.confirm_is_chosen {
            self.confirm_is_chosen = false;
        } else if self.must_be_read_first() {
            self.pane.scroll(self.pane.height() as isize);
        } else if self.stale_reason.is_none() {
            self.confirm_is_chosen = true;
        }
    }

    /// What cannot be undone is confirmed only by somebody who has had all of it on the screen.
    fn must_be_read_first(&self) -> bool {
        let is_irreversible = matches!(
            self.order,
            Order::Approve { .. } | Order::Answer { send: true, .. }
        );
        let end_is_in_sight = self.pane.height() > 0 && self.pane.is_at_end();
        is_irreversible && !end_is_in_sight
    }
}
