//! Where a step runs, what it may use, and what it can reach.

use std::{fmt, path::PathBuf};

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::{
    cluster::Cluster,
    image::PinnedImage,
    microvm::{Accelerator, MicroVm},
    service::Service,
};
use crate::domain::policy::egress::rule::Rule;

/// gVisor's own threads count against the process limit. A lower limit leaves no room for a worker.
pub const GVISOR_LEAST_PIDS: u32 = 256;

/// What stands between a step and the host.
///
/// The stored form is one flat object. Its `executor` field is `host`, or the name of a backend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "executor", rename_all = "snake_case")]
pub enum Confinement {
    /// Nothing does: the step has all the rights of the daemon.
    Host,
    /// The step runs in a sandbox.
    #[serde(untagged)]
    Isolated(Sandbox),
}

/// The description of one sandbox, in terms that fit every backend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sandbox {
    #[serde(flatten)]
    pub backend: Backend,
    pub image: PinnedImage,
    #[serde(flatten)]
    pub reach: Reach,
    /// The limits on memory and disk are for the worker and the services together.
    #[serde(flatten)]
    pub limits: Limits,
    /// They can reach the gateway, so policy counts them as a part of the worker.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<Service>,
}

/// The technology that makes a sandbox, with its own settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "executor", rename_all = "snake_case")]
pub enum Backend {
    /// A container, made through the Docker API.
    Oci {
        /// The socket of the engine.
        #[serde(rename = "engine")]
        socket: PathBuf,
        /// The engine's name for an OCI runtime. Without a name, the engine uses its default.
        #[serde(default)]
        runtime: Option<String>,
    },
    /// A virtual machine, on QEMU.
    #[serde(rename = "microvm")]
    MicroVm(Box<MicroVm>),
    /// A pod.
    Kubernetes(Box<Cluster>),
}

/// What a sandbox can reach outside itself. The rules for strangers and forks read only this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    pub network: Network,
    /// The rules of the proxy. The list is empty unless the network is an allowlist.
    #[serde(default)]
    pub allow: Vec<Rule>,
    /// The names of the credential routes that the sandbox may use.
    #[serde(default)]
    pub routes: Vec<String>,
}

/// How much of the host a sandbox may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// Thousandths of one CPU.
    pub millicpus: u32,
    pub memory_bytes: u64,
    /// The number of processes and threads.
    pub pids: u32,
    /// This is 0, which means no limit, in a spec that was stored before the limit existed.
    #[serde(default)]
    pub disk_bytes: u64,
}

/// The kind of network that a sandbox has.
#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Network {
    /// The sandbox has only its loopback interface.
    None,
    /// The sandbox has no interface either, but it can use the gateway's proxy.
    Allowlist,
    /// The sandbox has a bridge network of its own.
    Unrestricted,
}

impl Confinement {
    /// Returns the sandbox, or `None` for a step on the host.
    pub fn sandbox(&self) -> Option<&Sandbox> {
        match self {
            Self::Isolated(sandbox) => Some(sandbox),
            Self::Host => None,
        }
    }

    /// Returns the rules of the proxy, or `None` if the step has no proxy.
    pub fn allowlist(&self) -> Option<&[Rule]> {
        let reach = &self.sandbox()?.reach;
        match reach.network {
            Network::Allowlist => Some(&reach.allow),
            Network::None | Network::Unrestricted => None,
        }
    }

    /// Returns the socket of the container engine, if the step runs on one.
    pub fn engine(&self) -> Option<PathBuf> {
        match &self.sandbox()?.backend {
            Backend::Oci { socket, .. } => Some(socket.clone()),
            Backend::MicroVm(microvm) => Some(microvm.socket.clone()),
            Backend::Kubernetes(_) => None,
        }
    }

    /// Returns how many of the `wanted` steps of one run may go on at the same time.
    pub fn steps_at_once(&self, wanted: usize) -> usize {
        let Self::Isolated(sandbox) = self else {
            // On the host, two runs of the same tests would share their ports and their files.
            return 1;
        };
        match sandbox.backend.microvm().map(|microvm| microvm.accelerator) {
            // Emulated guests would only slow each other down, and run into their timeouts.
            Some(Accelerator::Emulated) => 1,
            Some(Accelerator::Kvm) | None => wanted,
        }
    }

    /// Returns the names of the step's credential routes. A step on the host has none.
    pub fn routes(&self) -> &[String] {
        self.sandbox().map_or(&[], |sandbox| &sandbox.reach.routes)
    }

    /// Returns the step's services. A step on the host has none.
    pub fn services(&self) -> &[Service] {
        self.sandbox().map_or(&[], |sandbox| &sandbox.services)
    }

    /// Returns this confinement with no services.
    pub fn without_services(&self) -> Self {
        let mut confinement = self.clone();
        match &mut confinement {
            Self::Isolated(sandbox) => sandbox.services.clear(),
            Self::Host => {}
        }
        confinement
    }

    /// Returns the confinement of the `setup` before a step with this confinement.
    ///
    /// The step's own services run beside `setup`, which so gets no more than the worker does.
    pub fn for_setup(&self) -> Self {
        let Self::Isolated(step) = self else {
            return self.clone();
        };

        let mut setup = step.clone();
        setup.services.retain(|service| service.in_setup);
        setup.limits = step.limits_of_the_worker();
        for service in &setup.services {
            setup.limits.memory_bytes += service.memory_bytes;
            setup.limits.disk_bytes += service.disk_bytes;
        }
        Self::Isolated(setup)
    }
}

impl Sandbox {
    /// Returns what the services leave of the limits.
    pub fn limits_of_the_worker(&self) -> Limits {
        let mut limits = self.limits;
        for service in &self.services {
            limits.memory_bytes = limits.memory_bytes.saturating_sub(service.memory_bytes);
            limits.disk_bytes = limits.disk_bytes.saturating_sub(service.disk_bytes);
        }
        limits
    }

    /// Returns the limits of one of the services.
    pub fn limits_of(&self, service: &Service) -> Limits {
        Limits {
            memory_bytes: service.memory_bytes,
            disk_bytes: service.disk_bytes,
            ..self.limits
        }
    }
}

impl Backend {
    /// Returns the name of the OCI runtime or of the runtime class, if the config chose one.
    pub fn runtime(&self) -> Option<&str> {
        match self {
            Self::Oci { runtime, .. } => runtime.as_deref(),
            Self::Kubernetes(cluster) => cluster.runtime_class.as_deref(),
            Self::MicroVm(_) => None,
        }
    }

    /// Returns the settings of the microVM, if the sandbox is one.
    pub fn microvm(&self) -> Option<&MicroVm> {
        match self {
            Self::MicroVm(microvm) => Some(microvm),
            Self::Oci { .. } | Self::Kubernetes(_) => None,
        }
    }

    /// Returns the settings of the cluster, if the sandbox is a pod.
    pub fn cluster(&self) -> Option<&Cluster> {
        match self {
            Self::Kubernetes(cluster) => Some(cluster),
            Self::Oci { .. } | Self::MicroVm(_) => None,
        }
    }
}

impl Reach {
    /// Returns true if the sandbox can read only what anybody on the internet can read.
    pub fn is_public(&self) -> bool {
        let has_public_network = match self.network {
            Network::None | Network::Allowlist => !self.allow.iter().any(Rule::is_internal),
            Network::Unrestricted => false,
        };
        has_public_network && self.routes.is_empty()
    }

    /// Takes away all but the public hosts on the allowlist.
    pub fn restrict_to_public(&mut self) {
        self.allow.retain(|rule| !rule.is_internal());
        self.routes.clear();
        self.network = match self.network {
            Network::Allowlist => Network::Allowlist,
            Network::None | Network::Unrestricted => Network::None,
        };
    }
}

impl fmt::Display for Confinement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("UNCONFINED, on the host"),
            Self::Isolated(sandbox) => sandbox.fmt(f),
        }
    }
}

impl fmt::Display for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus = f64::from(self.limits.millicpus) / 1000.0;
        let memory = ByteSize(self.limits.memory_bytes);
        match &self.backend {
            Backend::MicroVm(microvm) => write!(f, "{microvm}, ")?,
            Backend::Kubernetes(cluster) => write!(f, "{cluster}, ")?,
            Backend::Oci { .. } => {}
        }
        write!(f, "{}, {cpus} CPUs, {memory}", self.reach)?;

        if let Some(runtime) = self.backend.runtime() {
            write!(f, ", runtime {runtime}")?;
        }
        write!(f, ", image {}", self.image.abbreviated())?;

        for service in &self.services {
            write!(f, ", service {}", service.name)?;
        }
        Ok(())
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.network {
            Network::None => f.write_str("no network")?,
            Network::Unrestricted => f.write_str("any network")?,
            Network::Allowlist => {
                let rules: Vec<_> = self.allow.iter().cloned().map(String::from).collect();
                write!(f, "a proxy to [{}]", rules.join(", "))?;
            }
        }

        for route in &self.routes {
            write!(f, ", route {route}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json, to_value};

    use super::*;

    fn stored(executor: &str) -> Value {
        json!({
            "executor": executor,
            "engine": "/run/docker.sock",
            "image": format!("sha256:{}", "a".repeat(64)),
            "runtime": "runsc",
            "network": "allowlist",
            "allow": ["example.com"],
            "routes": ["registry"],
            "millicpus": 1500,
            "memory_bytes": 1 << 30,
            "pids": 512,
            "disk_bytes": 1 << 20,
        })
    }

    #[test]
    fn the_stored_form_is_one_flat_object() {
        for stored in [stored("oci"), json!({ "executor": "host" })] {
            let confinement: Confinement = from_value(stored.clone()).unwrap();
            assert_eq!(
                confinement == Confinement::Host,
                stored["executor"] == "host"
            );
            assert_eq!(to_value(confinement).unwrap(), stored);
        }
    }

    #[test]
    fn an_unknown_backend_is_never_taken_for_another() {
        assert!(from_value::<Confinement>(stored("jail")).is_err());
    }
}
