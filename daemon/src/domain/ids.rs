//! Names that can be made only by checking them.

use std::{fmt, io, str::FromStr};

use serde::{
    Deserialize, Serialize,
    de::value::{self, StrDeserializer},
};
use sha2::{Digest as _, Sha256};

/// The number of a job. A later job has a higher number.
pub type JobId = u64;

/// The owner of a token for writes that belong to no job, such as a label or a reply.
///
/// No job has this id, and a token with no owner at all would be taken for the one that reads.
pub const NO_JOB: JobId = 0;

/// One attempt at a job. Written `JOB-RUN`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunId {
    pub job: JobId,
    pub number: u32,
}

/// One sandbox of a run. Written `JOB-RUN-STEP`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StepId {
    pub run: RunId,
    pub step: Step,
}

/// What a step does. A step's name has no hyphen, since a `StepId` is split at its last hyphen.
///
/// A run's steps are listed in the order of these variants.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Step {
    /// Runs `setup` in the workspace, before the agent.
    Setup,
    /// Runs the coding agent.
    Agent,
    /// Runs `setup` on the plan's commit.
    VerifySetup,
    /// Runs `verify` on the plan's commit.
    Verify,
    /// Runs `setup` on the commit's parent.
    BaseSetup,
    /// Runs `verify` on the commit's parent.
    BaseVerify,
    /// Runs `setup` on the change's code with the base's tests.
    OldTestsSetup,
    /// Runs `verify` on the change's code with the base's tests.
    OldTests,
    /// Runs `setup` on the change's tests with the base's code.
    OldCodeSetup,
    /// Runs `verify` on the change's tests with the base's code.
    OldCode,
    /// Runs `setup` on the plan's commit, before the reviewer.
    SecondOpinionSetup,
    /// Runs the reviewer that gives a second opinion on the plan's commit.
    SecondOpinion,
    /// Runs `setup` on the job's changes, before an operator's shell.
    ShellSetup,
    /// Runs an operator's shell.
    Shell,
    /// Runs a finding's `reproduce` command, or the `setup` before that command.
    #[serde(untagged)]
    #[strum(transparent)]
    Reproduce(ReproduceStep),
}

/// One step of reproducing a finding. Written `reproduce_NUMBER[_base][_setup]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ReproduceStep {
    /// The finding's place in its review, counted from 1.
    pub finding: usize,
    /// The step works on the merge base, and not on the commit under review.
    pub on_base: bool,
    pub is_setup: bool,
}

impl Step {
    /// Returns the step that this one prepares for, if this one runs `setup`.
    pub fn prepares(self) -> Option<Self> {
        match self {
            Self::Setup => Some(Self::Agent),
            Self::VerifySetup => Some(Self::Verify),
            Self::BaseSetup => Some(Self::BaseVerify),
            Self::OldTestsSetup => Some(Self::OldTests),
            Self::OldCodeSetup => Some(Self::OldCode),
            Self::SecondOpinionSetup => Some(Self::SecondOpinion),
            Self::ShellSetup => Some(Self::Shell),
            Self::Reproduce(step) => step.is_setup.then_some(Self::Reproduce(ReproduceStep {
                is_setup: false,
                ..step
            })),
            Self::Agent
            | Self::Verify
            | Self::BaseVerify
            | Self::OldTests
            | Self::OldCode
            | Self::SecondOpinion
            | Self::Shell => None,
        }
    }

    /// Returns true if an operator started the step, after the run had ended.
    pub fn is_for_a_shell(self) -> bool {
        matches!(self, Self::ShellSetup | Self::Shell)
    }

    /// Returns true if the step runs `setup`.
    pub fn is_setup(self) -> bool {
        self.prepares().is_some()
    }
}

impl FromStr for Step {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        Self::deserialize(StrDeserializer::<value::Error>::new(text))
            .map_err(|_| BadId::new(text, "the name of a step"))
    }
}

impl fmt::Display for ReproduceStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let base = if self.on_base { "_base" } else { "" };
        let setup = if self.is_setup { "_setup" } else { "" };
        write!(f, "reproduce_{}{base}{setup}", self.finding)
    }
}

impl From<ReproduceStep> for String {
    fn from(step: ReproduceStep) -> Self {
        step.to_string()
    }
}

impl TryFrom<String> for ReproduceStep {
    type Error = BadId;

    fn try_from(text: String) -> Result<Self, BadId> {
        let bad_id = || BadId::new(&text, "the name of a step");
        let rest = text.strip_prefix("reproduce_").ok_or_else(bad_id)?;
        let before_setup = rest.strip_suffix("_setup");
        let rest = before_setup.unwrap_or(rest);
        let before_base = rest.strip_suffix("_base");

        Ok(Self {
            finding: before_base.unwrap_or(rest).parse().map_err(|_| bad_id())?,
            on_base: before_base.is_some(),
            is_setup: before_setup.is_some(),
        })
    }
}

/// An issue or a pull request. Some forges number the two apart, so a number alone is not enough.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Issue(u64),
    Pull(u64),
}

/// The name of one forge, such as `gitea:git.example.com:3000`.
///
/// A login means one person on one forge, and perhaps another person on another forge.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForgeId(String);

impl ForgeId {
    /// Returns the id of a server that runs `software`. `port` is `None` for the usual port.
    pub fn of_server(software: &str, host: &str, port: Option<u16>) -> Self {
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        Self(format!("{software}:{host}{port}").to_lowercase())
    }

    /// Returns the id that all repositories on the daemon's own disk share.
    pub fn local() -> Self {
        Self("local".into())
    }
}

impl fmt::Display for ForgeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The error for text that does not have the form of an id.
#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct BadId {
    text: String,
    expected: &'static str,
}

impl BadId {
    fn new(text: &str, expected: &'static str) -> Self {
        Self {
            text: text.into(),
            expected,
        }
    }
}

impl RunId {
    /// Returns the id of the step in which this run's agent works.
    pub fn agent(self) -> StepId {
        self.step(Step::Agent)
    }

    /// Returns the id of `step` within this run.
    pub fn step(self, step: Step) -> StepId {
        StepId { run: self, step }
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.job, self.number)
    }
}

impl FromStr for RunId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let bad_id = || BadId::new(text, "the name of a run");
        let (job, number) = text.split_once('-').ok_or_else(bad_id)?;
        Ok(Self {
            job: job.parse().map_err(|_| bad_id())?,
            number: number.parse().map_err(|_| bad_id())?,
        })
    }
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.run, self.step)
    }
}

impl FromStr for StepId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let bad_id = || BadId::new(text, "the name of a step");
        let (run, step) = text.rsplit_once('-').ok_or_else(bad_id)?;
        Ok(Self {
            run: run.parse().map_err(|_| bad_id())?,
            step: step.parse().map_err(|_| bad_id())?,
        })
    }
}

/// Defines an id that is a fixed number of hex digits.
macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident, $digits:literal, $expected:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            /// Returns all the hex digits, in lower case.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadId;

            fn try_from(text: String) -> Result<Self, BadId> {
                if text.len() == $digits && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                    Ok(Self(text.to_ascii_lowercase()))
                } else {
                    Err(BadId { text, expected: $expected })
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

hex_id!(
    /// The id of a git object.
    Sha, 40, "a SHA-1 object id"
);
hex_id!(
    /// A SHA-256 digest.
    Digest, 64, "a whole digest of 64 hex digits"
);

impl Digest {
    /// Returns the SHA-256 digest of `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }

    /// Returns the digest of all that `reader` gives, without holding it in memory.
    pub fn of_reader(mut reader: impl io::Read) -> io::Result<Self> {
        let mut hasher = Sha256::new();
        io::copy(&mut reader, &mut hasher)?;
        Ok(Self(hex::encode(hasher.finalize())))
    }
}
