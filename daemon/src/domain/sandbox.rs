//! What can be asked of a sandbox. Host networking, privilege and mounts have no spelling here.

use std::{fmt, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    ids::Digest,
    job::Kind,
    policy::{egress::Rule, tier::Tier},
};

/// A step's sandbox. It is stored before anything is created.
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
    /// The name of the model, if the step has a route to one.
    pub model: Option<String>,
    /// The agent's spec fixes these for the whole run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<StepCommand>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verify: Option<StepCommand>,
    /// Package managers keep their files in the output directory, where they outlast the step.
    #[serde(default)]
    pub caches: bool,
    /// Other repositories may be in its workspace.
    #[serde(default)]
    pub submodules: bool,
}

/// A command of the operator's, which runs in a sandbox of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepCommand {
    pub command: Vec<String>,
    pub timeout: Duration,
    pub confinement: Confinement,
}

impl StepSpec {
    /// It has no model, and cannot write on a route.
    pub fn for_command(&self, chore: &StepCommand) -> Self {
        let StepCommand {
            command,
            timeout,
            confinement,
        } = chore.clone();
        let tier = if self.tier.lets_routes_write() {
            Tier::Integrated
        } else {
            self.tier
        };
        Self {
            harness: Harness::Custom,
            tier,
            command,
            timeout,
            confinement,
            model: None,
            setup: None,
            verify: None,
            ..*self
        }
    }

    /// Every sandbox whose reach can show in the run's result.
    pub fn confinements(&self) -> impl Iterator<Item = &Confinement> {
        self.setup
            .iter()
            .map(|setup| &setup.confinement)
            .chain([&self.confinement])
    }
}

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
    ClaudeCode,
    Codex,
    Opencode,
    Pi,
    #[default]
    Custom,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "executor", rename_all = "snake_case")]
pub enum Confinement {
    #[serde(rename = "oci")]
    Container(Container),
    Host,
}

impl Confinement {
    /// The proxy's rules, if there is a proxy.
    pub fn allowlist(&self) -> Option<&[Rule]> {
        match self {
            Self::Container(container) if container.network == Network::Allowlist => {
                Some(&container.allow)
            }
            _ => None,
        }
    }

    pub fn routes(&self) -> &[String] {
        match self {
            Self::Container(container) => &container.routes,
            Self::Host => &[],
        }
    }

    /// The engine's socket, if there is one.
    pub fn engine(&self) -> Option<PathBuf> {
        match self {
            Self::Container(container) => Some(container.engine.clone()),
            Self::Host => None,
        }
    }
}

impl fmt::Display for Confinement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Container(container) = self else {
            return f.write_str("UNCONFINED, on the host");
        };
        let network = match container.network {
            Network::None => "no network".into(),
            Network::Unrestricted => "any network".into(),
            Network::Allowlist => format!(
                "a proxy to [{}]",
                container
                    .allow
                    .iter()
                    .cloned()
                    .map(String::from)
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
        };
        let routes: String = container
            .routes
            .iter()
            .map(|route| format!(", route {route}"))
            .collect();
        let runtime: String = container
            .runtime
            .iter()
            .map(|name| format!(", runtime {name}"))
            .collect();
        let image = &container.image.0;
        let (cpus, memory) = (
            f64::from(container.millicpus) / 1000.0,
            bytesize::ByteSize(container.memory_bytes),
        );
        write!(
            f,
            "{network}{routes}, {cpus} CPUs, {memory}{runtime}, image {}",
            &image[..image.len() - 52]
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub engine: PathBuf,
    pub image: PinnedImage,
    /// The engine's name for an OCI runtime. Without one, the engine uses its default.
    #[serde(default)]
    pub runtime: Option<String>,
    pub network: Network,
    /// Empty unless the network is an allowlist.
    #[serde(default)]
    pub allow: Vec<Rule>,
    /// The names of its credential routes.
    #[serde(default)]
    pub routes: Vec<String>,
    pub millicpus: u32,
    pub memory_bytes: u64,
    pub pids: u32,
    /// 0 in a spec from before there was such a limit.
    #[serde(default)]
    pub disk_bytes: u64,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Network {
    None,
    /// No interface, but the gateway's proxy.
    Allowlist,
    /// A bridge of the run's own.
    Unrestricted,
}

/// `name@sha256:…`, or the id of a local image, `sha256:…`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct PinnedImage(String);

#[derive(Debug, thiserror::Error)]
#[error("the image is not pinned to a digest")]
pub struct Unpinned;

impl TryFrom<String> for PinnedImage {
    type Error = Unpinned;

    fn try_from(image: String) -> Result<Self, Unpinned> {
        let (name, digest) = image.rsplit_once("sha256:").ok_or(Unpinned)?;
        // The reference goes into the path of a request to the engine.
        let is_name = |name: &str| {
            name.split('/').all(|part| {
                part.starts_with(|c: char| c.is_ascii_alphanumeric())
                    && part
                        .chars()
                        .all(|c| c.is_ascii_alphanumeric() || "._-:".contains(c))
            })
        };
        let digest = Digest::try_from(digest.to_owned()).map_err(|_| Unpinned)?;
        if name.is_empty() || name.strip_suffix('@').is_some_and(is_name) {
            return Ok(Self(format!("{name}sha256:{digest}")));
        }
        Err(Unpinned)
    }
}

impl fmt::Display for PinnedImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_digest_pins_an_image() {
        let pinned =
            |form: &str| PinnedImage::try_from(form.replace("HEX", &"a".repeat(64))).is_ok();
        for form in [
            "sha256:HEX",
            "debian@sha256:HEX",
            "registry.test:5000/a/b:1.0@sha256:HEX",
        ] {
            assert!(pinned(form), "{form}");
        }
        for form in [
            "debian",
            "debian:12",
            "sha256:abc",
            "a:sha256:HEX",
            "@sha256:HEX",
            "../a@sha256:HEX",
            "HEX",
        ] {
            assert!(!pinned(form), "{form}");
        }
    }
}
