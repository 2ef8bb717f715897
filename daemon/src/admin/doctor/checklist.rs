//! Judges what the probe saw from inside the sandbox.

use std::collections::HashMap;

use super::diagnosis::Diagnosis;
use crate::{
    config::Repo,
    domain::{
        policy::tier::is_strong,
        sandbox::{Accelerator, Backend, MicroVm, Network, Sandbox},
        text::secrets::Scanner,
    },
};

const ENGINE_AT_FAULT: &str = "The engine did not apply what Cordon asked for. \
                               Use rootful Docker or Podman, with its default profiles.";
/// The helper, the probe, and a little room.
const OWN_PROCESSES: usize = 5;
/// How the names of interfaces that can lead out of a sandbox start.
const OUTWARD_INTERFACES: [&str; 4] = ["eth", "en", "tap", "wl"];

/// What the probe saw. It logs each fact on a line, as `name=value`.
pub struct ProbeReport<'a> {
    facts: HashMap<&'a str, &'a str>,
    /// Something connected to the doctor's listener on the host.
    reached_the_host: bool,
}

impl<'a> ProbeReport<'a> {
    /// Reads the probe's log. Lines of any other form are ignored.
    pub fn parse(log: &'a str, reached_the_host: bool) -> Self {
        let facts = log.lines().filter_map(|line| line.split_once('='));
        Self {
            facts: facts.collect(),
            reached_the_host,
        }
    }

    /// Judges each item of the checklist. `programs` are those that the probe looked for.
    pub fn diagnose(
        &self,
        repo: &Repo,
        sandbox: &Sandbox,
        programs: &[String],
        scanner: &Scanner,
    ) -> Vec<Diagnosis> {
        let isolation = match &sandbox.backend {
            Backend::Oci { runtime, .. } => self.container_isolation(runtime.as_deref()),
            Backend::MicroVm(microvm) => self.guest_isolation(microvm),
            Backend::Kubernetes(cluster) => self.pod_isolation(cluster.runtime_class.as_deref()),
        };
        vec![
            self.harness(programs),
            isolation,
            self.egress(sandbox),
            self.files(repo),
            self.credentials(scanner),
            self.separation(sandbox),
        ]
    }

    fn get(&self, name: &str) -> &str {
        self.facts.get(name).copied().unwrap_or("unknown")
    }

    fn harness(&self, programs: &[String]) -> Diagnosis {
        let missing = self.get("missing");
        let observed = if missing.is_empty() {
            format!("the image has: {}", programs.join(", "))
        } else {
            format!("the image lacks: {missing}")
        };
        Diagnosis::new("harness", observed).fail_if(
            !missing.is_empty(),
            "Correct `command`, `setup` or `verify`, or put the program into the image. \
             `cordon image build` can add a preset.",
        )
    }

    fn container_isolation(&self, runtime: Option<&str>) -> Diagnosis {
        let user = self.get("Uid");
        let kernel = self.get("kernel");
        let no_new_privileges = self.get("NoNewPrivs");
        let seccomp = self.get("Seccomp");
        let has_capabilities = self.has_capabilities();
        let shares_kernel = rustix::system::uname().release().to_string_lossy() == kernel;
        let observed = format!(
            "user {user}, {} capabilities, no-new-privileges {no_new_privileges}, \
             seccomp {seccomp}, kernel {kernel} ({})",
            if has_capabilities { "SOME" } else { "no" },
            if shares_kernel {
                "the host's"
            } else {
                "its own"
            }
        );

        let has_only_the_helpers_filter = self.get("Seccomp_filters") == "1";
        let is_privileged = user == "0" || has_capabilities || no_new_privileges == "0";
        // Mode 2 means that system calls are filtered.
        let is_unfiltered = shares_kernel && seccomp != "2";
        Diagnosis::new("runtime isolation", observed)
            .warn_if(
                shares_kernel,
                "A flaw in the kernel would reach the host. \
                 For a second layer, install gVisor and set runtime = \"runsc\".",
            )
            .fail_if(
                shares_kernel && has_only_the_helpers_filter,
                "The engine's seccomp profile is off. Turn its default one on.",
            )
            .fail_if(
                shares_kernel && is_strong(runtime),
                "That runtime's name promises a kernel of its own. \
                 Check how the engine defines it.",
            )
            .fail_if(is_privileged || is_unfiltered, ENGINE_AT_FAULT)
    }

    fn guest_isolation(&self, microvm: &MicroVm) -> Diagnosis {
        let kernel = self.get("kernel");
        let user = self.get("Uid");
        let mut observed = format!(
            "{microvm}: kernel {kernel}, user {user}. It has no network card and no shared \
             directory. The host enforces its memory, CPU, time and disk, and QEMU is confined to \
             a container. It does not keep a worker from sending data to a host that is allowed"
        );
        if microvm.docker {
            observed +=
                ". Docker makes the worker root in the guest, so nothing there is a control";
        }

        let is_privileged = user == "0" || self.has_capabilities();
        Diagnosis::new("runtime isolation", observed)
            .warn_if(
                microvm.accelerator == Accelerator::Emulated,
                "Emulation is for trials only, since QEMU then promises no isolation. \
                 On a host with KVM, remove `accelerator`.",
            )
            .fail_if(
                is_privileged,
                "Try Debian's kernel for clouds as the `kernel`.",
            )
    }

    fn pod_isolation(&self, runtime_class: Option<&str>) -> Diagnosis {
        let user = self.get("Uid");
        let no_new_privileges = self.get("NoNewPrivs");
        let has_capabilities = self.has_capabilities();
        let observed = format!(
            "user {user}, {} capabilities, no-new-privileges {no_new_privileges}, seccomp {}, \
             kernel {}",
            if has_capabilities { "SOME" } else { "no" },
            self.get("Seccomp"),
            self.get("kernel"),
        );

        let shares_kernel = !is_strong(runtime_class);
        let is_unfiltered = shares_kernel && self.get("Seccomp_filters") == "1";
        let is_privileged = user == "0" || has_capabilities || no_new_privileges == "0";
        Diagnosis::new("runtime isolation", observed)
            .warn_if(
                shares_kernel,
                "A flaw in the kernel would reach the node. \
                 For a second layer, set `runtime_class` to the cluster's gVisor or Kata.",
            )
            .fail_if(
                is_privileged || is_unfiltered,
                "The node did not apply what Cordon asked for. Check its container runtime.",
            )
    }

    fn has_capabilities(&self) -> bool {
        let has_any = |set| self.get(set).bytes().any(|digit| digit != b'0');
        has_any("CapEff") || has_any("CapBnd")
    }

    fn egress(&self, sandbox: &Sandbox) -> Diagnosis {
        let network = sandbox.reach.network;
        let interfaces = self.get("interfaces");
        let proxy_status = self.get("proxy");
        let has_a_proxy = !proxy_status.is_empty();
        let mut observed = format!("interfaces: {}", or_none(interfaces));
        // Every pod has an interface. The probe has run only because the pod was cut off.
        let is_a_pod = sandbox.backend.cluster().is_some();
        if is_a_pod {
            observed += ". The pod could not reach a beacon that another pod did reach. Its own \
                         node was not tried";
        }
        if has_a_proxy {
            observed += ". For an address that is not allowed, the proxy answered ";
            observed += proxy_status;
        }

        let has_a_way_out = interfaces
            .split_whitespace()
            .any(|name| OUTWARD_INTERFACES.iter().any(|kind| name.starts_with(kind)));
        let proxy_did_not_refuse = has_a_proxy && proxy_status != "403";
        Diagnosis::new("default-deny egress", observed)
            .fail_if(
                network == Network::Unrestricted,
                "network = \"unrestricted\" denies nothing. \
                 Use \"allowlist\", if need be with allow = [\"*\"].",
            )
            .fail_if(
                (has_a_way_out && !is_a_pod) || proxy_did_not_refuse,
                ENGINE_AT_FAULT,
            )
    }

    fn files(&self, repo: &Repo) -> Diagnosis {
        let writable = self.get("writable");
        let sees_the_host = self.get("host_path") != "false";
        let visibility = if sees_the_host {
            "VISIBLE"
        } else {
            "out of sight"
        };
        let observed = format!("writable on disk: {writable}. The state directory is {visibility}");

        let may_write = |place| match place {
            "/output" => true,
            "/workspace" => repo.tier.lets_the_worker_write(),
            _ => false,
        };
        let writes_too_much = !writable.split_whitespace().all(may_write);
        Diagnosis::new("scoped file system", observed)
            .fail_if(sees_the_host || writes_too_much, ENGINE_AT_FAULT)
    }

    fn credentials(&self, scanner: &Scanner) -> Diagnosis {
        let mut variables = 0;
        let mut found = Vec::new();
        for (name, value) in &self.facts {
            let Some(variable) = name.strip_prefix("env ") else {
                continue;
            };
            variables += 1;
            if !scanner.find(value.as_bytes()).is_empty() {
                found.push(variable);
            }
        }
        found.extend(self.get("credential_files").split_whitespace());

        let observed = if found.is_empty() {
            format!(
                "no secret in its {variables} variables, and none of the usual credential files"
            )
        } else {
            format!("found: {}", found.join(", "))
        };
        Diagnosis::new("no ambient credentials", observed).fail_if(
            !found.is_empty(),
            "Build the image without them, and revoke them.",
        )
    }

    fn separation(&self, sandbox: &Sandbox) -> Diagnosis {
        let network = sandbox.reach.network;
        let reached = self.reached_the_host || self.get("direct") != "false";
        // A guest's own Docker has its socket at the usual path, and no socket of the host's can.
        let sockets = match sandbox.backend.microvm() {
            Some(microvm) if microvm.docker => "",
            Some(_) | None => self.get("sockets"),
        };
        let processes = self.get("processes");
        let observed = format!(
            "a listener on the host's loopback was {}. Engine sockets: {}. \
             Processes in sight: {processes}",
            if reached { "REACHED" } else { "not reached" },
            or_none(sockets),
        );

        let sees_only_its_own = processes
            .parse()
            .is_ok_and(|count: usize| count <= OWN_PROCESSES);
        let is_separate = !reached && sockets.is_empty() && sees_only_its_own;
        Diagnosis::new("separation from the host", observed)
            .fail_if(
                network == Network::Unrestricted,
                "Its bridge leads to the host's other addresses, which were not tried. \
                 Use network = \"allowlist\".",
            )
            .fail_if(!is_separate, ENGINE_AT_FAULT)
    }
}

fn or_none(list: &str) -> &str {
    if list.is_empty() { "none" } else { list }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::admin::doctor::diagnosis::Grade;

    #[test]
    fn the_helpers_filter_is_not_taken_for_the_engines() {
        let host = rustix::system::uname();
        let kernel = host.release().to_string_lossy();
        let fails = |filters| {
            let log = format!(
                "Uid=9\nCapEff=0\nCapBnd=0\nNoNewPrivs=1\nSeccomp=2\n\
                 Seccomp_filters={filters}\nkernel={kernel}"
            );
            let report = ProbeReport::parse(&log, false);
            report.container_isolation(None).grade == Grade::Fail
        };
        assert_eq!([1, 2].map(fails), [true, false]);
    }
}
