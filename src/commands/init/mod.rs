//! `cordon init` turns a few answers into a config, or into one more repository in the config that
//! is there. It then tests that config.
//!
//! Nothing is written or built, here or on the forge, until all the answers are in and make a
//! valid config.

mod addition;
mod agent;
mod ask;
mod draft;
mod existing;
mod files;
mod identity;
mod language;
mod model;
mod model_server;
mod next_steps;
mod project;
mod provider;
mod remote;
mod secret;
mod services;
mod system;
mod tree;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use cordon_daemon::{
    admin::{self, Engine},
    config::{self, Config, Repo},
};

use self::{
    ask::{Asker, warn},
    draft::Draft,
    existing::Existing,
    next_steps::Outcome,
    project::{Home, Project},
    secret::Vault,
    system::Service,
};
use crate::{commands::doctor, locations::Locations, output};

/// Set Cordon up for a repository: write a config, build an image and test the result
///
/// Run this in a checkout of your repository. It asks only what it cannot find out. Each question
/// has a flag that answers it, so a script can pass --yes and those flags.
///
/// If there is a config already, the repository is added to it. The repository gets the config's
/// identity, agent, model and image where they fit, unless a flag names others.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cordon init                 Set Cordon up to run as you, or add this repository to your config
  sudo cordon init --system   Set up the service that the .deb installs
  cordon init --yes --repo acme/app --token-env BOT_TOKEN --harness codex --model NAME")]
pub struct Args {
    /// Ask no questions, and accept each suggested answer
    #[arg(long, short)]
    yes: bool,
    /// Replace the config if one exists, instead of adding to it. The old config is kept beside the
    /// new one
    #[arg(long)]
    force: bool,
    /// Set up the service that the .deb installs. This needs root. With --yes, the service's user
    /// is added to the container engine's group without a question
    #[arg(long)]
    system: bool,
    /// Do not create the labels with which people ask Cordon to work on an issue
    #[arg(long)]
    no_labels: bool,
    /// Turn on the `setup` and `verify` commands that suit the project's language. Otherwise,
    /// `verify` is only suggested in a comment
    #[arg(long)]
    checks: bool,
    #[command(flatten, next_help_heading = "The repository")]
    project: project::Args,
    #[command(flatten, next_help_heading = "Cordon's identity on the forge")]
    identity: identity::Args,
    #[command(flatten, next_help_heading = "The worker")]
    agent: agent::Args,
    #[command(flatten, next_help_heading = "The model")]
    model: model::Args,
    #[command(flatten, next_help_heading = "Services, such as a database")]
    services: services::Args,
}

/// Asks the questions, writes the config, and runs the doctor. It fails if the doctor does.
pub async fn run(args: Args, locations: &Locations) -> Result<()> {
    let file = config_file(args.system, locations)?;
    let ask = Asker::new(args.yes)?;

    let existing = if file.exists() && !args.force {
        config_to_add_to(&file, &ask)?
    } else {
        None
    };
    let existing = existing.as_ref();

    let socket = engine_socket(existing)?;
    let engine = Engine::at(socket.clone());
    let service = if args.system {
        Some(Service::find(&socket)?)
    } else {
        None
    };
    engine.check().await?;
    output::line(format!("The container engine is at {}.", socket.display()))?;

    let known_apis = existing.map(Existing::apis).unwrap_or_default();
    let mut project = project::find(args.project, &known_apis, &ask).await?;
    if let Some(existing) = existing {
        addition::make_room(&mut project, existing)?;
    }
    ensure!(
        !args.checks || !project.languages.is_empty(),
        "--checks: there are no commands to suggest, since the project's language is unknown\n\
         Run this in a checkout of the repository, or leave out --checks."
    );
    let found_services = project.checkout.as_deref().map(services::find);
    let found_services = found_services.unwrap_or_default();
    args.services.check(&found_services)?;

    let mut vault = Vault::beside(&file, args.system);
    let identity = choose_identity(args.identity, &project, existing, &ask, &mut vault).await?;
    let api = args.model.api();
    let agent = agent::choose(args.agent, api, &project, existing, &ask, &engine).await?;
    let model = model::choose(args.model, agent.harness, existing, &ask, &mut vault).await?;
    let services = services::choose(args.services, found_services, &ask, &engine).await?;
    let draft = Draft {
        is_a_service: args.system,
        runs_checks: args.checks,
        engine: socket,
        project,
        identity,
        agent,
        model,
        services,
    };

    write_config(&file, &draft, existing, &vault, &engine, &ask).await?;
    if let Some(service) = service {
        service.offer_group_memberships(&ask)?;
    }
    let config = Config::load(&file)?;
    let repo = config
        .repos
        .last()
        .context("the config has no repository")?;
    if draft.identity.is_some() && !args.no_labels {
        offer_labels(repo, &ask).await?;
    }

    let doctor_runs_checks = draft.has_checks() && offer_checks(&config, &ask)?;
    let doctor_args = if doctor_runs_checks {
        doctor::Args::with_checks()
    } else {
        doctor::Args::default()
    };

    // The asker exits at once on a signal, but the doctor must first clean up its sandbox.
    drop(ask);
    output::blank_line()?;
    let examined = doctor::examine(&file, doctor_args).await;

    output::blank_line()?;
    let outcome = Outcome {
        draft: &draft,
        config: &config,
        repo,
        vault: &vault,
        doctor_passed: examined.is_ok(),
        doctor_ran_checks: doctor_runs_checks,
    };
    outcome.print()?;
    examined
}

/// Returns the absolute path of the config to write. The service reads only the system's config.
fn config_file(is_a_service: bool, locations: &Locations) -> Result<PathBuf> {
    let usual = if is_a_service {
        config::SYSTEM_FILE.into()
    } else {
        config::own_file()
    };
    let Some(named) = locations.named_config() else {
        return Ok(usual);
    };

    let named = std::path::absolute(named)?;
    ensure!(
        !is_a_service || named == usual,
        "the service reads its config only from {}\nLeave out --config, and unset CORDON_CONFIG.",
        usual.display()
    );
    Ok(named)
}

/// Returns the config in `file`, or `None` if a person chooses to replace it.
fn config_to_add_to(file: &Path, ask: &Asker) -> Result<Option<Existing>> {
    let shown = file.display();
    match Existing::read(file) {
        Ok(existing) => {
            let choices = vec![
                ("Add a repository to it".into(), Some(existing)),
                ("Replace all of it".into(), None),
            ];
            ask.choose(&format!("{shown} exists. What now?"), choices)
        }
        Err(error) => {
            warn(&error)?;
            if ask.confirm(&format!("{shown} is not valid. Replace all of it?"), false)? {
                return Ok(None);
            }
            bail!(
                "{shown} is not valid, and is left as it is\n\
                 Correct it, and run this command again. To start again, pass --force."
            )
        }
    }
}

/// Returns the socket of the engine that the config uses, or else that of the default engine.
fn engine_socket(existing: Option<&Existing>) -> Result<PathBuf> {
    let mut repos = existing.iter().flat_map(|existing| &existing.config.repos);
    if let Some(socket) = repos.find_map(|repo| repo.confinement.engine()) {
        return Ok(socket);
    }
    config::default_engine().map_err(|cause| {
        anyhow!("{cause}\nUnset DOCKER_HOST, or set it to the engine's Unix socket.")
    })
}

/// Returns the identity's line for `[github]`, or `None` for a repository on disk.
async fn choose_identity(
    args: identity::Args,
    project: &Project,
    existing: Option<&Existing>,
    ask: &Asker,
    vault: &mut Vault,
) -> Result<Option<String>> {
    if let Home::Forge(forge) = &project.home {
        let line = identity::choose(args, forge, existing, ask, vault).await?;
        return Ok(Some(line));
    }

    ensure!(
        !vault.is_for_the_service,
        "the service cannot use a repository of yours on disk\n\
         Name a repository on a forge with --repo, or leave out --system."
    );
    ensure!(
        args.is_empty(),
        "a repository on disk needs no identity\n\
         Leave out --app, --app-key, --token-env, --token-file and --gh."
    );
    Ok(None)
}

/// Checks that the answers make a valid config, and only then stores, builds and writes anything.
async fn write_config(
    file: &Path,
    draft: &Draft,
    existing: Option<&Existing>,
    vault: &Vault,
    engine: &Engine,
    ask: &Asker,
) -> Result<()> {
    let valid_text = |image: &str| -> Result<String> {
        let text = match existing {
            Some(existing) => addition::text(draft, existing, image)?,
            None => draft.text(image),
        };
        Config::parse(file, &text)
            .context("the answers make no valid config, and nothing was written")?;
        Ok(text)
    };
    valid_text(draft::PLACEHOLDER_IMAGE)?;

    // The secrets come first, so that a build that fails does not lose them.
    vault.store()?;
    let image = draft.agent.image(engine, ask).await?;
    let text = valid_text(&image.to_string())?;

    let shown = file.display();
    if existing.is_some() {
        files::replace(file, text.as_bytes(), files::SAME_MODE)?;
        output::line(format!("Added {} to {shown}.", draft.project.name))
    } else {
        files::replace(file, text.as_bytes(), 0o644)?;
        output::line(format!("Wrote {shown}."))
    }
}

/// Returns true if a person wants `doctor --checks`. It can take long, so a script never gets it.
fn offer_checks(config: &Config, ask: &Asker) -> Result<bool> {
    if !ask.is_interactive() {
        return Ok(false);
    }

    let whose = match config.repos.len() {
        1 => "the repository's",
        _ => "each repository's",
    };
    output::line(format!(
        "The doctor can also try {whose} services, `setup` and `verify`, in a sandbox. \
         That calls no model, and takes as long as they do."
    ))?;
    ask.confirm("Run `doctor --checks` now?", true)
}

/// Offers to create the labels that the repository lacks.
///
/// A failure is only a warning, because the doctor runs next and says what is wrong with the forge.
async fn offer_labels(repo: &Repo, ask: &Asker) -> Result<()> {
    let confirm = |missing: &[&str]| {
        let question = format!("Create {} in {}?", missing.join(" and "), repo.name);
        ask.confirm(&question, true)
    };

    match admin::create_labels(repo, confirm).await {
        Ok(created) => {
            for label in created {
                output::line(format!("Created the label {label}."))?;
            }
            Ok(())
        }
        Err(error) => output::line(format!(
            "! The labels could not be created, so create them on the forge: {error:#}"
        )),
    }
}
