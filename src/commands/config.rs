use anyhow::Result;
use cordon_daemon::admin;
use serde_json::{Value, json};

use crate::{
    Places,
    output::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the config, and that its secrets can be read
    Check(Format),
}

pub async fn run(Command::Check(format): Command, places: &Places) -> Result<()> {
    let config = admin::check_config(&places.config()).await?;
    if format.json {
        let repos = config
            .repos
            .iter()
            .map(|repo| json!({ "name": repo.name, "forge": repo.forge(), "executor": repo.executor() }));
        return output::json(
            &json!({ "file": config.file.to_string_lossy(), "repos": repos.collect::<Value>() }),
        );
    }
    output::line(format!(
        "{} is valid. With the daemon running, `cordon status` checks the engine, image and repositories.",
        config.file.display()
    ))?;
    config.repos.iter().try_for_each(|repo| {
        let sandbox = if repo.is_unconfined() { "UNCONFINED on the host" } else { "in containers" };
        output::line(format!("  {} ({}): workers run {sandbox}", repo.name, repo.forge()))
    })
}
