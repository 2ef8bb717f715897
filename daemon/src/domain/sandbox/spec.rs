//! What a step runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{confinement::Confinement, variables::Variables};
use crate::domain::{job::kind::Kind, policy::tier::Tier};

/// All that is needed to start a step. It is stored before anything is created for the step.
///
/// The spec of a run's agent also fixes `setup` and `verify`, so a reload does not change a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepSpec {
    pub kind: Kind,
    #[serde(default)]
    pub harness: Harness,
    #[serde(default)]
    pub tier: Tier,
    pub command: Vec<String>,
    pub timeout: Duration,
    pub confinement: Confinement,
    /// The name of the model, if the step may call one.
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<StepCommand>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verify: Option<StepCommand>,
    /// Package managers keep their files in the output directory, where they outlast the step.
    #[serde(default)]
    pub caches: bool,
    /// The step is told where tests may write their report. An agent is, so that it can run
    /// `verify` as it is written.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub test_report: bool,
    /// The workspace may hold other repositories, as submodules.
    #[serde(default)]
    pub submodules: bool,
    /// What the config lets a step do with `/workspace/.git`.
    #[serde(default, skip_serializing_if = "GitAccess::is_read_only")]
    pub git: GitAccess,
    /// The config's plain variables.
    #[serde(default, skip_serializing_if = "Variables::is_empty")]
    pub env: Variables,
    /// The patterns for the files that key the cache of `setup`. Without any, there is no cache.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub setup_cache: Vec<String>,
    /// The command is an operator's shell. Its input and output are the operator's, and not a log.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_a_shell: bool,
}

/// What a worker may do with the `.git` of its workspace. These are the values of the key `git`.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum GitAccess {
    /// The worker can only read it.
    #[default]
    ReadOnly,
    /// The worker may write it. The host never reads it, and removes it with the workspace.
    Scratch,
}

impl GitAccess {
    fn is_read_only(&self) -> bool {
        *self == Self::ReadOnly
    }
}

/// A command from the operator's config, such as `setup`. It runs as a step of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepCommand {
    pub command: Vec<String>,
    pub timeout: Duration,
    pub confinement: Confinement,
}

/// The coding agent that a step runs. Each one but `Custom` has a preset.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Harness {
    /// Anthropic's Claude Code.
    ClaudeCode,
    /// OpenAI's Codex CLI.
    Codex,
    /// The OpenCode agent.
    Opencode,
    /// The Pi coding agent.
    Pi,
    /// Any command that follows the worker's contract.
    #[default]
    Custom,
}

impl StepSpec {
    /// Returns the spec of a step that runs `command` in the same run as this agent.
    ///
    /// That step has no model, and cannot write through a credential route.
    pub fn for_command(&self, command: &StepCommand) -> Self {
        let tier = if self.tier.lets_routes_write() {
            Tier::Integrated
        } else {
            self.tier
        };
        Self {
            harness: Harness::Custom,
            tier,
            command: command.command.clone(),
            timeout: command.timeout,
            confinement: command.confinement.clone(),
            model: None,
            setup: None,
            verify: None,
            ..self.clone()
        }
    }

    /// Returns true if the step has a scratch repository. A read-only workspace never has one.
    pub fn may_write_git(&self) -> bool {
        self.git == GitAccess::Scratch && self.tier.lets_the_worker_write()
    }

    /// Returns the confinement of each step that can put what it read into the run's result.
    pub fn confinements(&self) -> impl Iterator<Item = &Confinement> {
        let of_setup = self.setup.iter().map(|setup| &setup.confinement);
        of_setup.chain([&self.confinement])
    }
}
