//! The coding agents that Cordon knows how to start. Each is a file in `assets/harnesses`.

use serde::Deserialize;

use super::model_address::Api;
use crate::domain::sandbox::Harness;

/// How to install and start one coding agent.
#[derive(Deserialize)]
pub struct Preset {
    /// The model APIs that the agent can speak.
    pub apis: Vec<Api>,
    /// The shell script that starts the agent. It gets these arguments:
    ///
    /// 1. the model's `api`;
    /// 2. whether the agent gets a shell: `true` or `false`;
    /// 3. `openai_api`;
    /// 4. `context_tokens`, or nothing;
    /// 5. `output_tokens`, or nothing;
    /// 6. `provider`.
    pub script: String,
    /// Names at the top of a repository that the agent would obey, and has no switch to ignore.
    #[serde(default)]
    pub masked: Vec<String>,
    /// How `cordon image build` adds the agent to an image.
    pub install: Install,
}

/// The part of an image's build that installs an agent.
#[derive(Deserialize)]
pub struct Install {
    /// The image that `script` runs in, if that is not the operator's own image.
    pub stage: Option<String>,
    /// A shell script that fills `/opt/cordon`, and puts the programs in `/opt/cordon/bin`.
    pub script: String,
    /// The name of the agent's program.
    pub program: String,
    /// The search tools, `rg` or `fd`, that the agent needs and does not bring itself.
    #[serde(default)]
    pub needs: Vec<String>,
}

impl Preset {
    /// Returns the names that are left out of a workspace in which this harness works.
    pub fn hidden_paths(harness: Harness) -> Vec<String> {
        let preset = Self::of(harness);
        preset.map(|preset| preset.masked).unwrap_or_default()
    }

    /// Returns the preset of a harness. The custom harness has none.
    pub fn of(harness: Harness) -> Option<Self> {
        let text = match harness {
            Harness::ClaudeCode => include_str!("../../../assets/harnesses/claude-code.toml"),
            Harness::Codex => include_str!("../../../assets/harnesses/codex.toml"),
            Harness::Opencode => include_str!("../../../assets/harnesses/opencode.toml"),
            Harness::Pi => include_str!("../../../assets/harnesses/pi.toml"),
            Harness::Custom => return None,
        };
        Some(toml::from_str(text).expect("the tests read every preset"))
    }
}
