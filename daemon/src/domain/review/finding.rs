//! What a review found.
//!
//! A plan's digest covers the JSON of these types, so the order of their fields must not change.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::{reproduction::Reproduction, suggestion::Suggestion};
use crate::domain::{
    ids::{Digest, Sha},
    text::untrusted::Untrusted,
};

/// The whole result of a review, which may be more than is posted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub verdict: Verdict,
    /// The findings, most severe first.
    pub findings: Vec<Finding>,
    /// The commit that the reviewed diff starts from.
    pub merge_base: Sha,
    /// How many findings an operator has removed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub dropped_findings: usize,
    /// An operator has changed some of the words.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_reworded: bool,
    /// What has become of the findings that people last saw, if they saw any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Earlier>,
}

/// The last review that was posted, as a newer review finds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Earlier {
    /// The commit that it was about.
    pub commit: Sha,
    /// The titles of its findings that the newer review does not report again.
    pub fixed: Vec<Untrusted>,
}

/// Whether the reviewed change is fit to merge. It is advice, since the change can influence it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Verdict {
    Pass,
    Fail,
}

/// How much a finding matters. The most severe sorts first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Severity {
    /// The finding makes the review fail.
    Blocking,
    Warning,
    Suggestion,
}

/// One problem that a reviewer reports.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub title: Untrusted,
    pub body: Untrusted,
    pub path: Option<Untrusted>,
    /// The line, counted from 1. Only a finding with a path has one.
    pub line: Option<u32>,
    /// The code around the line. It is read from the commit, and does not come from the worker.
    pub code: Option<Excerpt>,
    /// The diff shows the line, so a comment can be put there.
    pub in_diff: bool,
    /// The reviewer's command that should fail because of the problem, and what it showed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reproduction: Option<Reproduction>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<Suggestion>,
    /// The last review that was posted had this finding too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remains: bool,
}

/// A few consecutive lines of a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Excerpt {
    pub first_line: u32,
    pub lines: Vec<String>,
}

impl Review {
    /// Returns the review. A blocking finding makes it fail, whatever verdict the worker `stated`.
    pub fn new(stated: Verdict, mut findings: Vec<Finding>, merge_base: Sha) -> Self {
        findings.sort_by_key(|finding| finding.severity);

        let is_blocked = findings
            .iter()
            .any(|finding| finding.severity == Severity::Blocking);
        Self {
            verdict: if is_blocked { Verdict::Fail } else { stated },
            findings,
            merge_base,
            dropped_findings: 0,
            is_reworded: false,
            earlier: None,
        }
    }

    /// Notes which findings of the `earlier` review, which was about `commit`, are still there.
    pub fn compare_with(&mut self, earlier: &Self, commit: Sha) {
        if earlier.findings.is_empty() {
            return;
        }

        let old_keys: HashSet<_> = earlier.findings.iter().map(Finding::key).collect();
        let new_keys: HashSet<_> = self.findings.iter().map(Finding::key).collect();
        for finding in &mut self.findings {
            finding.remains = old_keys.contains(&finding.key());
        }

        let old = earlier.findings.iter();
        let fixed = old.filter(|finding| !new_keys.contains(&finding.key()));
        self.earlier = Some(Earlier {
            commit,
            fixed: fixed.map(|finding| finding.title.clone()).collect(),
        });
    }

    /// Returns the findings that make the review fail.
    pub fn blocking(&self) -> impl Iterator<Item = &Finding> {
        let findings = self.findings.iter();
        findings.filter(|finding| finding.severity == Severity::Blocking)
    }
}

impl Finding {
    /// Returns `path:line`, or as much of that as is known.
    pub fn place(&self) -> Option<Untrusted> {
        let path = self.path.as_ref()?;
        match self.line {
            Some(line) => Some(format!("{}:{line}", path.raw()).into()),
            None => Some(path.clone()),
        }
    }

    /// Returns a key by which the finding is known again in a later revision.
    ///
    /// The key covers the path and the words of the title. It leaves out the line, which may move.
    pub fn key(&self) -> Digest {
        let path = self.path.as_ref().map_or("", Untrusted::raw);
        let words: Vec<_> = self
            .title
            .raw()
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();
        let title = words.join(" ").to_lowercase();
        Digest::of(format!("{path}\0{title}"))
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}
