//! A repository's `setup` and `verify`.

use std::time::Duration;

use super::{
    reader::{Table, fault},
    sandbox, values,
};
use crate::domain::sandbox::{Confinement, Network, StepCommand};

const TIMEOUT: Duration = Duration::from_secs(15 * 60);

pub fn setup(table: &mut Table<'_>, confinement: Option<&Confinement>) -> Option<StepCommand> {
    let mut setup = chore(table, ["setup", "setup_timeout"], confinement);
    let is_set = setup.is_some() || confinement.is_none() || table.has_refused("repo.setup");
    let allow = table.value("setup_allow", |value| match confinement {
        _ if !is_set => Err(fault("has no effect", "Set `setup` beside it.")),
        Some(Confinement::Host) => Err(fault(
            "the host executor cannot enforce this",
            r#"Remove it, or use executor = "oci"."#,
        )),
        _ => sandbox::allowlist(value),
    });
    if let (
        Some(StepCommand {
            confinement: Confinement::Isolated(sandbox),
            ..
        }),
        Some(allow),
    ) = (&mut setup, allow)
    {
        (sandbox.reach.network, sandbox.reach.allow) = (Network::Allowlist, allow);
    }
    setup
}

pub fn verify(table: &mut Table<'_>, confinement: Option<&Confinement>) -> Option<StepCommand> {
    chore(table, ["verify", "verify_timeout"], confinement)
}

fn chore(
    table: &mut Table<'_>,
    [key, timeout]: [&'static str; 2],
    confinement: Option<&Confinement>,
) -> Option<StepCommand> {
    let command = table.value(key, values::command);
    let is_set = command.is_some() || table.has_refused(&format!("repo.{key}"));
    let timeout = table.value(timeout, |value| match is_set {
        true => values::duration(value, Duration::from_secs(1)),
        false => Err(fault("has no effect", format!("Set `{key}` beside it."))),
    });
    Some(StepCommand {
        command: command?,
        timeout: timeout.unwrap_or(TIMEOUT),
        confinement: confinement?.clone(),
    })
}
