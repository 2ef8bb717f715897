//! The changes that a running worker has made so far, which the Diff tab reads again and again.

use cordon_proto::v1::PreviewResponse;
use jiff::{SignedDuration, Timestamp};

use super::{line_reader::patch_lines, pane::Pane};
use crate::describe::{self, Line};

/// The pause between one answer and the next request.
const PAUSE: SignedDuration = SignedDuration::from_secs(3);
const WARNING: &str = "Preview: the worker's changes so far. They cannot be approved.";

/// Tracks the preview that a pane shows.
#[derive(Default)]
pub struct LivePreview {
    /// When the latest answer arrived.
    answered_at: Option<Timestamp>,
    is_awaited: bool,
    /// What the pane shows.
    shown: Option<PreviewResponse>,
}

impl LivePreview {
    /// Returns whether to ask the daemon now. If so, it is not due again before an answer.
    pub fn take_turn(&mut self, now: Timestamp) -> bool {
        let is_recent = |at| now.duration_since(at) < PAUSE;
        let is_due = !self.is_awaited && !self.answered_at.is_some_and(is_recent);
        self.is_awaited |= is_due;
        is_due
    }

    /// Gives up the request that a broken connection cut off.
    pub fn resume(&mut self) {
        self.is_awaited = false;
    }

    /// Shows an answer, or why there is none. The pane keeps its place.
    pub fn receive(
        &mut self,
        answer: Result<PreviewResponse, String>,
        now: Timestamp,
        pane: &mut Pane,
    ) {
        self.is_awaited = false;
        self.answered_at = Some(now);

        match answer {
            Ok(preview) if self.shown.as_ref() == Some(&preview) => {}
            Ok(preview) => {
                pane.replace(lines_of(&preview));
                self.shown = Some(preview);
            }
            // A worker can get in the way of one reading. The last preview then stays.
            Err(_) if self.shown.is_some() => {}
            Err(cause) => pane.replace(vec![Line::warning(cause)]),
        }
    }
}

fn lines_of(preview: &PreviewResponse) -> Vec<Line> {
    let mut lines = vec![Line::warning(WARNING)];
    if preview.is_cut_short {
        lines.push(Line::warning("They are too large to show in full."));
    }
    if preview.files.is_empty() {
        lines.push(Line::plain("Nothing has changed yet."));
    }

    lines.extend(describe::files_in_brief(&preview.files));
    lines.extend(patch_lines(&preview.patch, &preview.files));
    lines
}
