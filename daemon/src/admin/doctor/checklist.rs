//! Judges what the probe saw from inside the sandbox.

use std::collections::HashMap;

use super::{
    Check,
    Standing::{Fail, Warn},
};
use crate::{
    config::Repo,
    domain::{
        policy::tier::is_strong,
        sandbox::{Confinement, Network},
        text::secrets::Scanner,
    },
};

const ENGINE_AT_FAULT: &str = "The engine did not apply what Cordon asked for. Use rootful Docker or Podman, with its default profiles.";
/// The helper, the probe, and a little room.
const OWN_PROCESSES: usize = 5;

pub struct Sightings<'a> {
    seen: HashMap<&'a str, &'a str>,
    /// Something connected to the doctor's listener on the host.
    reached: bool,
}

impl<'a> Sightings<'a> {
    pub fn of(log: &'a str, reached: bool) -> Self {
        Self {
            seen: log
                .lines()
                .filter_map(|line| line.split_once('='))
                .collect(),
            reached,
        }
    }

    pub fn checks(&self, repo: &Repo, programs: &[String], scanner: &Scanner) -> Vec<Check> {
        let Confinement::Isolated(sandbox) = &repo.confinement else {
            return Vec::new();
        };
        let missing = self.get("missing");
        let observed = if missing.is_empty() {
            format!("the image has: {}", programs.join(", "))
        } else {
            format!("the image lacks: {missing}")
        };
        let harness = Check::ok("harness", observed).unless(
            !missing.is_empty(),
            Fail,
            "Add it with `cordon image build`, or correct `command`.",
        );
        vec![
            harness,
            self.isolation(sandbox.backend.runtime()),
            self.egress(sandbox.reach.network),
            self.files(repo),
            self.credentials(scanner),
            self.separation(sandbox.reach.network),
        ]
    }

    fn get(&self, name: &str) -> &str {
        self.seen.get(name).copied().unwrap_or("unknown")
    }

    fn isolation(&self, runtime: Option<&str>) -> Check {
        let (user, kernel) = (self.get("Uid"), self.get("kernel"));
        let is_powerless = ["CapEff", "CapBnd"]
            .iter()
            .all(|set| self.get(set).bytes().all(|digit| digit == b'0'));
        let is_shared = rustix::system::uname().release().to_string_lossy() == kernel;
        let observed = format!(
            "user {user}, {} capabilities, no-new-privileges {}, seccomp {}, kernel {kernel} ({})",
            if is_powerless { "no" } else { "SOME" },
            self.get("NoNewPrivs"),
            self.get("Seccomp"),
            if is_shared { "the host's" } else { "its own" }
        );
        Check::ok("runtime isolation", observed)
            .unless(is_shared, Warn, "A flaw in the kernel would reach the host. For a second layer, install gVisor and set runtime = \"runsc\".")
            // One is the helper's own.
            .unless(is_shared && self.get("Seccomp_filters") == "1", Fail, "The engine's seccomp profile is off. Turn its default one on.")
            .unless(is_shared && is_strong(runtime), Fail, "That runtime's name promises a kernel of its own. Check how the engine defines it.")
            .unless(user == "0" || !is_powerless || self.get("NoNewPrivs") == "0" || is_shared && self.get("Seccomp") != "2", Fail, ENGINE_AT_FAULT)
    }

    fn egress(&self, network: Network) -> Check {
        let has_an_interface = self.get("interfaces").split_whitespace().any(|name| {
            ["eth", "en", "tap", "wl"]
                .iter()
                .any(|kind| name.starts_with(kind))
        });
        let proxy = Some(self.get("proxy")).filter(|status| !status.is_empty());
        let said = proxy
            .map(|status| {
                format!(". For an address that is not allowed, the proxy answered {status}")
            })
            .unwrap_or_default();
        let interfaces = Some(self.get("interfaces"))
            .filter(|names| !names.is_empty())
            .unwrap_or("none");
        Check::ok("default-deny egress", format!("interfaces: {interfaces}{said}"))
            .unless(network == Network::Unrestricted, Fail, "network = \"unrestricted\" denies nothing. Use \"allowlist\", if need be with allow = [\"*\"].")
            .unless(has_an_interface || proxy.is_some_and(|status| status != "403"), Fail, ENGINE_AT_FAULT)
    }

    fn files(&self, repo: &Repo) -> Check {
        let allowed = |place: &str| {
            place == "/output" || place == "/workspace" && repo.tier.lets_the_worker_write()
        };
        let sees_the_host = self.get("host_path") != "false";
        let observed = format!(
            "writable on disk: {}. The state directory is {}",
            self.get("writable"),
            if sees_the_host {
                "VISIBLE"
            } else {
                "out of sight"
            }
        );
        Check::ok("scoped file system", observed).unless(
            sees_the_host || !self.get("writable").split_whitespace().all(allowed),
            Fail,
            ENGINE_AT_FAULT,
        )
    }

    fn credentials(&self, scanner: &Scanner) -> Check {
        let variables = || {
            self.seen
                .iter()
                .filter_map(|(name, value)| Some((name.strip_prefix("env ")?, value)))
        };
        let leaks = variables()
            .filter(|(_, value)| !scanner.find(value.as_bytes()).is_empty())
            .map(|(name, _)| name);
        let found: Vec<_> = leaks
            .chain(self.get("credential_files").split_whitespace())
            .collect();
        let observed = match &found[..] {
            [] => format!(
                "no secret in its {} variables, and none of the usual credential files",
                variables().count()
            ),
            found => format!("found: {}", found.join(", ")),
        };
        Check::ok("no ambient credentials", observed).unless(
            !found.is_empty(),
            Fail,
            "Build the image without them, and revoke them.",
        )
    }

    fn separation(&self, network: Network) -> Check {
        let (reached, sockets) = (
            self.reached || self.get("direct") != "false",
            self.get("sockets"),
        );
        let observed = format!(
            "a listener on the host's loopback was {}. Engine sockets: {}. Processes in sight: {}",
            if reached { "REACHED" } else { "not reached" },
            if sockets.is_empty() { "none" } else { sockets },
            self.get("processes")
        );
        let sees_others = self
            .get("processes")
            .parse()
            .ok()
            .is_none_or(|count: usize| count > OWN_PROCESSES);
        Check::ok("separation from the host", observed)
            .unless(network == Network::Unrestricted, Fail, "Its bridge leads to the host's other addresses, which were not tried. Use network = \"allowlist\".")
            .unless(reached || !sockets.is_empty() || sees_others, Fail, ENGINE_AT_FAULT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_helpers_filter_is_not_taken_for_the_engines() {
        let kernel = rustix::system::uname()
            .release()
            .to_string_lossy()
            .into_owned();
        let fails = |filters| {
            let log = format!(
                "Uid=9\nCapEff=0\nCapBnd=0\nNoNewPrivs=1\nSeccomp=2\nSeccomp_filters={filters}\nkernel={kernel}"
            );
            Sightings::of(&log, false).isolation(None).standing == Fail
        };
        assert_eq!([1, 2].map(fails), [true, false]);
    }
}
