//! What people and scripts call the API's values.

use crate::v1::{Decision, Job, State};

impl State {
    /// The state as commands print it, such as `awaiting_approval`.
    pub fn name(self) -> String {
        self.as_str_name()
            .trim_start_matches("STATE_")
            .to_lowercase()
    }
}

impl Job {
    /// `acme/app#7`, or the repository alone for submitted work.
    pub fn source(&self) -> String {
        match self.number {
            Some(number) => format!("{}#{number}", self.repo),
            None => self.repo.clone(),
        }
    }

    /// `PASS` or `FAIL` once there is a verdict, with a `?` while the job needs attention. Until then, the kind of job.
    pub fn gist(&self) -> String {
        self.verdict.as_ref().map_or(self.kind.clone(), |verdict| {
            verdict.to_uppercase() + if self.reason.is_some() { "?" } else { "" }
        })
    }

    /// The state, with its reason or outcome.
    pub fn standing(&self) -> String {
        let state = self.state().name();
        match self.reason.as_ref().or(self.outcome.as_ref()) {
            Some(why) => format!("{state} ({why})"),
            None if self.wait.is_some() => format!("{state} (waiting)"),
            None => state,
        }
    }

    pub fn allows(&self, decision: Decision) -> bool {
        self.decisions().any(|allowed| allowed == decision)
    }

    pub fn needs_a_person(&self) -> bool {
        matches!(
            self.state(),
            State::AwaitingApproval | State::NeedsAttention
        ) || !self.held.is_empty()
    }

    /// What `ListJobsRequest.search` does, for a job that arrives later.
    pub fn matches(&self, search: &str) -> bool {
        format!("{} {} {} {}", self.id, self.source(), self.kind, self.title)
            .to_ascii_lowercase()
            .contains(&search.to_ascii_lowercase())
    }

    /// Whether the latest run may still write to its log, or another is about to start.
    pub fn is_under_way(&self) -> bool {
        matches!(
            self.state(),
            State::Queued | State::Preparing | State::Running | State::Inspecting
        )
    }
}
