use std::io::{self, Write};

use anyhow::{Result, anyhow};
use cordon_daemon::{
    admin::{self, Engine, PinnedImage, Recipe},
    config::{self, Config},
};
use serde_json::json;

use crate::{
    output::{self, Format},
    places::Places,
    progress,
};

pub const PRESETS: [&str; 4] = ["claude-code", "codex", "opencode", "pi"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a coding agent to an image, and print the id for the config
    Build(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// The agent
    #[arg(long, value_name = "NAME", value_parser = PRESETS)]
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
    let configured = Config::load(&places.config()).ok().and_then(|config| {
        config
            .repos
            .iter()
            .find_map(|repo| repo.confinement.engine())
    });
    let engine = Engine::at(
        configured
            .map_or_else(config::default_engine, Ok)
            .map_err(|cause| anyhow!(cause))?,
    );
    let recipe = Recipe {
        harness: args.harness.parse()?,
        from: args.from,
        host_network: args.host_network,
    };
    let image = build(&engine, recipe).await?;
    if args.format.json {
        return output::json(&json!({ "image": image.to_string(), "harness": args.harness }));
    }
    let advice = format!(
        "\nFor the config:\n[worker]\nharness = \"{}\"\n[sandbox]\nimage = \"{image}\"\n",
        args.harness
    );
    writeln!(io::stderr(), "{advice}").ok();
    output::line(image.to_string())
}

pub async fn build(engine: &Engine, recipe: Recipe) -> Result<PinnedImage> {
    let mut progress = progress::Build::start();
    admin::build_image(engine, recipe, |output| progress.tell(output))
        .await
        .inspect_err(|_| progress.print())
}
