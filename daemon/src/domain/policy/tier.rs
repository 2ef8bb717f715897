//! How much a repository's workers may do, and what may leave.

use serde::{Deserialize, Serialize};

use crate::domain::sandbox::confinement::{Confinement, Network, Sandbox};
use crate::domain::sandbox::microvm::Accelerator;

/// Parts of the names that engines know gVisor and the microVM runtimes by.
const STRONG_RUNTIMES: [&str; 5] = ["runsc", "gvisor", "kata", "firecracker", "krun"];

/// How far an operator trusts a repository's workers. The config gives it as a number.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    PartialOrd,
    Serialize,
    Deserialize,
    strum::Display,
    strum::FromRepr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Tier {
    /// Tier 0. The worker only reads, and nothing is published.
    Advisory,
    /// Tier 1. The worker changes its workspace and runs code, but nothing is published.
    Author,
    /// Tier 2. Plans are published, and credential routes may read.
    #[default]
    Integrated,
    /// Tier 3. Credential routes may also write. The sandbox needs a kernel of its own.
    Operator,
}

/// What a repository's config asks for, as far as a tier limits it.
pub struct TierRequest<'a> {
    pub confinement: &'a Confinement,
    /// A credential route allows a method that writes.
    pub routes_write: bool,
    /// `auto_approve` lists a kind of job.
    pub auto_approves: bool,
    /// There is a `setup` command.
    pub sets_up: bool,
    /// There is a `verify` command.
    pub verifies: bool,
}

/// A config key that asks for more than the tier allows, and the remedy.
pub type Objection = (&'static str, &'static str);

impl Tier {
    /// Returns an objection for each thing in `request` that this tier does not allow.
    pub fn objections(self, request: &TierRequest<'_>) -> Vec<Objection> {
        const RUNS_NO_CODE: &str = "Tier 0 runs no code. Use tier 1 or above.";

        let mut objections = Vec::new();
        objections.extend(self.objection_to_reach(request.confinement));

        if !request.confinement.routes().is_empty() && !self.publishes() {
            objections.push(("routes", "Credential routes need tier 2 or 3."));
        }
        if request.routes_write && self == Self::Integrated {
            objections.push(("route.methods", "A route that writes needs tier 3."));
        }
        if request.sets_up && self == Self::Advisory {
            objections.push(("setup", RUNS_NO_CODE));
        }
        if request.verifies && self == Self::Advisory {
            objections.push(("verify", RUNS_NO_CODE));
        }
        if request.auto_approves && !self.publishes() {
            objections.push(("auto_approve", "Nothing is published below tier 2."));
        }

        match request.confinement {
            Confinement::Isolated(sandbox) => objections.extend(self.objection_to_runtime(sandbox)),
            Confinement::Host => {}
        }
        objections
    }

    /// Returns true if a result may go further than the operator.
    pub fn publishes(self) -> bool {
        self >= Self::Integrated
    }

    /// Returns true if the worker can change its workspace, and a preset has a shell.
    pub fn lets_the_worker_write(self) -> bool {
        self > Self::Advisory
    }

    /// Returns true if a credential route may pass on a write.
    pub fn lets_routes_write(self) -> bool {
        self == Self::Operator
    }

    fn objection_to_reach(self, confinement: &Confinement) -> Option<Objection> {
        let network = match confinement {
            Confinement::Isolated(sandbox) => sandbox.reach.network,
            Confinement::Host if self == Self::Integrated => return None,
            Confinement::Host => {
                return Some(("sandbox.executor", "The host executor is for tier 2 only."));
            }
        };

        match network {
            Network::Unrestricted if self != Self::Integrated => {
                Some(("sandbox.network", "\"unrestricted\" is for tier 2 only."))
            }
            Network::Allowlist if self == Self::Advisory => {
                Some(("sandbox.network", "Use \"none\", or tier 1 or above."))
            }
            Network::None | Network::Allowlist | Network::Unrestricted => None,
        }
    }

    fn objection_to_runtime(self, sandbox: &Sandbox) -> Option<Objection> {
        if self != Self::Operator {
            return None;
        }
        if let Some(microvm) = sandbox.backend.microvm() {
            let remedy = "Tier 3 needs KVM, since QEMU promises no isolation under emulation.";
            return match microvm.accelerator {
                Accelerator::Kvm => None,
                Accelerator::Emulated => Some(("sandbox.microvm.accelerator", remedy)),
            };
        }
        if is_strong(sandbox.backend.runtime()) {
            return None;
        }
        if sandbox.backend.cluster().is_some() {
            let remedy = "Tier 3 needs gVisor or a microVM: a runtime class with runsc, gvisor, \
                          kata, firecracker or krun in its name.";
            return Some(("sandbox.kubernetes.runtime_class", remedy));
        }
        let remedy = "Tier 3 needs gVisor or a microVM: executor = \"microvm\", or \
                      a runtime with runsc, gvisor, kata, firecracker or krun in its name.";
        Some(("sandbox.runtime", remedy))
    }
}

/// Returns true if the runtime's name says that it is gVisor or a microVM.
pub fn is_strong(runtime: Option<&str>) -> bool {
    let Some(runtime) = runtime else {
        return false;
    };
    let runtime = runtime.to_lowercase();
    STRONG_RUNTIMES.iter().any(|name| runtime.contains(name))
}
