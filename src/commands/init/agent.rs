//! The worker, and its image.

use anyhow::{Context, Result, ensure};
use cordon_daemon::{
    admin::{self, Engine, Harness, PinnedImage, Recipe},
    config::Api,
};

use super::{
    ask::{Asker, warn},
    project::Project,
};
use crate::{commands::image, output};

const FROM: (&str, &str) = ("The toolchain image to add the agent to", "--from");

#[derive(clap::Args)]
#[group(id = "agent")]
pub struct Args {
    /// The agent [default: the one for the model's key that is in the environment]
    #[arg(long, value_name = "NAME", value_parser = image::PRESETS, conflicts_with = "command")]
    harness: Option<String>,
    /// A worker of your own instead, with its arguments
    #[arg(long, value_name = "WORDS")]
    command: Option<String>,
    /// The toolchain image to add the agent to [default: by the project's language]
    #[arg(long, value_name = "IMAGE", conflicts_with_all = ["image", "command"])]
    from: Option<String>,
    /// An image on the engine that has the worker already, by its name or id
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,
    /// Build on this host's network, for a proxy or mirror that a container cannot reach
    #[arg(long, conflicts_with_all = ["image", "command"])]
    host_network: bool,
}

pub struct Agent {
    pub harness: Harness,
    /// Of a custom worker.
    pub command: Option<Vec<String>>,
    image: Image,
}

enum Image {
    Ready(PinnedImage),
    ToBuild(Recipe),
}

/// `api` is the one that the operator has a key for, if that is known.
pub async fn choose(
    args: Args,
    api: Option<Api>,
    project: &Project,
    ask: &Asker,
    engine: &Engine,
) -> Result<Agent> {
    let harness = match args.harness {
        Some(name) => name.parse()?,
        None if args.command.is_some() => Harness::Custom,
        None => {
            let mut choices = vec![
                ("Claude Code".into(), Harness::ClaudeCode),
                ("Codex".into(), Harness::Codex),
                ("OpenCode".into(), Harness::Opencode),
                ("Pi".into(), Harness::Pi),
                ("A worker of your own".into(), Harness::Custom),
            ];
            choices.swap(0, usize::from(api == Some(Api::OpenAi)));
            ask.choose("Which agent?", choices)?
        }
    };
    let is_custom = harness == Harness::Custom;
    let command = is_custom.then(|| {
        ask.text(("Its command", "--command"), args.command, None, |text| {
            let words = shell_words::split(text)?;
            ensure!(!words.is_empty(), "it is empty");
            Ok(words)
        })
    });
    let command = command.transpose()?;
    let image = if is_custom || args.image.is_some() {
        Image::Ready(existing(args.image, ask, engine).await?)
    } else {
        let language = project.languages.first();
        if let (Some(language), None) = (language, &args.from) {
            output::line(format!("The project is in {}.", language.name))?;
        }
        let suggestion = language.map_or(admin::PLAIN_IMAGE, |language| language.image);
        let from = ask.text(FROM, args.from, Some(suggestion.into()), |name| {
            Ok(name.to_owned())
        })?;
        Image::ToBuild(Recipe {
            harness,
            from: Some(from),
            host_network: args.host_network,
        })
    };
    Ok(Agent {
        harness,
        command,
        image,
    })
}

async fn existing(given: Option<String>, ask: &Asker, engine: &Engine) -> Result<PinnedImage> {
    loop {
        let name = ask.text(
            ("The image that has it", "--image"),
            given.clone(),
            None,
            |name| Ok(name.to_owned()),
        )?;
        let absent =
            "the engine has no such image. Pull or build it: `docker images` lists what is there";
        match engine.pin(&name).await? {
            None if given.is_none() => output::line(format!("  {absent}."))?,
            found => return found.context(absent).context("--image"),
        }
    }
}

impl Agent {
    pub async fn image(&self, engine: &Engine, ask: &Asker) -> Result<PinnedImage> {
        let mut recipe = match &self.image {
            Image::Ready(image) => return Ok(image.clone()),
            Image::ToBuild(recipe) => recipe.clone(),
        };
        loop {
            output::line(format!(
                "Adding {} to the image. A first download takes a few minutes.",
                self.harness
            ))?;
            match image::build(engine, recipe.clone()).await {
                Err(error) if ask.is_interactive() => warn(&error)?,
                built => return built,
            }
            recipe.from = Some(ask.text(FROM, None, recipe.from, |name| Ok(name.to_owned()))?);
            recipe.host_network = ask.confirm(
                "Build on this host's network, as for a mirror of its own?",
                recipe.host_network,
            )?;
        }
    }
}
