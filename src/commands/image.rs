//! `cordon image` builds an image that has a coding agent in it.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, anyhow};
use cordon_daemon::{
    admin::{self, Engine, PinnedImage, Recipe},
    config::{self, Config},
};
use serde_json::json;

use crate::{
    locations::Locations,
    output::{self, Format},
    progress::BuildProgress,
};

/// The values of `--harness`: the coding agents that Cordon can add to an image.
pub const PRESETS: [&str; 4] = ["claude-code", "codex", "opencode", "pi"];

const EXAMPLE: &str = "Example:
  cordon image build --harness codex --from docker.io/library/rust:1";

/// Build the container image in which a coding agent runs
#[derive(clap::Subcommand)]
#[command(after_help = EXAMPLE)]
pub enum Command {
    /// Add a coding agent to an image, and print the new image's id for your config
    #[command(after_help = EXAMPLE)]
    Build(BuildArgs),
}

/// The arguments of `cordon image build`.
#[derive(clap::Args)]
pub struct BuildArgs {
    /// The coding agent to install
    #[arg(long, value_name = "NAME", value_parser = PRESETS)]
    harness: String,
    /// The image to start from, which should have your project's toolchain [default: Debian with
    /// git]
    #[arg(long, value_name = "IMAGE")]
    from: Option<String>,
    /// Your project's rust-toolchain.toml. Its toolchain is added to the image, because rustup
    /// cannot install one in a sandbox
    #[arg(long, value_name = "FILE", requires = "from")]
    rust_toolchain: Option<PathBuf>,
    /// Build on this host's network. Use this if downloads go through a proxy or a mirror that a
    /// container cannot reach
    #[arg(long)]
    host_network: bool,
    #[command(flatten)]
    format: Format,
}

/// Builds the image. Standard output gets its id alone, so that a script can capture the id.
pub async fn run(command: Command, locations: &Locations) -> Result<()> {
    let Command::Build(args) = command;
    let engine = Engine::at(engine_socket(locations)?);
    let rust_toolchain = args.rust_toolchain.map(fs::read_to_string).transpose();
    let recipe = Recipe {
        harness: args.harness.parse()?,
        from: args.from,
        rust_toolchain: rust_toolchain.context("cannot read the file for --rust-toolchain")?,
        host_network: args.host_network,
    };
    let image = build(&engine, recipe).await?;

    let harness = args.harness;
    if args.format.json {
        return output::json(&json!({ "image": image.to_string(), "harness": harness }));
    }
    let advice = format!(
        "\nPut these lines in your config:\n\
         [worker]\n\
         harness = \"{harness}\"\n\
         [sandbox]\n\
         image = \"{image}\"\n"
    );
    writeln!(io::stderr(), "{advice}").ok();
    output::line(image.to_string())
}

/// Builds an image with a progress bar. If the build fails, the engine's whole output is printed.
pub async fn build(engine: &Engine, recipe: Recipe) -> Result<PinnedImage> {
    let mut progress = BuildProgress::start();
    let built = admin::build_image(engine, recipe, |output| progress.push(output)).await;
    if built.is_err() {
        progress.print_output();
    }
    built
}

/// Returns the socket of the first engine in the config, or else that of the default engine.
fn engine_socket(locations: &Locations) -> Result<PathBuf> {
    // A config is not valid until it has its image, so there may be none yet.
    if let Ok(config) = Config::load(&locations.config()) {
        for repo in &config.repos {
            if let Some(socket) = repo.confinement.engine() {
                return Ok(socket);
            }
        }
    }
    config::default_engine().map_err(|cause| anyhow!(cause))
}
