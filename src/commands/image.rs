use std::io::{self, Write};

use anyhow::{Result, anyhow};
use cordon_console::text::Decoder;
use cordon_daemon::{
    admin::{self, Engine, Recipe},
    config::{self, Config},
};
use serde_json::json;

use crate::{
    Places,
    output::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a coding agent to an image, and print the id for the config
    Build(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// The agent
    #[arg(long, value_name = "NAME", value_parser = ["claude-code", "codex", "opencode", "pi"])]
    harness: String,
    /// Your own toolchain image [default: Debian with git]
    #[arg(long, value_name = "IMAGE")]
    from: Option<String>,
    /// Download from this host's network, for a proxy or mirror that a container cannot reach
    #[arg(long)]
    host_network: bool,
    #[command(flatten)]
    format: Format,
}

/// Standard output gets the id alone.
pub async fn run(Command::Build(args): Command, places: &Places) -> Result<()> {
    // A config is not valid until it has its image, so there may be none yet.
    let configured = Config::load(&places.config())
        .ok()
        .and_then(|config| config.repos.iter().find_map(|repo| repo.confinement.engine()));
    let engine =
        Engine::at(configured.map_or_else(config::default_engine, Ok).map_err(|cause| anyhow!(cause))?);
    let recipe = Recipe { harness: args.harness.parse()?, from: args.from, host_network: args.host_network };
    let mut decoder = Decoder::default();
    // The build is worth finishing, even if nobody can watch it.
    let mut tell = |text: &str| drop(io::stderr().write_all(decoder.push(text.as_bytes()).as_bytes()));
    let image = admin::build_image(&engine, recipe, &mut tell).await?;
    if args.format.json {
        return output::json(&json!({ "image": image.to_string(), "harness": args.harness }));
    }
    tell(&format!(
        "\nFor the config:\n[worker]\nharness = \"{}\"\n[sandbox]\nimage = \"{image}\"\n\n",
        args.harness
    ));
    output::line(image.to_string())
}
