//! The `[sandbox]` table.

use std::{path::PathBuf, thread};

use bytesize::ByteSize;
use toml::de::DeValue;

use super::{
    default_engine,
    reader::{Fault, Set, Table, fault},
    values,
};
use crate::domain::{
    policy::egress::{BadRule, Rule, SETS},
    sandbox::{Backend, Confinement, Limits, Network, PinnedImage, Reach, Sandbox},
};

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Executor {
    Oci,
    Host,
}

#[derive(Default)]
pub struct SandboxKeys {
    executor: Option<Set<Executor>>,
    trust_host: Option<bool>,
    image: Option<PinnedImage>,
    engine: Option<PathBuf>,
    runtime: Option<String>,
    network: Option<Network>,
    allow: Option<Set<Vec<Rule>>>,
    millicpus: Option<u32>,
    memory_bytes: Option<u64>,
    pids: Option<u32>,
    disk_bytes: Option<u64>,
}

impl SandboxKeys {
    pub fn read(mut table: Table<'_>, inherited: &Self) -> Self {
        let executor = table
            .get("executor", values::choice)
            .or(inherited.executor.clone());
        let on_host = executor
            .as_ref()
            .is_some_and(|executor| executor.value == Executor::Host);
        let limit = || match on_host {
            true => Err(fault(
                "the host executor cannot enforce this",
                r#"Remove it, or use executor = "oci"."#,
            )),
            false => Ok(()),
        };
        let network = table
            .value("network", |value| limit().and(network(value)))
            .or(inherited.network);
        let allow = table.get("allow", |value| limit().and(allowlist(value)));
        if let Some(unused) = allow
            .as_ref()
            .filter(|allow| !allow.value.is_empty() && network != Some(Network::Allowlist))
        {
            table.report(
                fault(
                    "has no effect on this network",
                    r#"Set network = "allowlist" beside it."#,
                )
                .at(&unused.place),
            );
        }
        let keys = Self {
            network,
            allow: allow.or(inherited.allow.clone()),
            executor,
            trust_host: table
                .value("trust_host", values::flag)
                .or(inherited.trust_host),
            image: table.value("image", image).or(inherited.image.clone()),
            engine: table.value("engine", engine).or(inherited.engine.clone()),
            runtime: table
                .value("runtime", |value| limit().and(runtime(value)))
                .or(inherited.runtime.clone()),
            millicpus: table
                .value("cpus", |value| limit().and(millicpus(value)))
                .or(inherited.millicpus),
            memory_bytes: table
                .value("memory", |value| {
                    limit().and(values::size(value, ByteSize::mib(16)))
                })
                .or(inherited.memory_bytes),
            pids: table
                .value("pids", |value| {
                    limit().and(values::number(value, 16..=1 << 22))
                })
                .or(inherited.pids),
            disk_bytes: table
                .value("disk", |value| {
                    limit().and(values::size(value, ByteSize::mib(1)))
                })
                .or(inherited.disk_bytes),
        };
        table.finish();
        keys
    }

    pub fn resolve(self, repo: &Table<'_>) -> Option<Confinement> {
        if let Some(Set {
            value: Executor::Host,
            place,
        }) = &self.executor
        {
            if self.trust_host != Some(true) {
                let cause = "the host executor gives the worker all the rights of the daemon, and so its credentials";
                repo.report(
                    fault(
                        cause,
                        "If you trust the worker that far, add trust_host = true.",
                    )
                    .at(place),
                );
            }
            return Some(Confinement::Host);
        }
        let Some(image) = self.image else {
            repo.missing(
                "sandbox.image",
                r#"Under [sandbox], set image = "name@sha256:…" or "sha256:…"."#,
            );
            return None;
        };
        let engine = self
            .engine
            .map_or_else(default_engine, Ok)
            .unwrap_or_else(|cause| {
                repo.missing(
                    "sandbox.engine",
                    &format!(r#"{cause}. Set engine = "unix:///…" under [sandbox]."#),
                );
                PathBuf::new()
            });
        let cpus = thread::available_parallelism().map_or(1, |cpus| cpus.get().min(2)) as u32;
        let network = self.network.unwrap_or(Network::None);
        let allow = self.allow.filter(|_| network == Network::Allowlist);
        Some(Confinement::Isolated(Sandbox {
            backend: Backend::Oci {
                socket: engine,
                runtime: self.runtime,
            },
            image,
            reach: Reach {
                network,
                allow: allow.map(|allow| allow.value).unwrap_or_default(),
                routes: Vec::new(),
            },
            limits: Limits {
                millicpus: self.millicpus.unwrap_or(cpus * 1000),
                memory_bytes: self.memory_bytes.unwrap_or(ByteSize::gib(4).as_u64()),
                pids: self.pids.unwrap_or(512),
                disk_bytes: self.disk_bytes.unwrap_or(ByteSize::gib(10).as_u64()),
            },
        }))
    }
}

fn image(value: &DeValue<'_>) -> Result<PinnedImage, Fault> {
    PinnedImage::try_from(values::text(value)?.trim().to_owned()).map_err(|error| {
        let remedy =
            "Use name@sha256:…, or the id that `docker image inspect --format '{{.Id}}' NAME` prints.";
        fault(error.to_string(), remedy)
    })
}

fn engine(value: &DeValue<'_>) -> Result<PathBuf, Fault> {
    let socket = values::text(value)?
        .strip_prefix("unix://")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    socket.ok_or_else(|| {
        fault(
            "must be a Unix socket on this host",
            r#"Write it like "unix:///var/run/docker.sock"."#,
        )
    })
}

fn runtime(value: &DeValue<'_>) -> Result<String, Fault> {
    let name = values::text(value)?;
    let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    is_name.then(|| name.to_owned()).ok_or_else(|| {
        fault(
            "must be the engine's name for a runtime",
            r#"Write it like "runsc", with no path."#,
        )
    })
}

fn network(value: &DeValue<'_>) -> Result<Network, Fault> {
    if value.as_str() == Some("host") {
        return Err(fault(
            "host networking is never allowed",
            r#"Use "none", "allowlist", or "unrestricted" for a bridge."#,
        ));
    }
    values::choice(value)
}

pub fn allowlist(value: &DeValue<'_>) -> Result<Vec<Rule>, Fault> {
    values::list(value, r#"["@pypi"]"#, rules).map(|sets| sets.concat())
}

fn rules(value: &DeValue<'_>) -> Result<Vec<Rule>, Fault> {
    let entry = values::text(value)?;
    let alone = [entry.trim()];
    let entries = SETS
        .iter()
        .find(|(name, _)| *name == alone[0])
        .map_or(&alone[..], |(_, hosts)| hosts);
    entries
        .iter()
        .map(|entry| entry.parse())
        .collect::<Result<_, BadRule>>()
        .map_err(|error| {
            let remedy = format!(
                "Leave out any scheme or path. The named sets are {}.",
                SETS.map(|(name, _)| name).join(", ")
            );
            fault(format!("an entry {error}"), remedy)
        })
}

fn millicpus(value: &DeValue<'_>) -> Result<u32, Fault> {
    values::decimal(value, 0.1..=4096.0).map(|cpus| (cpus * 1000.0).round() as u32)
}
