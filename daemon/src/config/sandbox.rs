//! Reads the `[sandbox]` table, which says where workers run and what they can reach and use.

use std::{path::PathBuf, thread};

use bytesize::ByteSize;
use toml::de::DeValue;

use super::{
    error::{Fault, Place},
    kubernetes::KubernetesKeys,
    locate::default_engine,
    microvm::{LEAST_DISK, MicroVmKeys},
    reader::{Located, Table},
    values, variables,
};
use crate::domain::{
    policy::egress::{BadRule, Rule, SETS},
    sandbox::{
        Backend, Confinement, GVISOR_LEAST_PIDS, GitAccess, Limits, Network, PinnedImage, Reach,
        Sandbox,
        variables::{Variables, variable_problem},
    },
};

/// The least memory with which an engine starts a sandbox.
pub const LEAST_MEMORY: ByteSize = ByteSize::mib(16);

/// The values of the key `executor`.
#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Executor {
    Oci,
    Microvm,
    Kubernetes,
    Host,
}

/// The keys of `[sandbox]` or `[repo.sandbox]`, before the defaults are applied.
#[derive(Default)]
pub struct SandboxKeys {
    executor: Option<Located<Executor>>,
    trust_host: Option<bool>,
    image: Option<PinnedImage>,
    engine: Option<PathBuf>,
    runtime: Option<String>,
    microvm: MicroVmKeys,
    kubernetes: KubernetesKeys,
    network: Option<Located<Network>>,
    allow: Option<Vec<Rule>>,
    millicpus: Option<u32>,
    memory_bytes: Option<u64>,
    pids: Option<Located<u32>>,
    disk_bytes: Option<Located<u64>>,
    git: Option<GitAccess>,
    env: Variables,
}

impl SandboxKeys {
    /// Reads the table. A key that it does not set comes from `inherited`.
    pub fn read(mut table: Table<'_>, inherited: &Self) -> Self {
        let executor = table
            .located("executor", values::choice)
            .or(inherited.executor.clone());
        let chosen = executor.as_ref().map_or(Executor::Oci, |it| it.value);
        let refuse_on_host = || match chosen {
            Executor::Host => Err(not_enforced_on_host()),
            Executor::Oci | Executor::Microvm | Executor::Kubernetes => Ok(()),
        };
        let is_a_microvm = chosen == Executor::Microvm;
        let is_a_pod = chosen == Executor::Kubernetes;

        let network = table.located("network", |value| {
            refuse_on_host()?;
            network(value)
        });
        let network = network.or(inherited.network.clone());
        let allow = table.value("allow", |value| {
            refuse_on_host()?;
            allowlist_for(network.as_ref().map(|it| it.value), value)
        });

        let trust_host = table.value("trust_host", values::flag);
        let image = table.value("image", image);
        let engine = table.value("engine", engine);
        let runtime = table.value("runtime", |value| {
            refuse_on_host()?;
            if is_a_microvm {
                let problem = "is for containers, and a microVM has a kernel of its own";
                return Err(Fault::new(problem, "Remove this key."));
            }
            if is_a_pod {
                let remedy = "Set `runtime_class` under [sandbox.kubernetes] instead.";
                return Err(Fault::new(
                    "is for an engine, and not for a cluster",
                    remedy,
                ));
            }
            runtime(value)
        });
        let kubernetes =
            KubernetesKeys::read(table.table("kubernetes"), is_a_pod, &inherited.kubernetes);
        let microvm = MicroVmKeys::read(&mut table, is_a_microvm, &inherited.microvm);

        let millicpus = table.value("cpus", |value| {
            refuse_on_host()?;
            millicpus(value)
        });
        let memory_bytes = table.value("memory", |value| {
            refuse_on_host()?;
            values::size(value, LEAST_MEMORY)
        });
        let pids = table.located("pids", |value| {
            refuse_on_host()?;
            values::number(value, 16..=1 << 22)
        });
        let disk_bytes = table.located("disk", |value| {
            refuse_on_host()?;
            values::size(value, ByteSize::mib(1))
        });
        let git = table.value("git", values::choice);
        let own_env = table.value("env", |value| variables::read(value, variable_problem));
        let mut env = inherited.env.clone();
        env.extend(own_env.unwrap_or_default());
        table.report_unknown_keys();

        Self {
            executor,
            trust_host: trust_host.or(inherited.trust_host),
            image: image.or(inherited.image.clone()),
            engine: engine.or(inherited.engine.clone()),
            runtime: runtime.or(inherited.runtime.clone()),
            microvm,
            kubernetes,
            network,
            allow: allow.or(inherited.allow.clone()),
            millicpus: millicpus.or(inherited.millicpus),
            memory_bytes: memory_bytes.or(inherited.memory_bytes),
            pids: pids.or(inherited.pids.clone()),
            disk_bytes: disk_bytes.or(inherited.disk_bytes.clone()),
            git: git.or(inherited.git),
            env,
        }
    }

    /// Returns the value of `git`, which applies under every executor.
    pub fn git(&self) -> GitAccess {
        self.git.unwrap_or_default()
    }

    /// Returns the value of `env`. A repository's own variables are laid over those it inherits.
    pub fn env(&self) -> Variables {
        self.env.clone()
    }

    /// Applies the defaults. Returns `None`, after a report, if a sandbox has no image.
    ///
    /// The sandbox has no service and no credential route yet.
    pub fn resolve(self, repo: &Table<'_>) -> Option<Confinement> {
        let backend = match &self.executor {
            None => Some(self.containers(repo)),
            Some(executor) => match executor.value {
                Executor::Host => return Some(self.host(repo, &executor.place)),
                Executor::Oci => Some(self.containers(repo)),
                Executor::Microvm => Some(self.microvms(repo)),
                Executor::Kubernetes => self.pods(repo),
            },
        };

        let Some(image) = self.image.clone() else {
            repo.report_missing(
                "sandbox.image",
                r#"Under [sandbox], set image = "name@sha256:…" or "sha256:…"."#,
            );
            return None;
        };
        Some(Confinement::Isolated(Sandbox {
            backend: backend?,
            image,
            reach: self.reach(),
            limits: self.limits(),
            services: Vec::new(),
        }))
    }

    /// Chooses the host, and reports at `place` if the operator has not accepted that risk.
    fn host(&self, repo: &Table<'_>, place: &Place) -> Confinement {
        if self.trust_host != Some(true) {
            let fault = Fault::new(
                "the host executor gives the worker all the rights of the daemon, \
                 and so its credentials",
                "If you trust the worker that far, add trust_host = true. \
                 Otherwise, use executor = \"oci\".",
            );
            repo.report(fault.at(place));
        }
        Confinement::Host
    }

    /// Only the engine knows of gVisor under another name, and the executor then refuses it.
    fn check_pids_under_gvisor(&self, repo: &Table<'_>) {
        let runtime = self.runtime.as_deref().unwrap_or_default();
        let is_gvisor = runtime.contains("runsc") || runtime.contains("gvisor");

        if let Some(pids) = &self.pids
            && is_gvisor
            && pids.value < GVISOR_LEAST_PIDS
        {
            let fault = Fault::new(
                "is too few under gVisor, where it counts about 8 threads for each process",
                format!("Set it to at least {GVISOR_LEAST_PIDS}, or to 4096 for a real agent."),
            );
            repo.report(fault.at(&pids.place));
        }
    }

    fn containers(&self, repo: &Table<'_>) -> Backend {
        self.check_pids_under_gvisor(repo);
        Backend::Oci {
            socket: self.socket(repo),
            runtime: self.runtime.clone(),
        }
    }

    fn pods(&self, repo: &Table<'_>) -> Option<Backend> {
        self.refuse_an_open_network(repo, "a pod could then reach the rest of the cluster");
        let cluster = self.kubernetes.clone().resolve(repo)?;
        Some(Backend::Kubernetes(cluster.into()))
    }

    fn refuse_an_open_network(&self, repo: &Table<'_>, reason: &str) {
        if let Some(network) = &self.network
            && network.value == Network::Unrestricted
        {
            let fault = Fault::new(
                format!("cannot be \"unrestricted\", since {reason}"),
                r#"Use "allowlist", if need be with allow = ["*"]."#,
            );
            repo.report(fault.at(&network.place));
        }
    }

    fn microvms(&self, repo: &Table<'_>) -> Backend {
        self.refuse_an_open_network(repo, "a microVM has no network card");
        if let Some(disk) = &self.disk_bytes
            && disk.value < LEAST_DISK.as_u64()
        {
            let fault = Fault::new(
                "is too small for the file system of a microVM",
                format!("Set it to at least {LEAST_DISK}."),
            );
            repo.report(fault.at(&disk.place));
        }
        Backend::MicroVm(self.microvm.clone().resolve(self.socket(repo)).into())
    }

    fn socket(&self, repo: &Table<'_>) -> PathBuf {
        match &self.engine {
            Some(socket) => socket.clone(),
            None => default_engine().unwrap_or_else(|cause| {
                let remedy = format!(r#"{cause}. Set engine = "unix:///…" under [sandbox]."#);
                repo.report_missing("sandbox.engine", &remedy);
                // The config is refused, so this only lets the other checks go on.
                PathBuf::new()
            }),
        }
    }

    fn reach(&self) -> Reach {
        let network = self.network.as_ref().map_or(Network::None, |it| it.value);
        // A repository that changes `network` may still inherit `allow`.
        let allow = match network {
            Network::Allowlist => self.allow.clone().unwrap_or_default(),
            Network::None | Network::Unrestricted => Vec::new(),
        };

        Reach {
            network,
            allow,
            routes: Vec::new(),
        }
    }

    fn limits(&self) -> Limits {
        let host_cpus = thread::available_parallelism().map_or(1, |cpus| cpus.get());
        let is_here = !matches!(&self.executor, Some(it) if it.value == Executor::Kubernetes);
        let default_cpus = if is_here { host_cpus.min(2) as u32 } else { 2 };

        Limits {
            millicpus: self.millicpus.unwrap_or(default_cpus * 1000),
            memory_bytes: self.memory_bytes.unwrap_or(ByteSize::gib(4).as_u64()),
            pids: self.pids.as_ref().map_or(512, |pids| pids.value),
            disk_bytes: self
                .disk_bytes
                .as_ref()
                .map_or(ByteSize::gib(10).as_u64(), |it| it.value),
        }
    }
}

/// Makes the fault for a limit that is set where the host executor applies.
pub fn not_enforced_on_host() -> Fault {
    Fault::new(
        "the host executor cannot enforce this",
        r#"Remove this key, or use executor = "oci"."#,
    )
}

/// Parses a list of destinations. A named set, such as `@pypi`, becomes the rules for its hosts.
pub fn allowlist(value: &DeValue<'_>) -> Result<Vec<Rule>, Fault> {
    let rules_by_entry = values::list(value, r#"["@pypi"]"#, rules_of_entry)?;
    Ok(rules_by_entry.concat())
}

/// Parses `allow`, which must be empty on any network but the allowlist.
fn allowlist_for(network: Option<Network>, value: &DeValue<'_>) -> Result<Vec<Rule>, Fault> {
    let rules = allowlist(value)?;
    if !rules.is_empty() && network != Some(Network::Allowlist) {
        return Err(Fault::new(
            r#"has no effect unless `network` is "allowlist""#,
            r#"Set network = "allowlist" beside it, or remove this key."#,
        ));
    }
    Ok(rules)
}

fn rules_of_entry(value: &DeValue<'_>) -> Result<Vec<Rule>, Fault> {
    let entry = values::text(value)?;
    let entry = entry.trim();

    match SETS.iter().find(|(name, _)| *name == entry) {
        Some((_, hosts)) => hosts.iter().map(|host| rule(host)).collect(),
        None => Ok(vec![rule(entry)?]),
    }
}

fn rule(destination: &str) -> Result<Rule, Fault> {
    destination.parse().map_err(|error: BadRule| {
        let sets = SETS.map(|(name, _)| name).join(", ");
        Fault::new(
            format!("an entry {error}"),
            format!("Leave out any scheme or path. The named sets are {sets}."),
        )
    })
}

/// Parses a reference to an image, which must be pinned.
pub fn image(value: &DeValue<'_>) -> Result<PinnedImage, Fault> {
    let text = values::text(value)?.trim().to_owned();
    let remedy = "Use name@sha256:…, \
                  or the id that `docker image inspect --format '{{.Id}}' NAME` prints.";
    PinnedImage::try_from(text).map_err(|error| Fault::new(error.to_string(), remedy))
}

fn engine(value: &DeValue<'_>) -> Result<PathBuf, Fault> {
    match values::text(value)?.strip_prefix("unix://") {
        Some(socket) if socket.starts_with('/') => Ok(socket.into()),
        _ => Err(Fault::new(
            "must be a Unix socket on this host",
            r#"Write it like "unix:///var/run/docker.sock"."#,
        )),
    }
}

fn runtime(value: &DeValue<'_>) -> Result<String, Fault> {
    let name = values::text(value)?;
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);

    if !starts_well || !name.chars().all(is_allowed) {
        return Err(Fault::new(
            "must be the engine's name for a runtime",
            r#"Write it like "runsc", with no path."#,
        ));
    }
    Ok(name)
}

fn network(value: &DeValue<'_>) -> Result<Network, Fault> {
    if value.as_str() == Some("host") {
        return Err(Fault::new(
            "host networking is never allowed",
            r#"Use "none" or "allowlist", or "unrestricted" for a bridge network."#,
        ));
    }
    values::choice(value)
}

fn millicpus(value: &DeValue<'_>) -> Result<u32, Fault> {
    let cpus = values::decimal(value, 0.1..=4096.0)?;
    Ok((cpus * 1000.0).round() as u32)
}
