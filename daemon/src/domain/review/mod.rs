//! Reviews: their verdicts and findings, which revisions get one, and what is posted.

pub mod admission;
pub mod mutation;
pub mod report;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::{
    ids::{Digest, Sha},
    text::untrusted::Untrusted,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub verdict: Verdict,
    /// Most severe first.
    pub findings: Vec<Finding>,
    pub merge_base: Sha,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Verdict {
    Pass,
    Fail,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Severity {
    Blocking,
    Warning,
    Suggestion,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub title: Untrusted,
    pub body: Untrusted,
    pub path: Option<Untrusted>,
    pub line: Option<u32>,
    /// Read from the commit, not from the worker.
    pub code: Option<Excerpt>,
    /// Whether the diff shows its line, so that a comment can be put there.
    pub in_diff: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Excerpt {
    pub first_line: u32,
    pub lines: Vec<String>,
}

impl Review {
    /// A blocking finding means FAIL, whatever the worker claims.
    pub fn new(claimed: Verdict, mut findings: Vec<Finding>, merge_base: Sha) -> Self {
        findings.sort_by_key(|finding| finding.severity);
        let blocked = findings
            .iter()
            .any(|finding| finding.severity == Severity::Blocking);
        Self {
            verdict: if blocked { Verdict::Fail } else { claimed },
            findings,
            merge_base,
        }
    }
}

impl Finding {
    /// `path:line`, or as much of that as is known.
    pub fn place(&self) -> Option<Untrusted> {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        self.path
            .as_ref()
            .map(|path| format!("{}{line}", path.raw()).into())
    }

    /// What makes a finding the same one in a later revision, where its line may have moved.
    pub fn key(&self) -> Digest {
        let words: Vec<_> = self
            .title
            .raw()
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();
        Digest::of(format!(
            "{}\0{}",
            self.path.as_ref().map_or("", Untrusted::raw),
            words.join(" ").to_lowercase()
        ))
    }
}
