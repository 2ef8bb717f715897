//! Adds a coding agent to a toolchain image.

use std::{collections::HashMap, env};

use anyhow::{Context, Result};

use super::{Engine, Harness, PinnedImage};
use crate::{config::Preset, os::outbound};

const CONTAINERFILE: &str = include_str!("../../../assets/image/Containerfile");
const DOWNLOAD: &str = include_str!("../../../assets/image/download.sh");
/// For an operator who names no image.
pub const PLAIN_IMAGE: &str = "docker.io/library/debian:stable-slim";
/// What agents expect to find, and that image lacks.
const PLAIN_PACKAGES: &str = "ca-certificates git ripgrep";
/// How this host reaches registries. The engine keeps none of them in the finished image.
const INHERITED: [&str; 8] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "PIP_INDEX_URL",
    "NPM_CONFIG_REGISTRY",
];

#[derive(Clone)]
pub struct Recipe {
    pub harness: Harness,
    pub from: Option<String>,
    pub host_network: bool,
}

/// `report` gets the builder's output as it comes.
pub async fn build_image(
    engine: &Engine,
    recipe: Recipe,
    report: impl FnMut(&str),
) -> Result<PinnedImage> {
    let install = Preset::of(recipe.harness)
        .context(
            "a custom worker has nothing to install\nAdd it with a Containerfile of your own.",
        )?
        .install;
    let base = recipe.from.as_deref().unwrap_or(PLAIN_IMAGE);
    let packages = if base == PLAIN_IMAGE {
        PLAIN_PACKAGES
    } else {
        ""
    };
    let own = [
        ("BASE", base),
        ("STAGE", install.stage.as_deref().unwrap_or(base)),
        ("PACKAGES", packages),
        ("PROGRAM", &install.program),
    ];
    let mut arguments: HashMap<String, String> =
        own.map(|(name, value)| (name.into(), value.into())).into();
    arguments.extend(
        INHERITED
            .into_iter()
            .filter_map(|name| Some((name.into(), env::var(name).ok()?))),
    );

    let mut context = tar::Builder::new(Vec::new());
    for (name, text) in [
        ("Dockerfile", CONTAINERFILE.into()),
        ("download.sh", format!("{DOWNLOAD}{}", install.script)),
        ("ca.pem", outbound::host_authorities()?.unwrap_or_default()),
    ] {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        context.append_data(&mut header, name, text.as_bytes())?;
    }
    engine
        .build(
            &format!("cordon-{}", recipe.harness),
            context.into_inner()?,
            arguments,
            recipe.host_network,
            report,
        )
        .await
}
