//! `cordon init`: from a few answers to a config that has been tested.
//!
//! Nothing is written or built, here or on the forge, until all the answers are in and make a valid config.

mod agent;
mod ask;
mod draft;
mod files;
mod identity;
mod language;
mod model;
mod project;
mod secret;
mod system;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use ask::Asker;
use cordon_daemon::{
    admin::{self, Engine},
    config::{self, Config, Repo},
};
use draft::Draft;
use project::Home;
use secret::Vault;

use crate::{commands::doctor, locations::Locations, output};

#[derive(clap::Args)]
pub struct Args {
    /// Ask nothing, and take each suggestion
    #[arg(long, short)]
    yes: bool,
    /// Replace a config that exists. The old one is kept beside it
    #[arg(long)]
    force: bool,
    /// Set up the package's service, as root. With --yes, its user joins the engine's group unasked
    #[arg(long)]
    system: bool,
    /// Do not create the labels
    #[arg(long)]
    no_labels: bool,
    #[command(flatten, next_help_heading = "The repository")]
    project: project::Args,
    #[command(flatten, next_help_heading = "Cordon's identity")]
    identity: identity::Args,
    #[command(flatten, next_help_heading = "The worker")]
    agent: agent::Args,
    #[command(flatten, next_help_heading = "The model")]
    model: model::Args,
}

pub async fn run(args: Args, locations: &Locations) -> Result<()> {
    let (file, ask) = (file(&args, locations)?, Asker::new(args.yes)?);
    let socket = config::default_engine()
        .map_err(|cause| anyhow!("{cause}\nUnset it, or name a socket."))?;
    let engine = Engine::at(socket.clone());
    let service = args
        .system
        .then(|| system::Service::find(&socket))
        .transpose()?;
    engine.check().await?;
    if file.exists() && !args.force {
        let replace = ask.confirm(
            &format!("{} exists. Replace all of it?", file.display()),
            false,
        )?;
        ensure!(
            replace,
            "{} exists, and is left as it is\nFor another repository, add a [[repo]] to it. To start anew, pass --force.",
            file.display()
        );
    }
    output::line(format!("The container engine is at {}.", socket.display()))?;

    let mut vault = Vault::beside(&file, args.system);
    let project = project::find(args.project, &ask).await?;
    let identity = match &project.home {
        Home::Forge(forge) => Some(identity::settle(args.identity, forge, &ask, &mut vault).await?),
        Home::Disk(_) => {
            ensure!(
                !args.system,
                "the service cannot use a repository of yours on disk\nName one on a forge with --repo, or leave out --system."
            );
            ensure!(
                args.identity.is_empty(),
                "a repository on disk needs no identity\nLeave those flags out."
            );
            None
        }
    };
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
    Config::parse(&file, &draft.text(draft::NO_IMAGE))
        .context("the answers make no valid config, and nothing was written")?;

    // The secrets come first, so that a build that fails does not cost them.
    vault.store()?;
    let image = draft.agent.image(&engine, &ask).await?;
    files::replace(&file, draft.text(&image.to_string()).as_bytes(), 0o644)?;
    output::line(format!("Wrote {}.", file.display()))?;
    service.map_or(Ok(()), |service| service.admit(&ask))?;
    let config = Config::load(&file)?;
    if draft.identity.is_some() && !args.no_labels {
        offer_labels(&config.repos[0], &ask).await?;
    }

    // The doctor has things to clean up after a signal.
    drop(ask);
    output::line("")?;
    let examined = doctor::examine(&file, doctor::Args::default()).await;
    output::line("")?;
    output::line(if examined.is_ok() {
        "Cordon is set up. Next:"
    } else {
        "The config is written. Once `cordon doctor` passes:"
    })?;
    next_steps(&draft, &config, &vault.variables).and(examined)
}

fn file(args: &Args, locations: &Locations) -> Result<PathBuf> {
    let usual = if args.system {
        config::SYSTEM_FILE.into()
    } else {
        config::own_file()
    };
    let file = locations
        .named_config()
        .map_or(Ok(usual.clone()), std::path::absolute)?;
    ensure!(
        !args.system || file == usual,
        "the service reads {}\nLeave out --config, and unset CORDON_CONFIG.",
        usual.display()
    );
    Ok(file)
}

/// A failure is only told of, since the doctor comes next and says what is wrong with the forge.
async fn offer_labels(repo: &Repo, ask: &Asker) -> Result<()> {
    let agree = |missing: &[&str]| {
        ask.confirm(
            &format!("Create {} in {}?", missing.join(" and "), repo.name),
            true,
        )
    };
    match admin::create_labels(repo, agree).await {
        Ok(made) => made
            .iter()
            .try_for_each(|label| output::line(format!("Created the label {label}."))),
        Err(error) => output::line(format!(
            "! The labels are not made, so make them on the forge: {error:#}"
        )),
    }
}

fn next_steps(draft: &Draft, config: &Config, variables: &[String]) -> Result<()> {
    let repo = &config.repos[0];
    let cordon = match config.file == config::default_file() || draft.is_a_service {
        true => "cordon".into(),
        false => format!(
            "cordon --config {}",
            shell_words::quote(&config.file.to_string_lossy())
        ),
    };
    let start = match variables {
        _ if draft.is_a_service => {
            "Start the service: sudo systemctl enable --now cordon (if it runs already, restart it)"
                .into()
        }
        [] => format!("Start the daemon, in a terminal of its own: {cordon} daemon"),
        _ => format!(
            "Start the daemon, in a terminal that has {}: {cordon} daemon",
            variables.join(" and ")
        ),
    };
    let request = match draft.project.home {
        Home::Forge(_) => format!(
            "Give an issue of {} the label {}",
            repo.name, repo.workflow.fix_label
        ),
        Home::Disk(_) => format!(
            "Ask for a change: {cordon} submit {} \"What should change\"",
            repo.name
        ),
    };
    let steps = [
        start,
        request,
        format!("Read and approve the result: {cordon}"),
    ];
    steps
        .iter()
        .zip(1..)
        .try_for_each(|(step, number)| output::line(format!("  {number}. {step}")))
}
