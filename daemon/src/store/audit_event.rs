//! Everything that the audit log can say.
//!
//! The names here are the names in the log's JSON, which scripts read. Add to them, and never
//! change one.

use serde::Serialize;

use crate::domain::{
    ids::{Digest, JobId, Sha},
    job::{Base, Event, Origin, State, token::TokenEvent},
    policy::spend::Spend,
    sandbox::StepSpec,
};

/// What one entry of the audit log says. The entry's `event` field is the name of the variant.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum AuditEvent {
    /// A job was made. `request` is the digest of its stored request.
    Created {
        state: State,
        origin: Box<Origin>,
        base: Base,
        request: Digest,
    },
    /// A step is about to be created with this spec.
    StepStored {
        step: String,
        spec: Box<StepSpec>,
    },
    /// An operator opened a shell on a job's changes. `amends` says that they asked to keep theirs.
    ShellOpened {
        command: Vec<String>,
        amends: bool,
    },
    /// The log of a step, or of one of its services, is complete, and has this digest.
    LogClosed {
        step: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        service: Option<String>,
        log: Digest,
    },
    /// A step's evidence is complete, and has this digest. `spend` is the whole run's.
    GatewayClosed {
        step: String,
        evidence: Digest,
        spend: Option<Spend>,
    },
    /// A run's changes were read. `files` has the first paths, and `record` is the digest of all.
    ChangesRead {
        count: usize,
        files: Vec<String>,
        record: Digest,
    },
    /// A worker that must only read changed files. `record` is the digest of the stored list.
    MutationsFound {
        run: u32,
        count: usize,
        record: Digest,
    },

    /// A notice is about to be posted on this issue or pull request.
    NoticeBegun {
        notice: String,
        number: u64,
    },
    NoticeGiven {
        notice: String,
        made: String,
    },
    NoticeDropped {
        notice: String,
        why: String,
    },
    /// A pull request that Cordon opened was closed or merged. `merged` is null if it is gone.
    PullRequestClosed {
        number: u64,
        merged: Option<bool>,
    },
    /// The forge has said how a pull request ended that was known to be closed.
    PullRequestEnded {
        number: u64,
        merged: Option<bool>,
    },
    /// A pull request that Cordon opened is open again.
    PullRequestReopened {
        number: u64,
    },

    /// A pull request that Cordon opened has come to conflict with its base, or no longer does.
    PullRequestCompared {
        number: u64,
        conflicts: bool,
    },
    /// A command gets a reaction or a reply. `response` is "taken", "reply" or "limited".
    ResponseChosen {
        repo: String,
        number: u64,
        command: String,
        response: String,
    },

    /// An application of a label gave no job.
    #[serde(rename = "not_taken")]
    LabelNotTaken {
        repo: String,
        number: u64,
        labelling: u64,
        why: String,
    },
    /// A pull request's head gets no review.
    #[serde(rename = "not_taken")]
    HeadNotTaken {
        repo: String,
        number: u64,
        head: Sha,
        why: String,
    },
    /// Commands on a pull request gave no job.
    #[serde(rename = "not_taken")]
    CommandsNotTaken {
        repo: String,
        number: u64,
        commands: Vec<String>,
        why: String,
    },
    /// Commands asked for what a job is doing already. `why` is always null.
    AskedAgain {
        repo: String,
        number: u64,
        commands: Vec<String>,
        why: (),
    },

    /// A name in the config was first seen to stand for this repository.
    RepoIdentified {
        repo: String,
        identity: String,
    },
    /// A damaged mirror was emptied, to be fetched again.
    MirrorRebuilt {
        repo: String,
    },
    /// No new runs start for this repository. With no repository, none start at all.
    Paused {
        repo: Option<String>,
    },
    Resumed {
        repo: Option<String>,
    },
    /// `stop-all` killed these jobs.
    StoppedAll {
        jobs: Vec<JobId>,
    },
    StopLifted,
    /// A new config is in force, and has these repositories.
    ConfigReloaded {
        repos: Vec<String>,
    },
    /// The state directory was made from a backup.
    Restored,
    /// Retention or `cordon gc` removed old files.
    FilesCleared {
        count: usize,
        bytes: u64,
    },

    /// Something happened to a job, and left it in this state. The inner event names the entry.
    #[serde(untagged)]
    Job {
        #[serde(flatten)]
        event: Event,
        state: State,
        run: u32,
    },
    /// A forge's token was minted or revoked. The inner event names the entry.
    #[serde(untagged)]
    Token(TokenEvent),
}
