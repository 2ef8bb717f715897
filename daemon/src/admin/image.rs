//! Adds a coding agent to a toolchain image.

use std::{collections::HashMap, env};

use anyhow::{Context, Result};

use crate::{
    config::Preset,
    domain::sandbox::{Harness, PinnedImage},
    os::outbound,
    sandbox::Engine,
};

const CONTAINERFILE: &str = include_str!("../../../assets/image/Containerfile");
const RUST_STEPS: &str = include_str!("../../../assets/image/rust.Containerfile");
const TOOLS: &str = include_str!("../../../assets/image/tools.sh");
const DOWNLOAD: &str = include_str!("../../../assets/image/download.sh");
/// The image to build on if the operator names none.
pub const PLAIN_IMAGE: &str = "docker.io/library/debian:stable-slim";
/// The packages that agents expect to find, and that the plain image lacks.
const PLAIN_PACKAGES: &str = "ca-certificates git";
/// The variables that say how this host reaches registries. The finished image has none of them.
const INHERITED: [&str; 9] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "PIP_INDEX_URL",
    "NPM_CONFIG_REGISTRY",
    "RUSTUP_DIST_SERVER",
];

/// What to put in an image, and how to build it.
#[derive(Clone)]
pub struct Recipe {
    /// The agent to install. It must be a preset.
    pub harness: Harness,
    /// The image to build on. Without one, it is [`PLAIN_IMAGE`].
    pub from: Option<String>,
    /// The text of a `rust-toolchain.toml`, whose toolchain is added to the image.
    pub rust_toolchain: Option<String>,
    /// Whether the build uses the host's network, in place of the engine's own.
    pub host_network: bool,
}

/// Builds an image, tagged `cordon-HARNESS`. `report` gets the builder's output as it comes.
pub async fn build_image(
    engine: &Engine,
    recipe: Recipe,
    report: impl FnMut(&str),
) -> Result<PinnedImage> {
    let preset = Preset::of(recipe.harness).context(
        "a custom worker has nothing to install\nAdd it with a Containerfile of your own.",
    )?;
    let base = recipe.from.as_deref().unwrap_or(PLAIN_IMAGE);

    let tag = format!("cordon-{}", recipe.harness);
    let context = build_context(&preset.install.script, recipe.rust_toolchain.as_deref())?;
    let arguments = build_arguments(base, &preset);
    engine
        .build(&tag, context, arguments, recipe.host_network, report)
        .await
}

fn build_arguments(base: &str, preset: &Preset) -> HashMap<String, String> {
    let stage = preset.install.stage.as_deref().unwrap_or(base);
    let packages = if base == PLAIN_IMAGE {
        PLAIN_PACKAGES
    } else {
        ""
    };
    let mut arguments = HashMap::from([
        ("BASE".into(), base.into()),
        ("STAGE".into(), stage.into()),
        ("PACKAGES".into(), packages.into()),
        ("SEARCH_TOOLS".into(), preset.install.needs.join(" ")),
        ("PROGRAM".into(), preset.install.program.clone()),
    ]);

    for name in INHERITED {
        if let Ok(value) = env::var(name) {
            arguments.insert(name.into(), value);
        }
    }
    arguments
}

/// Returns the files that the build can read, as a tar archive.
fn build_context(install_script: &str, rust_toolchain: Option<&str>) -> Result<Vec<u8>> {
    let mut steps = CONTAINERFILE.to_owned();
    if rust_toolchain.is_some() {
        steps += RUST_STEPS;
    }

    // Under this name, rustup reads both the TOML form and the older form of one line.
    let files = [
        ("Dockerfile", steps),
        ("rust-toolchain", rust_toolchain.unwrap_or_default().into()),
        ("tools.sh", TOOLS.into()),
        ("download.sh", format!("{DOWNLOAD}{install_script}")),
        ("ca.pem", outbound::host_authorities()?.unwrap_or_default()),
    ];

    let mut archive = tar::Builder::new(Vec::new());
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, text.as_bytes())?;
    }
    Ok(archive.into_inner()?)
}
