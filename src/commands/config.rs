//! `cordon config` checks and explains the config file. It needs no daemon.

use anyhow::{Result, bail};
use cordon_daemon::config::{self, Config, Repo};
use serde_json::{Value, json};

use crate::{
    json,
    locations::Locations,
    output::{self, Format},
};

/// Check the config file, or print what it means
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:\n  cordon config check\n  cordon config show acme/app")]
pub enum Command {
    /// Check that the config is valid, and that each secret it names can be read
    Check(Format),
    /// Print the settings that apply to each repository, without any secret
    #[command(after_help = "Example:\n  cordon config show acme/app")]
    Show {
        /// The name of one repository in the config [default: every repository]
        repo: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Print a JSON Schema with which an editor can check and complete the config
    #[command(after_help = "Example:\n  cordon config schema >~/.config/cordon/schema.json")]
    Schema,
}

/// Runs one of the config commands on the file, which may differ from what the daemon has loaded.
pub async fn run(command: Command, locations: &Locations) -> Result<()> {
    match command {
        Command::Check(format) => check(format, locations).await,
        Command::Show { repo, format } => show(repo.as_deref(), format, locations),
        Command::Schema => output::json(&config::schema()),
    }
}

async fn check(format: Format, locations: &Locations) -> Result<()> {
    let config = Config::check(&locations.config()).await?;

    if format.json {
        let repos = json::array(&config.repos, |repo| {
            json!({
                "name": repo.name,
                "forge": repo.forge(),
                "executor": repo.executor(),
            })
        });
        return output::json(&json!({ "file": config.file.to_string_lossy(), "repos": repos }));
    }

    output::line(format!(
        "{} is valid. `cordon doctor` also tests the engine, the image, the forge and the model.",
        config.file.display()
    ))?;
    for repo in &config.repos {
        let place = match repo.executor() {
            "host" => "UNCONFINED on the host",
            "microvm" => "in microVMs",
            "kubernetes" => "in pods",
            _ => "in containers",
        };
        output::line(format!(
            "  {} ({}): workers run {place}",
            repo.name,
            repo.forge()
        ))?;
    }
    Ok(())
}

fn show(name: Option<&str>, format: Format, locations: &Locations) -> Result<()> {
    let config = Config::load(&locations.config())?;
    let repos = select(&config, name)?;

    if format.json {
        return output::json(&json::array(&repos, |repo| {
            let policy: Value = repo.summary().into_iter().collect();
            json!({ "name": repo.name, "policy": policy })
        }));
    }

    for repo in repos {
        output::line(&repo.name)?;
        for (key, value) in repo.summary() {
            output::line(format!("  {key:<20}{value}"))?;
        }
    }
    Ok(())
}

/// Returns the repository with this name, or every repository if no name is given.
fn select<'a>(config: &'a Config, name: Option<&str>) -> Result<Vec<&'a Repo>> {
    let selected: Vec<_> = config
        .repos
        .iter()
        .filter(|repo| name.is_none_or(|name| repo.name.eq_ignore_ascii_case(name)))
        .collect();

    if selected.is_empty() {
        let known: Vec<_> = config.repos.iter().map(|repo| &*repo.name).collect();
        bail!(
            "the config has no repository {}\nIt has: {}.",
            name.unwrap_or_default(),
            known.join(", ")
        );
    }
    Ok(selected)
}
