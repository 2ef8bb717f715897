//! The tabs of an open job, and what each holds.

use cordon_proto::{
    JobKind,
    v1::{ChangedFile, Job, State},
};

use super::{
    feed::{Feed, Target},
    line_reader::file_at,
    pane::Pane,
};
use crate::{
    describe::{Line, Tone},
    movement::{Direction, TO_END, TO_START},
    request::Source,
};

/// One tab of an open job. A tab keeps its number, whichever other tabs the job has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tab {
    Summary,
    Log,
    Diff,
    Plan,
    Evidence,
    Review,
    Quarantine,
}

/// The text of one tab.
pub struct TabContent {
    pub pane: Pane,
    /// Fills the pane, if the tab shows a log, evidence or a diff that exists.
    pub feed: Option<Feed>,
}

impl Tab {
    /// Every tab, in the order of their numbers.
    pub const ALL: [Self; 7] = [
        Self::Summary,
        Self::Log,
        Self::Diff,
        Self::Plan,
        Self::Evidence,
        Self::Review,
        Self::Quarantine,
    ];

    /// Returns the tab to open a job at: the one that says most about the job in its state.
    pub fn first_for(job: &Job) -> Self {
        if !job.held.is_empty() {
            return Self::Summary;
        }
        if job.quarantined {
            return Self::Quarantine;
        }
        if job.verdict.is_some() && job.reason.is_none() {
            return Self::Review;
        }
        match job.state() {
            State::Preparing | State::Running => Self::Log,
            State::AwaitingApproval if job.job_kind() == JobKind::Investigate => Self::Plan,
            State::AwaitingApproval => Self::Diff,
            _ => Self::Summary,
        }
    }

    /// Returns the number of the key that shows the tab.
    pub fn number(self) -> usize {
        self as usize + 1
    }

    /// Returns the name that the row of tabs shows.
    pub fn name(self) -> &'static str {
        match self {
            Self::Summary => "Summary",
            Self::Log => "Log",
            Self::Diff => "Diff",
            Self::Plan => "Plan",
            Self::Evidence => "Evidence",
            Self::Review => "Review",
            Self::Quarantine => "Quarantine",
        }
    }

    /// Returns whether the tab is about one step of one run, rather than about the whole job.
    pub fn shows_a_step(self) -> bool {
        matches!(self, Self::Log | Self::Evidence)
    }
}

impl TabContent {
    /// Makes an empty tab. With `ascii`, it spells out other characters.
    pub fn new(ascii: bool) -> Self {
        Self {
            pane: Pane::empty(ascii),
            feed: None,
        }
    }

    /// Has the tab show a file, or nothing. If the tab shows that file already, it keeps its place.
    ///
    /// `files` are the files of a patch.
    pub fn set_source(&mut self, source: Option<Source>, files: &[ChangedFile]) {
        let current = self.feed.as_ref().map(|feed| &feed.source);
        if current == source.as_ref() {
            return;
        }
        self.pane.clear();
        self.feed = source.map(|source| Feed::new(source, files.to_vec(), &mut self.pane));
    }

    /// Scrolls by a number of rows, through the feed if there is one.
    pub fn scroll(&mut self, distance: isize) {
        match &mut self.feed {
            Some(feed) => feed.scroll(distance, &mut self.pane),
            None => self.pane.scroll(distance),
        }
    }

    /// Goes to the end and stays there as lines arrive, or stops doing so.
    pub fn toggle_follow(&mut self) {
        if self.pane.following {
            self.pane.following = false;
        } else {
            self.scroll(TO_END);
        }
    }

    /// Returns the file at the top of a diff. At the overview, that is the first file.
    pub fn file_at_cursor(&self) -> Option<&ChangedFile> {
        let feed = self.feed.as_ref().filter(|feed| !feed.is_loading())?;
        feed.files.get(feed.current_file(&self.pane).unwrap_or(0))
    }

    /// Returns the index of the line that starts the hunk at the top of a diff.
    ///
    /// Above a file's first hunk, it is that hunk. It is never a hunk of another file.
    pub fn hunk_at_cursor(&self) -> Option<usize> {
        let feed = self.feed.as_ref()?;
        let pane = &self.pane;
        let file = Some(feed.current_file(pane).unwrap_or(0));
        let starts_a_hunk = |line: &Line| {
            line.tone == Tone::Hunk && line.offset.and_then(|at| file_at(&feed.files, at)) == file
        };

        let top = pane.top_line();
        let above = pane.nearest_line(top + 1, Direction::Backward, starts_a_hunk);
        above.or_else(|| pane.nearest_line(top, Direction::Forward, starts_a_hunk))
    }

    /// Goes to the previous or next file of a diff. Before the first file comes the overview.
    pub fn jump_to_file(&mut self, direction: Direction) {
        let Some(feed) = &mut self.feed else {
            return;
        };
        let pane = &mut self.pane;

        let is_past_start_of = |index: usize| pane.top_offset() > Some(feed.files[index].offset);
        let wanted = match (feed.current_file(pane), direction) {
            (Some(current), Direction::Forward) => Some(current + 1),
            // Going back from the middle of a file leads to that file's own start.
            (Some(current), Direction::Backward) if is_past_start_of(current) => Some(current),
            (Some(current), Direction::Backward) => current.checked_sub(1),
            (None, Direction::Forward) => Some(0),
            (None, Direction::Backward) => None,
        };

        let Some(index) = wanted else {
            feed.scroll(TO_START, pane);
            return;
        };
        if let Some(file) = feed.files.get(index) {
            feed.go_to(Target::Line(file.offset), pane);
        }
    }
}
