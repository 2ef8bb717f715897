//! Lets the operator accept or decline each service that the repository's files name.

use anyhow::{Result, bail, ensure};
use cordon_daemon::admin::Engine;

use super::{
    find::Found,
    suggestion::Suggestion,
    tables::{self, Choice},
};
use crate::{commands::init::ask::Asker, output};

/// The most services that the config allows a repository.
const MAX_SERVICES: usize = 8;

/// The flag that accepts services.
#[derive(clap::Args)]
#[group(id = "services")]
pub struct Args {
    /// Accept the service of this name from the repository's Compose file or CI workflow, with the
    /// variables that point at it. Repeat the flag for each service. With --yes, any other service
    /// is only suggested in comments
    #[arg(long = "service", value_name = "NAME")]
    accepted: Vec<String>,
}

impl Args {
    /// Fails unless each service that the operator has named was found, and they are few enough.
    pub fn check(&self, found: &Found) -> Result<()> {
        let names: Vec<_> = found
            .suggestions
            .iter()
            .map(|it| it.name.as_str())
            .collect();
        if let Some(unknown) = self
            .accepted
            .iter()
            .find(|it| !names.contains(&it.as_str()))
        {
            warn(found)?;
            if names.is_empty() {
                bail!(
                    "--service {unknown}: no Compose file or CI workflow here names a service\n\
                     Run this in a checkout of the repository, or leave out --service."
                );
            }
            bail!(
                "--service {unknown}: the repository names no such service\nChoose from: {}.",
                names.join(", ")
            );
        }

        ensure!(
            self.count_in(found) <= MAX_SERVICES,
            "--service: a repository may have at most {MAX_SERVICES} services\nName fewer."
        );
        Ok(())
    }

    fn names(&self, suggestion: &Suggestion) -> bool {
        self.accepted.contains(&suggestion.name)
    }

    fn count_in(&self, found: &Found) -> usize {
        found.suggestions.iter().filter(|it| self.names(it)).count()
    }
}

/// Returns the services to write. A service is on only if a person or a flag has accepted it, and
/// the engine has its image. One that a person declines is left out.
pub async fn choose(args: Args, found: Found, ask: &Asker, engine: &Engine) -> Result<Vec<Choice>> {
    warn(&found)?;
    let mut room = MAX_SERVICES.saturating_sub(args.count_in(&found));
    let mut choices = Vec::new();

    for suggestion in found.suggestions {
        if args.names(&suggestion) {
            show(&suggestion)?;
            choices.push(accept(suggestion, engine).await?);
        } else if !ask.is_interactive() {
            let advice = format!("To accept it, pass --service {}.", suggestion.name);
            choices.push(leave_as_comments(suggestion, &advice)?);
        } else if room == 0 {
            let advice = format!("A repository may have at most {MAX_SERVICES} services.");
            choices.push(leave_as_comments(suggestion, &advice)?);
        } else if is_wanted(&suggestion, ask, engine).await? {
            room -= 1;
            choices.push(accept(suggestion, engine).await?);
        }
    }
    Ok(choices)
}

fn warn(found: &Found) -> Result<()> {
    for warning in &found.warnings {
        output::line(format!("! In the search for services, {warning}."))?;
    }
    Ok(())
}

fn show(suggestion: &Suggestion) -> Result<()> {
    output::line(format!("{} names a service:", suggestion.source))?;
    for line in tables::preview(suggestion) {
        output::line(format!("  {line}"))?;
    }
    for note in &suggestion.notes {
        output::line(format!("! {note}"))?;
    }
    Ok(())
}

async fn is_wanted(suggestion: &Suggestion, ask: &Asker, engine: &Engine) -> Result<bool> {
    show(suggestion)?;

    let Suggestion { name, image, .. } = suggestion;
    if engine.pin(image).await?.is_none() {
        output::line(format!(
            "! The engine lacks this image. Before you say yes, run: docker pull {image}"
        ))?;
    }
    ask.confirm(&format!("Run {name} for the agent and the tests?"), false)
}

async fn accept(suggestion: Suggestion, engine: &Engine) -> Result<Choice> {
    let image = engine.pin(&suggestion.image).await?;
    if image.is_none() {
        output::line(format!(
            "! {} is written only as comments, because the engine lacks its image. \
             Run `docker pull {}`, and follow those comments.",
            suggestion.name, suggestion.image
        ))?;
    }
    Ok(Choice { suggestion, image })
}

fn leave_as_comments(suggestion: Suggestion, advice: &str) -> Result<Choice> {
    output::line(format!(
        "The service {}, from {}, is written only as comments. {advice}",
        suggestion.name, suggestion.source
    ))?;
    Ok(Choice {
        suggestion,
        image: None,
    })
}
