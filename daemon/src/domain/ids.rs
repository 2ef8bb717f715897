//! Names that can be made only by checking them.

use std::{fmt, io, str::FromStr};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

pub type JobId = u64;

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

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Step {
    Setup,
    Agent,
    /// These two run on the plan's commit.
    VerifySetup,
    Verify,
    /// And these on its parent, if that fails.
    BaseSetup,
    BaseVerify,
}

/// An issue or a pull request. Some forges number the two apart, so a number alone is not enough.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Issue(u64),
    Pull(u64),
}

/// The name of one forge, such as `github:api.github.com`. A login means one person on one forge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForgeId(String);

impl ForgeId {
    /// Returns the id of the server at `host`, which runs `software`.
    pub fn of_server(software: &str, host: &str) -> Self {
        Self(format!("{}:{host}", software.to_lowercase()))
    }

    /// Returns the id that all repositories on the daemon's own disk share.
    pub fn local() -> Self {
        Self("local".into())
    }

    /// Returns the identity of the repository that has this number on the server.
    pub fn repository(&self, number: u64) -> String {
        format!("{self}/{number}")
    }

    /// Returns the forge of the repository that has this identity.
    pub fn of_repository(identity: &str) -> Self {
        match identity.rsplit_once('/') {
            Some((server, _)) if !identity.starts_with("local:") => Self(server.into()),
            _ => Self::local(),
        }
    }
}

impl fmt::Display for ForgeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct BadId {
    text: String,
    expected: &'static str,
}

impl RunId {
    pub fn agent(self) -> StepId {
        self.step(Step::Agent)
    }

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
        text.split_once('-')
            .and_then(|(job, number)| {
                Some(Self {
                    job: job.parse().ok()?,
                    number: number.parse().ok()?,
                })
            })
            .ok_or_else(|| BadId {
                text: text.into(),
                expected: "the name of a run",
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
        text.rsplit_once('-')
            .and_then(|(run, step)| {
                Some(Self {
                    run: run.parse().ok()?,
                    step: step.parse().ok()?,
                })
            })
            .ok_or_else(|| BadId {
                text: text.into(),
                expected: "the name of a step",
            })
    }
}

macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident, $digits:literal, $expected:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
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
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }

    pub fn of_reader(mut reader: impl io::Read) -> io::Result<Self> {
        let mut hasher = Sha256::new();
        io::copy(&mut reader, &mut hasher)?;
        Ok(Self(hex::encode(hasher.finalize())))
    }
}
