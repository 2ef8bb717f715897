//! What the operator's test command made of a commit.

use serde::{Deserialize, Serialize};

use crate::domain::{ids::StepId, text::posted};

const MAX_COMMAND: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    pub command: String,
    /// Such as "`verify` exited with status 1".
    pub failure: Option<String>,
    /// The step that decided it.
    pub step: StepId,
    /// It is tried there only after a failure.
    pub fails_on_base: Option<bool>,
    /// `setup` fails with the change, and not without it.
    #[serde(default)]
    pub breaks_setup: bool,
}

impl Verification {
    /// `None` if it passed.
    pub fn fault(&self) -> Option<String> {
        let base = match self.fails_on_base {
            Some(true) => ". It fails on the base commit too",
            Some(false) => ". It passes on the base commit",
            None => "",
        };
        Some(format!("{}{base}", self.failure.as_ref()?))
    }

    /// For a post.
    pub fn paragraph(&self) -> String {
        let outcome = self.fault().map_or("it passed".into(), |fault| {
            format!("**it failed**: {fault}")
        });
        let command = posted::code(&self.command.as_str().into(), MAX_COMMAND);
        format!("Cordon ran {command} on this change, in a fresh sandbox, and {outcome}.")
    }
}
