//! Reads a repository's step commands, `setup` and `verify`, with the keys that adjust them.

use std::time::Duration;

use super::{reader::Table, sandbox, values};
use crate::domain::sandbox::{Confinement, Network, StepCommand};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(15);

/// Reads `setup`. It runs in the worker's `confinement`, except that `setup_allow` gives it a
/// network of its own. `confinement` is `None` if the repository's sandbox has a problem.
pub fn read_setup(repo: &mut Table<'_>, confinement: Option<&Confinement>) -> Option<StepCommand> {
    let setup = read_step_command(repo, "setup", "setup_timeout", confinement);

    // Another problem can hide a `setup` that is there.
    let may_be_set = setup.is_some() || confinement.is_none() || repo.has_refused("repo.setup");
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
