//! The result of running the operator's test command on a commit.

use serde::{Deserialize, Serialize};

use crate::domain::{ids::StepId, text::posted};

const MAX_COMMAND: usize = 200;

/// What the checks showed about a plan's commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    /// The config's `verify` command.
    pub command: String,
    /// How the commit failed, such as "`verify` exited with status 1". `None` if it passed.
    pub failure: Option<String>,
    /// The step that decided the result.
    pub step: StepId,
    /// Whether the base commit fails too. The base is tried only after a failure.
    pub fails_on_base: Option<bool>,
    /// `setup` fails with the change, and not without it.
    #[serde(default)]
    pub breaks_setup: bool,
}

impl Verification {
    /// Returns how the commit failed and how the base did, or `None` if the commit passed.
    pub fn fault(&self) -> Option<String> {
        let failure = self.failure.as_ref()?;
        let on_base = match self.fails_on_base {
            Some(true) => ". It fails on the base commit too",
            Some(false) => ". It passes on the base commit",
            None => "",
        };
        Some(format!("{failure}{on_base}"))
    }

    /// Returns the result as a paragraph of Markdown, for a post on the forge.
    pub fn paragraph(&self) -> String {
        let command = posted::code(&self.command.as_str().into(), MAX_COMMAND);
        let outcome = match self.fault() {
            Some(fault) => format!("**it failed**: {fault}"),
            None => "it passed".into(),
        };
        format!("Cordon ran {command} on this change, in a fresh sandbox, and {outcome}.")
    }
}
