//! Methods on the generated messages, which the command line and the console share.

use crate::{
    v1::{Decision, Job, Node, OfferedAnswer, State, action::Write},
    values::{JobKind, NodeKind, Outcome, ProofVerdict, Reason, Verdict},
};

impl State {
    /// Returns the state as commands print it, such as `awaiting_approval`.
    pub fn name(self) -> String {
        self.as_str_name()
            .trim_start_matches("STATE_")
            .to_lowercase()
    }
}

// prost already generates `reason()`, `outcome()` and `verdict()`, which return strings.
impl Job {
    /// Returns the kind of work that the job does.
    pub fn job_kind(&self) -> JobKind {
        self.kind.as_str().into()
    }

    /// Returns why the job needs attention, if it does.
    pub fn attention_reason(&self) -> Option<Reason> {
        self.reason.as_deref().map(Reason::from)
    }

    /// Returns how the job ended, if it is done.
    pub fn job_outcome(&self) -> Option<Outcome> {
        self.outcome.as_deref().map(Outcome::from)
    }

    /// Returns the reviewer's verdict. Only a review whose run succeeded has one.
    pub fn review_verdict(&self) -> Option<Verdict> {
        self.verdict.as_deref().map(Verdict::from)
    }

    /// Returns how much the tests say about the job's change, unless it has none or fails them.
    pub fn proof_verdict(&self) -> Option<ProofVerdict> {
        self.proof.as_deref().map(ProofVerdict::from)
    }

    /// Returns where the job came from: `acme/app#7`, or the repository alone for submitted work.
    pub fn source(&self) -> String {
        match self.number {
            Some(number) => format!("{}#{number}", self.repo),
            None => self.repo.clone(),
        }
    }

    /// Returns a gist for a list of jobs: a review's verdict in capitals, or else the kind of job.
    ///
    /// A verdict ends in `?` while the job needs attention.
    pub fn gist(&self) -> String {
        let Some(verdict) = &self.verdict else {
            return self.kind.clone();
        };
        let doubt = if self.reason.is_some() { "?" } else { "" };
        format!("{}{doubt}", verdict.to_uppercase())
    }

    /// Returns the state with its reason or outcome, such as `done (published)`.
    pub fn standing(&self) -> String {
        let state = self.state().name();
        match self.reason.as_ref().or(self.outcome.as_ref()) {
            Some(_) if self.has_a_conflicting_pull() => format!("{state} (conflicts)"),
            Some(why) => format!("{state} ({why})"),
            None if self.wait.is_some() => format!("{state} (waiting)"),
            None => state,
        }
    }

    /// Returns whether the job is done, and its pull request is open and conflicts with its base.
    pub fn has_a_conflicting_pull(&self) -> bool {
        self.state() == State::Done && self.pull_request.as_ref().is_some_and(|it| it.conflicts)
    }

    /// Returns what people without write access have answered to the job's question.
    pub fn offered_answers(&self) -> &[OfferedAnswer] {
        self.asking.as_ref().map_or(&[], |asking| &asking.answers)
    }

    /// Returns whether the job's plan pushes a commit.
    pub fn pushes(&self) -> bool {
        let mut actions = self.plan.iter().flat_map(|plan| &plan.actions);
        actions.any(|action| matches!(action.write, Some(Write::Push(_))))
    }

    /// Returns whether the daemon offers this decision in the job's current state.
    pub fn allows(&self, decision: Decision) -> bool {
        self.decisions().any(|allowed| allowed == decision)
    }

    /// Returns whether the job is at the gate, or has a held write that waits for an answer.
    pub fn needs_a_person(&self) -> bool {
        let is_at_the_gate = matches!(
            self.state(),
            State::AwaitingApproval | State::NeedsAttention
        );
        is_at_the_gate || !self.held.is_empty()
    }

    /// Returns whether `ListJobsRequest.search` would find the job.
    ///
    /// A client needs this to filter the jobs that arrive after it has asked for a list.
    pub fn matches(&self, search: &str) -> bool {
        format!("{} {} {} {}", self.id, self.source(), self.kind, self.title)
            .to_ascii_lowercase()
            .contains(&search.to_ascii_lowercase())
    }

    /// Returns whether the latest run may still write to its log, or another is about to start.
    pub fn is_under_way(&self) -> bool {
        matches!(
            self.state(),
            State::Queued | State::Preparing | State::Running | State::Inspecting
        )
    }
}

impl Node {
    /// Returns whether the entry is a directory, a file, a link or something else.
    pub fn node_kind(&self) -> NodeKind {
        self.kind.as_str().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_gives_its_strings_as_enums() {
        let job = Job {
            kind: "review".into(),
            reason: Some("mutation_violation".into()),
            verdict: Some("pass".into()),
            ..Job::default()
        };

        assert_eq!(job.job_kind(), JobKind::Review);
        assert_eq!(job.attention_reason(), Some(Reason::MutationViolation));
        assert_eq!(job.review_verdict(), Some(Verdict::Pass));
        assert_eq!(job.job_outcome(), None);
        assert_eq!(job.gist(), "PASS?");
    }

    #[test]
    fn a_job_from_a_newer_daemon_is_described_in_that_daemons_words() {
        let job = Job {
            kind: "triage".into(),
            state: State::Done.into(),
            outcome: Some("labelled".into()),
            ..Job::default()
        };

        assert_eq!(job.job_kind(), JobKind::Unknown("triage".into()));
        assert_eq!(job.gist(), "triage");
        assert_eq!(job.standing(), "done (labelled)");
    }
}
