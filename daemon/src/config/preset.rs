//! The coding agents that Cordon knows how to start. Each is a file in `assets/harnesses`.

use serde::Deserialize;

use super::Api;
use crate::domain::sandbox::Harness;

#[derive(Deserialize)]
pub struct Preset {
    pub apis: Vec<Api>,
    /// Its arguments are the model's API, and whether the agent gets a shell: `true` or `false`.
    pub script: String,
    /// Names at the top of a repository that the agent would obey, and has no switch to ignore.
    #[serde(default)]
    pub masked: Vec<String>,
    pub install: Install,
}

/// How `cordon image build` adds the agent to an image.
#[derive(Deserialize)]
pub struct Install {
    /// The image that `script` runs in, if not the operator's own.
    pub stage: Option<String>,
    /// Fills `/opt/cordon`, with the programs in its `bin`.
    pub script: String,
    pub program: String,
}

impl Preset {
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
