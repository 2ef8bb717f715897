use anyhow::{Result, ensure};
use cordon_daemon::config::{self, Config};
use serde_json::{Value, json};

use crate::{
    output::{self, Format},
    places::Places,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the config, and that its secrets can be read
    Check(Format),
    /// Print each repository's policy, with its overrides applied and no secret
    Show {
        /// Only this one
        repo: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Print a JSON Schema of the config, for an editor
    #[command(after_help = "Example:\n  cordon config schema >~/.config/cordon/schema.json")]
    Schema,
}

pub async fn run(command: Command, places: &Places) -> Result<()> {
    match command {
        Command::Check(format) => check(format, places).await,
        Command::Show { repo, format } => show(repo, format, places),
        Command::Schema => output::json(&config::schema()),
    }
}

fn show(name: Option<String>, format: Format, places: &Places) -> Result<()> {
    let config = Config::load(&places.config())?;
    let repos: Vec<_> = config
        .repos
        .iter()
        .filter(|repo| {
            name.as_ref()
                .is_none_or(|name| repo.name.eq_ignore_ascii_case(name))
        })
        .collect();
    let known: Vec<_> = config.repos.iter().map(|repo| &*repo.name).collect();
    ensure!(
        !repos.is_empty(),
        "the config has no repository {}\nIt has: {}.",
        name.unwrap_or_default(),
        known.join(", ")
    );
    if format.json {
        return output::json(&repos.iter().map(|repo| json!({ "name": repo.name, "policy": repo.summary().into_iter().collect::<Value>() })).collect());
    }
    repos.iter().try_for_each(|repo| {
        output::line(&repo.name)?;
        repo.summary()
            .iter()
            .try_for_each(|(key, value)| output::line(format!("  {key:<20}{value}")))
    })
}

async fn check(format: Format, places: &Places) -> Result<()> {
    let config = Config::check(&places.config()).await?;
    if format.json {
        let repos = config.repos.iter().map(
            |repo| json!({ "name": repo.name, "forge": repo.forge(), "executor": repo.executor() }),
        );
        return output::json(
            &json!({ "file": config.file.to_string_lossy(), "repos": repos.collect::<Value>() }),
        );
    }
    output::line(format!(
        "{} is valid. `cordon doctor` tries the engine, the image, the forge and the model.",
        config.file.display()
    ))?;
    config.repos.iter().try_for_each(|repo| {
        let sandbox = if repo.is_unconfined() {
            "UNCONFINED on the host"
        } else {
            "in containers"
        };
        output::line(format!(
            "  {} ({}): workers run {sandbox}",
            repo.name,
            repo.forge()
        ))
    })
}
