//! What helps an operator to choose the next job, without opening it.

use serde::{Deserialize, Serialize};

use crate::domain::{
    job::{
        progress::Progress,
        record::Job,
        state::{Reason, State},
    },
    plan::changes::ChangedFile,
    review::opinion::OpinionVerdict,
};

/// The size of a change, and what in it is easy to miss in a diff.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    pub files: usize,
    /// The number of added lines. A binary file has none.
    pub added: u64,
    pub removed: u64,
    has_invisible_text: bool,
    has_a_binary: bool,
    has_a_symlink: bool,
    has_a_new_executable: bool,
}

impl Outline {
    /// Returns the outline of a change to `files`.
    pub fn of(files: &[ChangedFile]) -> Self {
        let lines = files.iter().filter_map(|file| file.lines);
        Self {
            files: files.len(),
            added: lines.clone().map(|(added, _)| added).sum(),
            removed: lines.map(|(_, removed)| removed).sum(),
            has_invisible_text: files.iter().any(|file| file.invisible),
            has_a_binary: files.iter().any(ChangedFile::is_unreadable),
            has_a_symlink: files.iter().any(ChangedFile::is_symlink),
            has_a_new_executable: files.iter().any(ChangedFile::becomes_executable),
        }
    }
}

/// Returns true if the job is at the gate, has a held write, or has failed and still has its files.
pub fn needs_a_person(progress: &Progress) -> bool {
    let has_its_files = progress.counts.expired_runs < progress.run;
    State::AT_THE_GATE.contains(&progress.state)
        || !progress.gateway.held.is_empty()
        || (progress.state == State::Failed && has_its_files)
}

/// Returns a word or two for each unusual thing about a job, most serious first.
///
/// The job's reason and its proof are not among them, since a list shows those anyway.
pub fn unusual(job: &Job, outline: &Outline) -> Vec<&'static str> {
    let progress = &job.progress;
    let gate = &progress.gate;
    let latest_run = &progress.latest_run;
    let has_a_plan = gate.plan.is_some();

    let mut words = Vec::new();
    for alarm in &gate.alarms {
        let word = word_for(alarm.reason);
        if Some(alarm.reason) != progress.reason && !words.contains(&word) {
            words.push(word);
        }
    }

    let has_an_objection = has_a_plan && latest_run.second_opinion == Some(OpinionVerdict::Fail);
    let allowed = &progress.gateway.allowed;
    let is_denied = |destination: &String| !allowed.contains(destination);
    let others = [
        ("conflict", has_a_plan && gate.conflict.is_some()),
        (
            "answered",
            progress.question().is_some() && !gate.asking.offered.is_empty(),
        ),
        ("objection", has_an_objection),
        ("wrote outside", progress.gateway.wrote_outside),
        ("invisible text", outline.has_invisible_text),
        ("binary", outline.has_a_binary),
        ("symlink", outline.has_a_symlink),
        ("executable", outline.has_a_new_executable),
        ("fork", job.origin.is_fork()),
        ("stranger", !job.origin.strangers.is_empty()),
        ("outdated", has_a_plan && gate.outdated.is_some()),
        ("denied host", progress.gateway.denied.iter().any(is_denied)),
        ("attachments", !latest_run.attachments_left_out.is_empty()),
    ];
    let that_apply = others.into_iter().filter(|(_, applies)| *applies);
    words.extend(that_apply.map(|(word, _)| word));
    words
}

fn word_for(reason: Reason) -> &'static str {
    match reason {
        Reason::SecretFound => "secret",
        Reason::ProtectedPath => "protected path",
        Reason::UnsafeLink => "unsafe link",
        Reason::NewSubmodule => "submodule",
        Reason::OversizedChange => "too large",
        Reason::VerifyFailed => "tests fail",
        Reason::MutationViolation => "mutation",

        // Inspection raises none of these.
        Reason::BudgetExceeded
        | Reason::Question
        | Reason::StrangerOnHost
        | Reason::UnusableCommit
        | Reason::RunsLost
        | Reason::PublishRefused
        | Reason::Stale
        | Reason::TierLowered
        | Reason::WroteOutside => "alarm",
    }
}
