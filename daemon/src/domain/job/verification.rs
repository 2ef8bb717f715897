//! The result of running the operator's test command on a commit.

use serde::{Deserialize, Serialize};

use crate::domain::{
    ids::StepId,
    proof::record::{Proof, ProofVerdict},
    text::posted,
};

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
    /// Whether the base commit fails `verify`, if that is known.
    pub fails_on_base: Option<bool>,
    /// `setup` fails with the change, and not without it.
    #[serde(default)]
    pub breaks_setup: bool,
    /// The commit fails just as the base does, so another attempt is unlikely to help.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fails_like_the_base: bool,
    /// A service failed again and again, so the checks have shown nothing about the commit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lost_a_service: bool,
    /// The verdict on a commit that passed. An earlier release gave none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<Box<Proof>>,
}

impl Verification {
    /// Returns how the commit failed and how the base did, or `None` if the commit passed.
    pub fn fault(&self) -> Option<String> {
        let failure = self.failure.as_ref()?;
        let on_base = match self.fails_on_base {
            Some(true) if self.fails_like_the_base => {
                ". It fails on the base commit too, in the same way"
            }
            Some(true) => ". It fails on the base commit too",
            Some(false) => ". It passes on the base commit",
            None => "",
        };
        Some(format!("{failure}{on_base}"))
    }

    /// Returns the result as Markdown, for a post on the forge. `None` means that no test ran.
    pub fn paragraphs(result: Option<&Self>) -> String {
        let Some(result) = result else {
            return Proof::bare(ProofVerdict::Untested).paragraphs();
        };

        let command = posted::code(&result.command.as_str().into(), MAX_COMMAND);
        let outcome = match result.fault() {
            Some(fault) => format!("**it failed**: {fault}"),
            None => "it passed".into(),
        };
        let ran =
            format!("Cordon ran {command} on this change, in a fresh sandbox, and {outcome}.");
        match &result.proof {
            Some(proof) => format!("{ran}\n\n{}", proof.paragraphs()),
            None => ran,
        }
    }
}
