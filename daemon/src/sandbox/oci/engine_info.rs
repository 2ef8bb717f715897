//! What an engine says about itself, and whether that is enough for a sandbox.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use super::confined_host::HostFacts;
use crate::domain::sandbox::{GVISOR_LEAST_PIDS, Network, Sandbox};

/// Snap's Docker keeps its data below this directory.
const SNAP_DATA: &str = "/var/snap/docker";

/// The advice that is added when a sandbox under gVisor does not start.
pub const GVISOR_ARGUMENTS: &str = "gVisor needs \"runtimeArgs\": [\"--network=none\", \
    \"--host-uds=open\"] in Docker's daemon.json (docs/runtimes.md)";

/// The engine's reply to `/info`. bollard's type lacks the fields that tell Podman from Docker.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct EngineInfo {
    buildah_version: Option<String>,
    rootless: bool,
    server_version: String,
    operating_system: String,
    docker_root_dir: String,
    security_options: Option<Vec<String>>,
    cgroup_version: String,
    cgroup_driver: String,
    default_runtime: String,
    runtimes: Option<BTreeMap<String, Runtime>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Runtime {
    path: String,
    runtime_args: Option<Vec<String>>,
}

impl EngineInfo {
    /// Returns an error if the engine is known to fail on this sandbox, or to drop its limits.
    pub fn check(&self, sandbox: &Sandbox, host: &HostFacts) -> Result<()> {
        self.check_user_ids()?;
        if self.is_rootless() {
            self.check_rootless(host.daemon_is_root)?;
        }
        if self.is_a_snap() {
            host.check_snap(self.has_security_option("apparmor"))?;
        }
        if self.has_security_option("selinux") {
            host.check_selinux(self.is_podman())?;
        }
        if let Some(name) = sandbox.backend.runtime() {
            self.check_runtime(name)?;
        }
        if self.uses_gvisor(sandbox) {
            self.check_gvisor(sandbox)?;
        }
        Ok(())
    }

    /// Returns true for Podman, whose requests and replies need translating.
    pub fn is_podman(&self) -> bool {
        self.buildah_version.is_some()
    }

    /// Returns true if the engine itself runs as an ordinary user.
    pub fn is_rootless(&self) -> bool {
        self.rootless || self.has_security_option("rootless")
    }

    /// Returns true if the sandbox's runtime is gVisor, under any name.
    pub fn uses_gvisor(&self, sandbox: &Sandbox) -> bool {
        let (name, runtime) = self.runtime_of(sandbox);
        name.contains("runsc") || runtime.is_some_and(|runtime| runtime.path.contains("runsc"))
    }

    /// Each option is a list such as `name=seccomp,profile=default`.
    fn has_security_option(&self, name: &str) -> bool {
        let options = self.security_options.iter().flatten();
        let mut fields = options.flat_map(|option| option.split(','));
        fields.any(|field| field.strip_prefix("name=") == Some(name))
    }

    /// A snap takes its own base for the operating system, wherever it keeps its data.
    fn is_a_snap(&self) -> bool {
        Path::new(&self.docker_root_dir).starts_with(SNAP_DATA)
            || self.operating_system.starts_with("Ubuntu Core")
    }

    /// Refuses a Docker that gives the worker another id on the host than its files have.
    ///
    /// Rootless Podman can keep the id, and is asked to.
    fn check_user_ids(&self) -> Result<()> {
        ensure!(
            self.is_podman() || !self.is_rootless(),
            "rootless Docker gives the worker a subordinate user id, so it could not use its \
             files. Use rootless Podman or rootful Docker (docs/runtimes.md)"
        );
        ensure!(
            !self.has_security_option("userns"),
            "Docker's userns-remap gives the worker a subordinate user id, so it could not use its \
             files. Remove \"userns-remap\" from Docker's daemon.json, or set `engine` to Podman \
             or to another Docker (docs/runtimes.md)"
        );
        Ok(())
    }

    fn check_rootless(&self, daemon_is_root: bool) -> Result<()> {
        ensure!(
            !daemon_is_root,
            "the engine is rootless, so it cannot reach the files of a daemon that is root. \
             Run the daemon as the engine's user"
        );
        // Podman claims every limit here, and then drops them without a warning.
        ensure!(
            self.cgroup_version == "2" && self.cgroup_driver == "systemd",
            "a rootless engine cannot enforce `cpus`, `memory` or `pids` on cgroup v{} with the {} \
             driver. Give it cgroup v2 under systemd, or use a rootful engine (docs/runtimes.md)",
            self.cgroup_version,
            self.cgroup_driver
        );
        Ok(())
    }

    fn check_runtime(&self, name: &str) -> Result<()> {
        if self.is_podman() {
            ensure!(
                runtime_name(&self.default_runtime) == name,
                "Podman ignores a request for the runtime {name}, and would use {}. Set runtime = \
                 \"{name}\" under [engine] in containers.conf, and restart Podman's service",
                self.default_runtime
            );
            return Ok(());
        }
        let listed: Vec<_> = self
            .runtimes
            .iter()
            .flat_map(BTreeMap::keys)
            .map(String::as_str)
            .collect();

        // From version 23, Docker runs containerd's shims, such as Kata's, without listing them.
        let major = self
            .server_version
            .split('.')
            .next()
            .and_then(|major| major.parse::<u32>().ok());
        let runs_as_a_shim = name.starts_with("io.containerd.") && major >= Some(23);

        if listed.contains(&name) || runs_as_a_shim {
            return Ok(());
        }
        bail!(
            "the engine does not have the runtime {name}, only {}. Install it and add it to \
             \"runtimes\" in Docker's daemon.json (docs/runtimes.md), or correct `runtime` and run \
             `cordon reload`",
            listed.join(", ")
        )
    }

    fn check_gvisor(&self, sandbox: &Sandbox) -> Result<()> {
        let arguments = self
            .runtime_of(sandbox)
            .1
            .and_then(|runtime| runtime.runtime_args.as_ref());
        let arguments = arguments
            .map(|arguments| arguments.join("="))
            .unwrap_or_default();
        ensure!(
            !arguments.contains("-ignore-cgroups") || arguments.contains("-ignore-cgroups=false"),
            "gVisor cannot enforce `cpus`, `memory` or `pids` with --ignore-cgroups. Remove that \
             argument"
        );
        ensure!(
            sandbox.reach.network != Network::Unrestricted || !arguments.contains("-network=none"),
            "gVisor has no network to give with --network=none. Use network = \"allowlist\", or \
             remove that argument"
        );
        ensure!(
            sandbox.limits.pids >= GVISOR_LEAST_PIDS,
            "under gVisor `pids` counts the host's threads, about 8 for each process, so {} is too \
             few. Set it to at least {GVISOR_LEAST_PIDS}, or to 4096 for a real agent",
            sandbox.limits.pids
        );
        Ok(())
    }

    fn runtime_of<'a>(&'a self, sandbox: &'a Sandbox) -> (&'a str, Option<&'a Runtime>) {
        let name = sandbox.backend.runtime().unwrap_or(&self.default_runtime);
        (
            name,
            self.runtimes
                .as_ref()
                .and_then(|runtimes| runtimes.get(name)),
        )
    }
}

/// Returns a runtime's plain name. Podman calls a runtime by its path, if it was given a path.
pub fn runtime_name(name_or_path: &str) -> &str {
    Path::new(name_or_path)
        .file_name()
        .and_then(|name| name.to_str())
        .unwrap_or(name_or_path)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn verdict(info: Value, runtime: Option<&str>) -> String {
        verdict_on(&HostFacts::default(), info, runtime)
    }

    fn verdict_on(host: &HostFacts, info: Value, runtime: Option<&str>) -> String {
        let sandbox = json!({
            "executor": "oci", "engine": "/engine",
            "image": format!("sha256:{}", "a".repeat(64)), "runtime": runtime,
            "network": "none", "millicpus": 1000, "memory_bytes": 1 << 30, "pids": 512,
        });
        let admitted = from_value::<EngineInfo>(info)
            .unwrap()
            .check(&from_value(sandbox).unwrap(), host);
        admitted.map_or_else(|error| error.to_string(), |()| "admitted".into())
    }

    #[test]
    fn only_a_docker_that_runs_unlisted_shims_is_asked_for_one() {
        let kata = |version| {
            verdict(
                json!({ "ServerVersion": version }),
                Some("io.containerd.kata.v2"),
            )
        };
        assert_eq!(kata("27.1.0"), "admitted");
        assert!(kata("20.10.24").contains("does not have the runtime"));
    }

    #[test]
    fn a_rootless_engine_needs_cgroup_v2_under_systemd() {
        for (version, driver, admitted) in [
            ("2", "systemd", true),
            ("2", "cgroupfs", false),
            ("1", "systemd", false),
        ] {
            let info = json!({
                "BuildahVersion": "1.28.2",
                "SecurityOptions": ["name=rootless"],
                "CgroupVersion": version,
                "CgroupDriver": driver,
            });
            assert_eq!(
                verdict(info, None) == "admitted",
                admitted,
                "{version} {driver}"
            );
        }
    }

    #[test]
    fn a_snap_without_apparmor_is_refused_only_where_it_cannot_see_the_state_directory() {
        let snap = json!({ "DockerRootDir": "/var/snap/docker/common/var-lib-docker" });
        let with_state_in = |directory: &str| {
            let host = HostFacts {
                directory: directory.into(),
                ..HostFacts::default()
            };
            verdict_on(&host, snap.clone(), None)
        };
        assert_eq!(with_state_in("/home/ana/.local/state/cordon"), "admitted");
        assert!(with_state_in("/var/lib/cordon").contains("cannot see the state directory"));
    }

    #[test]
    fn selinux_is_refused_only_if_it_enforces_and_the_state_directory_has_no_label_for_it() {
        let under = |selinux_is_permissive, kind: &str| {
            let host = HostFacts {
                selinux_is_permissive,
                selinux_label: format!("system_u:object_r:{kind}:s0"),
                ..HostFacts::default()
            };
            let info = json!({ "BuildahVersion": "1", "SecurityOptions": ["name=selinux"] });
            verdict_on(&host, info, None)
        };
        assert!(under(false, "var_lib_t").contains("label = false"));
        assert_eq!(under(true, "var_lib_t"), "admitted");
        assert_eq!(under(false, "container_file_t"), "admitted");
    }

    #[test]
    fn gvisor_without_cgroups_is_refused_even_as_the_default_under_another_name() {
        let runtime = json!({ "path": "/usr/bin/runsc", "runtimeArgs": ["--ignore-cgroups"] });
        let info = json!({ "DefaultRuntime": "safe", "Runtimes": { "safe": runtime } });
        assert!(verdict(info, None).contains("cannot enforce"));
    }
}
