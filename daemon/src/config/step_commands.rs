//! Reads a repository's step commands, `setup` and `verify`, with the keys that adjust them.

use std::time::Duration;

use toml::de::DeValue;

use super::{error::Fault, reader::Table, sandbox, values};
use crate::domain::sandbox::{Confinement, Network, StepCommand};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(15);

/// Reads `setup`. It runs in the worker's `confinement`, except that `setup_allow` gives it a
/// network of its own, and that it has only the services with `in_setup`. `confinement` is `None`
/// if the repository's sandbox has a problem.
pub fn read_setup(repo: &mut Table<'_>, confinement: Option<&Confinement>) -> Option<StepCommand> {
    let setup = read_step_command(repo, "setup", "setup_timeout", confinement);

    let may_be_set = may_have_setup(repo, setup.as_ref(), confinement);
    let allow = repo.value("setup_allow", |value| {
        if !may_be_set {
            return Err(values::no_effect_without("setup"));
        }
        match confinement {
            Some(Confinement::Host) => Err(sandbox::not_enforced_on_host()),
            Some(Confinement::Isolated(_)) | None => sandbox::allowlist(value),
        }
    });

    let mut setup = setup?;
    setup.confinement = setup.confinement.for_setup();
    if let Some(allow) = allow {
        match &mut setup.confinement {
            Confinement::Isolated(sandbox) => {
                sandbox.reach.network = Network::Allowlist;
                sandbox.reach.allow = allow;
            }
            // The key was refused above.
            Confinement::Host => {}
        }
    }
    Some(setup)
}

/// Reads `setup_cache`, which names the files that key the cache.
pub fn read_setup_cache(
    repo: &mut Table<'_>,
    setup: Option<&StepCommand>,
    confinement: Option<&Confinement>,
) -> Vec<String> {
    let may_be_set = may_have_setup(repo, setup, confinement);
    let patterns = repo.value("setup_cache", |value| {
        let patterns = values::list(value, r#"["Cargo.lock"]"#, file_pattern)?;
        match confinement {
            _ if patterns.is_empty() => Ok(patterns),
            _ if !may_be_set => Err(values::no_effect_without("setup")),
            Some(Confinement::Host) => Err(Fault::new(
                "the host executor cannot keep a worker from changing the cache",
                r#"Remove this key, or use executor = "oci"."#,
            )),
            Some(Confinement::Isolated(_)) | None => Ok(patterns),
        }
    });
    patterns.unwrap_or_default()
}

fn file_pattern(value: &DeValue<'_>) -> Result<String, Fault> {
    let text = values::text(value)?;
    let pattern = text.trim().trim_start_matches("./");
    let leaves_the_tree = pattern.starts_with('/') || pattern.split('/').any(|part| part == "..");
    if pattern.is_empty() || leaves_the_tree {
        return Err(Fault::new(
            "each entry must be a path within the repository",
            r#"Write it like ["Cargo.lock", "**/package.json"]."#,
        ));
    }
    Ok(pattern.into())
}

/// Another problem can hide a `setup` that is there.
fn may_have_setup(
    repo: &Table<'_>,
    setup: Option<&StepCommand>,
    confinement: Option<&Confinement>,
) -> bool {
    setup.is_some() || confinement.is_none() || repo.has_refused("repo.setup")
}

/// Reads `verify`, which runs in the worker's `confinement`.
pub fn read_verify(repo: &mut Table<'_>, confinement: Option<&Confinement>) -> Option<StepCommand> {
    read_step_command(repo, "verify", "verify_timeout", confinement)
}

fn read_step_command(
    repo: &mut Table<'_>,
    command_key: &'static str,
    timeout_key: &'static str,
    confinement: Option<&Confinement>,
) -> Option<StepCommand> {
    let command = repo.value(command_key, values::command);

    let may_be_set = command.is_some() || repo.has_refused(&format!("repo.{command_key}"));
    let timeout = repo.value(timeout_key, |value| {
        if !may_be_set {
            return Err(values::no_effect_without(command_key));
        }
        values::duration(value, Duration::from_secs(1))
    });

    Some(StepCommand {
        command: command?,
        timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        confinement: confinement?.clone(),
    })
}
