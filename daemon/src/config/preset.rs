//! The coding agents that Cordon knows how to start. Each is a file in `assets/harnesses`.

use serde::Deserialize;

use super::Api;
use crate::domain::sandbox::Harness;

#[derive(Deserialize)]
pub struct Preset {
    pub api: Api,
    pub script: String,
}

impl Preset {
    pub fn of(harness: Harness) -> Option<Self> {
        let text = match harness {
            Harness::ClaudeCode => include_str!("../../../assets/harnesses/claude-code.toml"),
            Harness::Codex => include_str!("../../../assets/harnesses/codex.toml"),
            Harness::Custom => return None,
        };
        Some(toml::from_str(text).expect("the tests read every preset"))
    }
}
