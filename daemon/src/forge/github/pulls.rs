//! Pull requests, as something to review.

use http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{GitHub, issues::FoundIssue};
use crate::{
    domain::{facts::Pull, job::Base},
    forge::{Error, Repository, Result},
};

#[derive(Deserialize)]
struct FoundPull {
    #[serde(flatten)]
    issue: FoundIssue,
    draft: Option<bool>,
    merged_at: Option<Timestamp>,
    created_at: Option<Timestamp>,
    #[serde(default)]
    head: Value,
    #[serde(default)]
    base: Value,
}

impl GitHub {
    pub(super) async fn list_pulls(&self, repo: &Repository) -> Result<Vec<Pull>> {
        let mut url = self.url(repo, "pulls");
        url.query_pairs_mut().extend_pairs([
            ("state", "open"),
            ("sort", "created"),
            ("direction", "asc"),
        ]);
        let found = self.api.list::<FoundPull>(url).await?.into_iter();
        let mut pulls: Vec<_> = found
            .filter_map(|found| found.into_pull(repo))
            .filter(|pull| pull.issue.open)
            .collect();
        pulls.sort_by_key(|pull| pull.issue.number);
        pulls.dedup_by_key(|pull| pull.issue.number);
        Ok(pulls)
    }

    pub(super) async fn one_pull(&self, repo: &Repository, number: u64) -> Result<Option<Pull>> {
        let reply = self
            .api
            .get(self.url(repo, &format!("pulls/{number}")))
            .await?;
        if matches!(reply.status, StatusCode::NOT_FOUND | StatusCode::GONE) {
            return Ok(None);
        }
        let pull = reply.json::<FoundPull>()?.into_pull(repo);
        pull.map(Some).ok_or_else(|| {
            Error::unavailable("the forge names no head or base for the pull request")
        })
    }
}

impl FoundPull {
    /// `base.sha` is not read: it is neither the merge base nor reliably the branch's tip.
    fn into_pull(self, repo: &Repository) -> Option<Pull> {
        let commit = self.head["sha"].as_str()?.to_owned().try_into().ok()?;
        let head_branch = self.head["ref"].as_str().unwrap_or_default().to_owned();
        Some(Pull {
            issue: self.issue.into(),
            revision: Base {
                branch: self.base["ref"].as_str()?.into(),
                commit,
            },
            draft: self.draft.unwrap_or(false),
            // A deleted fork is null. At Gitea, anybody can push a head to a ref of the repository's that is no branch.
            fork: self.head["repo"]["id"].as_u64() != repo.id || head_branch.starts_with("refs/"),
            head_branch,
            merged: self.merged_at.is_some(),
            opened_at: self.created_at,
        })
    }
}
