//! A second opinion: a review of a worker's change, before that change comes to the gate.

use serde::{Deserialize, Serialize};

use super::finding::{Review, Verdict};
use crate::domain::{
    policy::spend::Spend,
    text::{shorten::shorten, untrusted::Untrusted},
};

/// How many blocking findings are named beside a plan.
const NAMED_FINDINGS: usize = 3;
const MAX_TITLE: usize = 200;

/// What came of asking a reviewer about a change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opinion {
    pub answer: Answer,
    /// The reviewer's part of the run's spend. It is `None` if the reviewer called no model.
    pub spend: Option<Spend>,
    /// Which tracked files `setup` changed before the reviewer read them, if it changed any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_by_setup: Option<String>,
}

/// A reviewer's answer, or the lack of one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Given {
        review: Review,
        /// What the reviewer says about the change as a whole.
        summary: Untrusted,
    },
    /// There is no review that counts. The text says why.
    NotGiven(String),
}

/// A second opinion in one word.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OpinionVerdict {
    Pass,
    Fail,
    /// The reviewer passed files that were not quite those of the commit.
    InDoubt,
    NotGiven,
}

impl Opinion {
    /// Returns the opinion in one word.
    pub fn verdict(&self) -> OpinionVerdict {
        match self.review().map(|review| review.verdict) {
            Some(Verdict::Pass) if self.changed_by_setup.is_some() => OpinionVerdict::InDoubt,
            Some(Verdict::Pass) => OpinionVerdict::Pass,
            Some(Verdict::Fail) => OpinionVerdict::Fail,
            None => OpinionVerdict::NotGiven,
        }
    }

    /// Returns the review, if the reviewer gave one.
    pub fn review(&self) -> Option<&Review> {
        match &self.answer {
            Answer::Given { review, .. } => Some(review),
            Answer::NotGiven(_) => None,
        }
    }

    /// Returns why the worker should try again, if it should. The text holds nothing from outside.
    pub fn objection(&self) -> Option<String> {
        match self.review()?.blocking().count() {
            0 => None,
            1 => Some("the second opinion has a blocking finding".into()),
            count => Some(format!("the second opinion has {count} blocking findings")),
        }
    }

    /// Returns what an operator should know of the opinion before approving the change.
    pub fn cautions(&self) -> Vec<String> {
        let review = match &self.answer {
            Answer::Given { review, .. } => review,
            Answer::NotGiven(why) => return vec![format!("There is no second opinion: {why}.")],
        };

        let titles = review.blocking().map(|finding| finding.title.raw());
        let mut cautions: Vec<_> = titles
            .take(NAMED_FINDINGS)
            .map(|title| format!("The second opinion objects: {}", shorten(title, MAX_TITLE)))
            .collect();

        let unnamed = review.blocking().count() - cautions.len();
        if unnamed > 0 {
            cautions.push(format!("It has more blocking findings: {unnamed}."));
        }
        if cautions.is_empty() && review.verdict == Verdict::Fail {
            cautions.push("The second opinion is FAIL, with no blocking finding.".into());
        }
        if let Some(changes) = &self.changed_by_setup {
            cautions.push(format!(
                "The reviewer did not see the commit as it is: {changes}."
            ));
        }
        cautions
    }
}
