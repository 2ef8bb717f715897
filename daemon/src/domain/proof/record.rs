//! The verdict on a change, as it is stored with its job.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// How many names of one list are kept. The others are only counted.
const MAX_NAMES: usize = 20;

/// What the checks showed about whether a change is a fix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub verdict: ProofVerdict,
    /// Sentences that say where the verdict ends. Their only outside text is a denied host.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The tests that fail an assertion without the change's code, and pass with it.
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub fixed: Names,
    /// The tests that cannot load without the change's code, or end in an error, and pass with it.
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub could_not_load: Names,
    /// The tests that the base does not have.
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub added: Names,
    /// The tests that ran on the base, and are gone.
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub removed: Names,
    /// The tests that ran on the base, and are skipped now.
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub skipped: Names,
    /// The base's tests that fail on the new code.
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub broken: Names,
    /// The files whose changes to the tests a person should read.
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub files_to_read: Names,
}

/// How much the tests say about a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ProofVerdict {
    /// The tests pass with the change and fail without its code, and the base's tests still pass.
    Proven,
    /// The tests pass, but nothing shows that they need the change.
    Unproven,
    /// The tests pass only as changed.
    Weakened,
    /// No tests were run.
    Untested,
}

/// The first few of some tests or files, sorted. The names are outside text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Names {
    pub first: Vec<String>,
    /// How many there are in all.
    pub count: usize,
}

impl Proof {
    /// Returns a verdict with no notes and no names.
    pub fn bare(verdict: ProofVerdict) -> Self {
        Self {
            verdict,
            notes: Vec::new(),
            fixed: Names::default(),
            could_not_load: Names::default(),
            added: Names::default(),
            removed: Names::default(),
            skipped: Names::default(),
            broken: Names::default(),
            files_to_read: Names::default(),
        }
    }

    /// Returns every name, so that the secrets in it can be masked.
    pub fn names_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let lists = [
            &mut self.fixed,
            &mut self.could_not_load,
            &mut self.added,
            &mut self.removed,
            &mut self.skipped,
            &mut self.broken,
            &mut self.files_to_read,
        ];
        lists.into_iter().flat_map(|names| &mut names.first)
    }
}

impl Names {
    /// Returns true if the list has no name.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }
}

impl<T: AsRef<str> + Ord> FromIterator<T> for Names {
    fn from_iter<I: IntoIterator<Item = T>>(names: I) -> Self {
        let all: BTreeSet<_> = names.into_iter().collect();
        let first = all.iter().take(MAX_NAMES);
        Self {
            first: first.map(|name| name.as_ref().into()).collect(),
            count: all.len(),
        }
    }
}
