//! How much a repository's workers may do, and what may leave.

use serde::{Deserialize, Serialize};

use crate::domain::sandbox::{Confinement, Network};

/// Parts of the names that engines know gVisor and the microVM runtimes by.
const STRONG_RUNTIMES: [&str; 5] = ["runsc", "gvisor", "kata", "firecracker", "krun"];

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
    Advisory,
    Author,
    #[default]
    Integrated,
    Operator,
}

/// What a repository's config asks for.
pub struct TierRequest<'a> {
    pub confinement: &'a Confinement,
    pub routes_write: bool,
    pub auto_approves: bool,
    pub sets_up: bool,
    pub verifies: bool,
}

/// A key that asks for more than the tier allows, and the remedy.
pub type Objection = (&'static str, &'static str);

impl Tier {
    pub fn objections(self, wishes: &TierRequest<'_>) -> Vec<Objection> {
        let sandbox = match wishes.confinement {
            Confinement::Isolated(sandbox) => Some(sandbox),
            Confinement::Host => None,
        };
        let network = sandbox.map(|sandbox| sandbox.reach.network);
        let rules = [
            (
                sandbox.is_none() && self != Self::Integrated,
                "sandbox.executor",
                "The host executor is for tier 2 only.",
            ),
            (
                network == Some(Network::Unrestricted) && self != Self::Integrated,
                "sandbox.network",
                "\"unrestricted\" is for tier 2 only.",
            ),
            (
                network == Some(Network::Allowlist) && self == Self::Advisory,
                "sandbox.network",
                "Use \"none\", or tier 1 or above.",
            ),
            (
                !wishes.confinement.routes().is_empty() && !self.publishes(),
                "routes",
                "Credential routes need tier 2 or 3.",
            ),
            (
                wishes.routes_write && self == Self::Integrated,
                "route.methods",
                "A route that writes needs tier 3.",
            ),
            (
                wishes.sets_up && self == Self::Advisory,
                "setup",
                "Tier 0 runs no code. Use tier 1 or above.",
            ),
            (
                wishes.verifies && self == Self::Advisory,
                "verify",
                "Tier 0 runs no code. Use tier 1 or above.",
            ),
            (
                wishes.auto_approves && !self.publishes(),
                "auto_approve",
                "Nothing is published below tier 2.",
            ),
            (
                self == Self::Operator
                    && sandbox.is_some_and(|sandbox| !is_strong(sandbox.backend.runtime())),
                "sandbox.runtime",
                "Tier 3 needs gVisor or a microVM: a runtime with runsc, gvisor, kata, firecracker or krun in its name.",
            ),
        ];
        rules
            .into_iter()
            .filter(|(broken, ..)| *broken)
            .map(|(_, key, remedy)| (key, remedy))
            .collect()
    }

    /// Whether a result goes any further than the operator.
    pub fn publishes(self) -> bool {
        self >= Self::Integrated
    }

    /// Whether the worker can change its workspace, and a preset has a shell.
    pub fn lets_the_worker_write(self) -> bool {
        self > Self::Advisory
    }

    pub fn lets_routes_write(self) -> bool {
        self == Self::Operator
    }
}

pub fn is_strong(runtime: Option<&str>) -> bool {
    runtime.is_some_and(|runtime| {
        STRONG_RUNTIMES
            .iter()
            .any(|name| runtime.to_lowercase().contains(name))
    })
}
