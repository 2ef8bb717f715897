//! Reads a repository's `[[repo.service]]` tables, and gives each service its part of the limits.

use std::{
    path::{Component, Path},
    time::Duration,
};

use bytesize::ByteSize;
use toml::de::DeValue;

use super::{error::Fault, reader::Table, sandbox, values, variables};
use crate::domain::sandbox::{
    Confinement, Limits, Service, ServiceName, variables::service_variable_problem,
};

const MAX_SERVICES: usize = 8;
const USUAL_MEMORY: ByteSize = ByteSize::gib(1);
const USUAL_READY_TIMEOUT: Duration = Duration::from_mins(2);
const MAX_READY_TIMEOUT: Duration = Duration::from_mins(20);

/// Adds the repository's services to its sandbox. `confinement` is `None` if that has a problem.
pub fn read_all(repo: &mut Table<'_>, confinement: Option<&mut Confinement>) {
    let tables = repo.tables("service");
    let count = tables.len();
    let sandbox = confinement.as_deref().and_then(Confinement::sandbox);
    let limits = sandbox.map(|sandbox| sandbox.limits);

    let mut services: Vec<Service> = Vec::new();
    for (index, mut table) in tables.into_iter().enumerate() {
        let service = read_one(&mut table, limits.unwrap_or_default(), count);
        table.report_unknown_keys();

        let fault = match (&service, confinement.as_deref()) {
            (_, Some(Confinement::Host)) => Some(Fault::new(
                "the host executor cannot run services",
                r#"Use executor = "oci", or remove this section."#,
            )),
            _ if index == MAX_SERVICES => Some(Fault::new(
                format!("a repository can have at most {MAX_SERVICES} services"),
                "Remove some of the [[repo.service]] sections.",
            )),
            (Some(service), Some(Confinement::Isolated(sandbox))) => {
                clash(service, &services, sandbox.limits)
            }
            (None, _) | (_, None) => None,
        };
        match fault {
            Some(fault) => table.report(fault.at(&table.place)),
            None => services.extend(service),
        }
    }

    match confinement {
        Some(Confinement::Isolated(sandbox)) => sandbox.services = services,
        Some(Confinement::Host) | None => {}
    }
}

/// Reads one of `count` services. By default they leave the worker at least half of the `limits`.
fn read_one(table: &mut Table<'_>, limits: Limits, count: usize) -> Option<Service> {
    let name = table.value("name", name);
    let image = table.value("image", sandbox::image);
    let entrypoint = table.value("entrypoint", |value| match value.as_array() {
        Some(words) if words.is_empty() => Ok(Vec::new()),
        _ => values::command(value),
    });
    let command = table.value("command", values::command);
    let env = table.value("env", |value| {
        variables::read(value, service_variable_problem)
    });

    let ready = table.value("ready", values::command);
    let ready_timeout = table.value("ready_timeout", ready_timeout);
    let memory = table.value("memory", |value| values::size(value, ByteSize::mib(16)));
    let writable = table.value("writable", |value| {
        values::list(value, r#"["/var/log/app"]"#, directory)
    });
    let in_setup = table.value("in_setup", values::flag);

    if name.is_none() {
        table.report_missing("repo.service.name", r#"Add a line such as name = "db"."#);
    }
    if image.is_none() {
        let remedy = r#"Add a line such as image = "postgres@sha256:…"."#;
        table.report_missing("repo.service.image", remedy);
    }

    let shares = 2 * count as u64;
    let memory_bytes = memory.unwrap_or(USUAL_MEMORY.as_u64().min(limits.memory_bytes / shares));
    Some(Service {
        name: name?,
        image: image?,
        entrypoint,
        command,
        env: env.unwrap_or_default(),
        ready,
        ready_timeout: ready_timeout.unwrap_or(USUAL_READY_TIMEOUT),
        memory_bytes,
        // A service's files are in its memory, so it could not use more disk than that.
        disk_bytes: memory_bytes.min(limits.disk_bytes / shares),
        writable: writable.unwrap_or_default(),
        in_setup: in_setup.unwrap_or_default(),
    })
}

/// Returns the fault of a service that does not go with the `earlier` services.
fn clash(service: &Service, earlier: &[Service], limits: Limits) -> Option<Fault> {
    if earlier.iter().any(|other| other.name == service.name) {
        return Some(Fault::new(
            format!("two services are called {}", service.name),
            "Give one of them another `name`.",
        ));
    }

    let all = earlier.iter().chain([service]);
    let taken: u64 = all.map(|service| service.memory_bytes).sum();
    let least = sandbox::LEAST_MEMORY.as_u64();
    let fits = service.memory_bytes >= least && taken + least <= limits.memory_bytes;
    (!fits).then(|| {
        Fault::new(
            format!(
                "the sandbox's `memory` of {} is too little for the worker and its services, \
                 which take {} of it",
                ByteSize(limits.memory_bytes),
                ByteSize(taken)
            ),
            "Raise `memory` under [sandbox], or lower the `memory` of a service.",
        )
    })
}

fn name(value: &DeValue<'_>) -> Result<ServiceName, Fault> {
    let name = ServiceName::try_from(values::text(value)?.trim().to_owned());
    name.map_err(|error| Fault::new(error.to_string(), r#"Write it like "db"."#))
}

fn ready_timeout(value: &DeValue<'_>) -> Result<Duration, Fault> {
    let time = values::duration(value, Duration::from_secs(1))?;
    if time > MAX_READY_TIMEOUT {
        return Err(Fault::new("must be at most 20m", r#"Write it like "5m"."#));
    }
    Ok(time)
}

fn directory(value: &DeValue<'_>) -> Result<String, Fault> {
    let text = values::text(value)?;
    let path = Path::new(text.trim());
    let leads_upwards = path.components().any(|part| part == Component::ParentDir);
    if !path.is_absolute() || path.parent().is_none() || leads_upwards {
        return Err(Fault::new(
            "each entry must be the full path of a directory in the image, other than /",
            r#"Write it like ["/var/log/app"]."#,
        ));
    }
    Ok(path.to_string_lossy().into())
}
