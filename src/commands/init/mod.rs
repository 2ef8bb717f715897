//! `cordon init` turns a few answers into a config, and then tests that config.
//!
//! Nothing is written or built, here or on the forge, until all the answers are in and make a
//! valid config.

mod agent;
mod ask;
mod draft;
mod files;
mod identity;
mod language;
mod model;
mod project;
mod remote;
mod secret;
mod system;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use cordon_daemon::{
    admin::{self, Engine},
    config::{self, Config, Repo},
};

use self::{
    ask::Asker,
    draft::Draft,
    project::{Home, Project},
    secret::Vault,
    system::Service,
};
use crate::{commands::doctor, locations::Locations, output};

/// Set Cordon up for a repository: write a config, build an image and test the result
///
/// Run this in a checkout of your repository. It asks only what it cannot find out. Each question
/// has a flag that answers it, so a script can pass --yes and those flags.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cordon init                 Set Cordon up to run as you
  sudo cordon init --system   Set up the service that the .deb installs
  cordon init --yes --repo acme/app --token-env BOT_TOKEN --harness codex --model NAME")]
pub struct Args {
    /// Ask no questions, and accept each suggested answer
    #[arg(long, short)]
    yes: bool,
    /// Replace the config if one exists. The old config is kept beside the new one
    #[arg(long)]
    force: bool,
    /// Set up the service that the .deb installs. This needs root. With --yes, the service's user
    /// is added to the container engine's group without a question
    #[arg(long)]
    system: bool,
    /// Do not create the labels with which people ask Cordon to work on an issue
    #[arg(long)]
    no_labels: bool,
    #[command(flatten, next_help_heading = "The repository")]
    project: project::Args,
    #[command(flatten, next_help_heading = "Cordon's identity on the forge")]
    identity: identity::Args,
    #[command(flatten, next_help_heading = "The worker")]
    agent: agent::Args,
    #[command(flatten, next_help_heading = "The model")]
    model: model::Args,
}

/// Asks the questions, writes the config, and runs the doctor. It fails if the doctor does.
pub async fn run(args: Args, locations: &Locations) -> Result<()> {
    let file = config_file(args.system, locations)?;
    let ask = Asker::new(args.yes)?;

    let socket = config::default_engine().map_err(|cause| {
        anyhow!("{cause}\nUnset DOCKER_HOST, or set it to the engine's Unix socket.")
    })?;
    let engine = Engine::at(socket.clone());
    let service = if args.system {
        Some(Service::find(&socket)?)
    } else {
        None
    };
    engine.check().await?;
    if file.exists() && !args.force {
        confirm_replacing(&file, &ask)?;
    }
    output::line(format!("The container engine is at {}.", socket.display()))?;

    let mut vault = Vault::beside(&file, args.system);
    let project = project::find(args.project, &ask).await?;
    let identity = choose_identity(args.identity, &project, &ask, &mut vault).await?;
    let agent = agent::choose(args.agent, args.model.api(), &project, &ask, &engine).await?;
    let model = model::choose(args.model, agent.harness, &ask, &mut vault).await?;
    let draft = Draft {
        is_a_service: args.system,
        engine: socket,
        project,
        identity,
        agent,
        model,
    };

    write_config(&file, &draft, &vault, &engine, &ask).await?;
    if let Some(service) = service {
        service.offer_group_memberships(&ask)?;
    }
    let config = Config::load(&file)?;
    if draft.identity.is_some() && !args.no_labels {
        offer_labels(&config.repos[0], &ask).await?;
    }

    // The asker exits at once on a signal, but the doctor must first clean up its sandbox.
    drop(ask);
    output::blank_line()?;
    let examined = doctor::examine(&file, doctor::Args::default()).await;

    output::blank_line()?;
    print_conclusion(&draft, &config, examined.is_ok())?;
    print_next_steps(&draft, &config, &vault.variables)?;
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

fn confirm_replacing(file: &Path, ask: &Asker) -> Result<()> {
    let file = file.display();
    let may_replace = ask.confirm(&format!("{file} exists. Replace all of it?"), false)?;
    ensure!(
        may_replace,
        "{file} exists, and is left as it is\n\
         For another repository, add a [[repo]] to that file. To start again, pass --force."
    );
    Ok(())
}

/// Returns the identity's line for `[github]`, or `None` for a repository on disk.
async fn choose_identity(
    args: identity::Args,
    project: &Project,
    ask: &Asker,
    vault: &mut Vault,
) -> Result<Option<String>> {
    if let Home::Forge(forge) = &project.home {
        return Ok(Some(identity::choose(args, forge, ask, vault).await?));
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
    vault: &Vault,
    engine: &Engine,
    ask: &Asker,
) -> Result<()> {
    Config::parse(file, &draft.text(draft::PLACEHOLDER_IMAGE))
        .context("the answers make no valid config, and nothing was written")?;

    // The secrets come first, so that a build that fails does not lose them.
    vault.store()?;
    let image = draft.agent.image(engine, ask).await?;

    files::replace(file, draft.text(&image.to_string()).as_bytes(), 0o644)?;
    output::line(format!("Wrote {}.", file.display()))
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

fn print_conclusion(draft: &Draft, config: &Config, doctor_passed: bool) -> Result<()> {
    if doctor_passed {
        return output::line("Cordon is set up. Next:");
    }

    // Only root can read the service's secrets.
    let sudo = if draft.is_a_service { "sudo " } else { "" };
    let cordon = cordon_command(draft, config);
    output::line(format!(
        "The config is written. Once `{sudo}{cordon} doctor` passes:"
    ))
}

/// Prints the three steps to a first result. `variables` hold secrets that the daemon will need.
fn print_next_steps(draft: &Draft, config: &Config, variables: &[String]) -> Result<()> {
    let cordon = cordon_command(draft, config);

    let start = if draft.is_a_service {
        "Start the service: sudo systemctl enable --now cordon (if it runs already, restart it)"
            .into()
    } else if variables.is_empty() {
        format!("Start the daemon, in a terminal of its own: {cordon} daemon")
    } else {
        let variables = variables.join(" and ");
        format!("Start the daemon, in a terminal that has {variables}: {cordon} daemon")
    };

    let repo = &config.repos[0];
    let name = &repo.name;
    let label = &repo.workflow.fix_label;
    let request = match draft.project.home {
        Home::Forge(_) => format!("Give an issue of {name} the label {label}"),
        Home::Disk(_) => format!("Ask for a change: {cordon} submit {name} \"What should change\""),
    };

    output::line(format!("  1. {start}"))?;
    output::line(format!("  2. {request}"))?;
    output::line(format!("  3. Read and approve the result: {cordon}"))
}

/// Returns the start of a command that uses the new config, with `--config` if that is needed.
fn cordon_command(draft: &Draft, config: &Config) -> String {
    let is_found_by_default = draft.is_a_service || config.file == config::default_file();
    if is_found_by_default {
        return "cordon".into();
    }
    let file = config.file.to_string_lossy();
    format!("cordon --config {}", shell_words::quote(&file))
}
