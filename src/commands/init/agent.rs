//! Chooses the worker, and finds or builds the image in which it runs.

use anyhow::{Result, bail, ensure};
use cordon_daemon::{
    admin::{self, Engine, Harness, PinnedImage, Recipe},
    config::Api,
};

use super::{
    ask::{Asker, Question, warn},
    existing::Existing,
    project::Project,
};
use crate::{commands::image, output};

const COMMAND: Question = Question {
    text: "Its command",
    flag: "--command",
};
const BASE_IMAGE: Question = Question {
    text: "The toolchain image to add the agent to",
    flag: "--from",
};
const EXISTING_IMAGE: Question = Question {
    text: "The image that has it",
    flag: "--image",
};

/// The flags that choose the worker and its image.
#[derive(clap::Args)]
#[group(id = "agent")]
pub struct Args {
    /// The coding agent to use [default: one that suits the model key in your environment]
    #[arg(long, value_name = "NAME", value_parser = image::PRESETS, conflicts_with = "command")]
    harness: Option<String>,
    /// Run your own program as the worker. Put the command and its arguments in one pair of quotes
    #[arg(long, value_name = "WORDS")]
    command: Option<String>,
    /// The image to add the agent to, which should have your project's toolchain [default: the
    /// official image for the project's language]
    #[arg(long, value_name = "IMAGE", conflicts_with_all = ["image", "command"])]
    from: Option<String>,
    /// Build nothing, and use the image with this name or id. The container engine must have the
    /// image, and the image must have the worker
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,
    /// Build on this host's network. Use this if downloads go through a proxy or a mirror that a
    /// container cannot reach
    #[arg(long, conflicts_with_all = ["image", "command"])]
    host_network: bool,
}

/// The worker that the operator has chosen.
pub struct Agent {
    pub harness: Harness,
    /// The command and its arguments. Only a custom worker has them.
    pub command: Option<Vec<String>>,
    image: Image,
}

enum Image {
    Ready(PinnedImage),
    ToBuild(Recipe),
}

/// Settles the worker and where its image comes from. It builds nothing yet.
///
/// `api` is the API that the operator has a key for, if that is known.
pub async fn choose(
    args: Args,
    api: Option<Api>,
    project: &Project,
    existing: Option<&Existing>,
    ask: &Asker,
    engine: &Engine,
) -> Result<Agent> {
    let mut usual_command = None;
    let harness = if let Some(name) = &args.harness {
        name.parse()?
    } else if args.command.is_some() {
        Harness::Custom
    } else if let Some(existing) = existing
        && ask.confirm(
            &format!("Use the same agent, {}?", existing.harness()),
            true,
        )?
    {
        usual_command = existing.command();
        existing.harness()
    } else {
        ask_for_harness(api, ask)?
    };

    let is_custom = harness == Harness::Custom;
    let command = match usual_command {
        _ if !is_custom => None,
        Some(command) => Some(command),
        None => Some(ask.parsed(COMMAND, args.command, None, parse_command)?),
    };

    // Nothing can be built for a custom worker, so it is offered its image in any language.
    let language = project.languages.first();
    let names_an_image = args.image.is_some() || args.from.is_some();
    let shared = existing.and_then(|existing| {
        let fitting = existing.image_for(harness, language);
        fitting.or_else(|| existing.image_for(harness, None).filter(|_| is_custom))
    });

    let image = if !names_an_image
        && let Some((image, repo)) = shared
        && ask.confirm(&format!("Use the same image as {repo}?"), true)?
    {
        Image::Ready(image.clone())
    } else if is_custom || args.image.is_some() {
        Image::Ready(find_existing_image(args.image, ask, engine).await?)
    } else {
        Image::ToBuild(Recipe {
            harness,
            from: Some(choose_base_image(args.from, project, ask)?),
            rust_toolchain: language.and_then(|language| language.rust_toolchain.clone()),
            host_network: args.host_network,
        })
    };

    Ok(Agent {
        harness,
        command,
        image,
    })
}

fn ask_for_harness(api: Option<Api>, ask: &Asker) -> Result<Harness> {
    let mut choices = vec![
        ("Claude Code".into(), Harness::ClaudeCode),
        ("Codex".into(), Harness::Codex),
        ("OpenCode".into(), Harness::Opencode),
        ("Pi".into(), Harness::Pi),
        ("A worker of your own".into(), Harness::Custom),
    ];
    // The first choice is the suggestion, so somebody with an OpenAI key sees Codex first.
    if api == Some(Api::OpenAi) {
        choices.swap(0, 1);
    }
    ask.choose("Which agent?", choices)
}

fn parse_command(text: &str) -> Result<Vec<String>> {
    let words = shell_words::split(text)?;
    ensure!(!words.is_empty(), "the command is empty");
    Ok(words)
}

fn choose_base_image(given: Option<String>, project: &Project, ask: &Asker) -> Result<String> {
    let language = project.languages.first();
    if let Some(language) = language
        && given.is_none()
    {
        output::line(format!("The project is in {}.", language.name))?;
    }

    let suggestion = language.map_or(admin::PLAIN_IMAGE, |language| &language.image);
    ask.text(BASE_IMAGE, given, Some(suggestion.into()))
}

/// Returns an image that the engine has. A person who names a missing image is asked again.
async fn find_existing_image(
    given: Option<String>,
    ask: &Asker,
    engine: &Engine,
) -> Result<PinnedImage> {
    loop {
        let name = ask.text(EXISTING_IMAGE, given.clone(), None)?;
        if let Some(image) = engine.pin(&name).await? {
            return Ok(image);
        }

        let missing = format!(
            "the engine has no such image as {name}. Give its tag too, unless that is `latest`. \
             `docker images` lists what is there"
        );
        if given.is_some() {
            bail!("{}: {missing}", EXISTING_IMAGE.flag);
        }
        output::line(format!("  {missing}."))?;
    }
}

impl Agent {
    /// Returns the worker's image, and first builds it if that is needed.
    ///
    /// If a build fails, a person can change the base image or the network and try again.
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
                Ok(image) => return Ok(image),
                Err(error) if ask.is_interactive() => warn(&error)?,
                Err(error) => return Err(error),
            }

            recipe.from = Some(ask.text(BASE_IMAGE, None, recipe.from)?);
            recipe.host_network = ask.confirm(
                "Build on this host's network, to reach a local proxy or mirror?",
                recipe.host_network,
            )?;
        }
    }
}
