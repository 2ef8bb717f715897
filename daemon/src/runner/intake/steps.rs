//! The steps of one poll, in their order.

use std::collections::HashMap;

use anyhow::Result;
use futures_util::future::join_all;

use super::{
    answer_cache::AnswerCache,
    bases::{CheckedBases, check_bases},
    issues::{Labelled, take_issues},
    notices::give_notices,
    poll::{Findings, Poll},
    pulls::{PullMemory, list_pulls, take_pulls},
    questions::{SeenComments, follow_questions},
    stray_commands::{recent_comments, take_stray_commands},
};
use crate::{
    domain::{facts::Labelling, job::Kind},
    forge::{self, Repository},
    runner::shared::{Repo, Shared},
};

/// What one poll of a repository leaves for the next.
#[derive(Default)]
pub struct Memory {
    /// The base branch has been seen to exist.
    has_commits: bool,

    /// The latest application of each kind's label, for each issue.
    labellings: HashMap<Kind, AnswerCache<Labelling>>,
    pulls: PullMemory,
    questions: SeenComments,
    checked_bases: CheckedBases,
}

impl Memory {
    /// Makes the next poll ask about each of Cordon's pull requests, however quiet it is.
    pub fn look_at_quiet_pulls(&mut self) {
        self.pulls.refused_commands.expire();
    }
}

/// Takes each step of a poll, even after one has failed, and returns the first error.
pub async fn take_work(
    shared: &Shared,
    repo: &Repo,
    memory: &mut Memory,
    findings: &mut Findings,
) -> Result<()> {
    let list = |repository| list_labelled(repo, repository);
    let (repository, labelled) = repo.identify_while(list).await?;
    repository.check_is_writable()?;

    let mut outcomes = Vec::new();
    if let Some(poll) = Poll::new(shared, repo, &repository, findings) {
        if !memory.has_commits {
            check_has_commits(repo, &repository).await?;
            memory.has_commits = true;
        }

        let (of_issues, pulls, comments) = tokio::join!(
            take_all_issues(&poll, labelled, memory),
            list_pulls(&poll),
            recent_comments(&poll)
        );
        outcomes.extend(of_issues);

        // An answer can look like a command, so the answers are taken first.
        outcomes.push(follow_questions(&poll, &mut memory.questions).await);
        match pulls {
            Ok(pulls) => outcomes.push(take_pulls(&poll, pulls, &mut memory.pulls).await),
            Err(error) => outcomes.push(Err(error)),
        }
        match comments {
            Ok(comments) => take_stray_commands(&poll, comments).await,
            Err(error) => outcomes.push(Err(error)),
        }
        poll.finish();
        outcomes.push(give_notices(shared, repo).await);
    }

    outcomes.push(check_bases(shared, repo, &repository, &mut memory.checked_bases).await);
    outcomes.into_iter().collect()
}

/// Lists the issues that have each label. A local repository has no lists.
async fn list_labelled(repo: &Repo, repository: Repository) -> Vec<forge::Result<Labelled<'_>>> {
    let Some(tracker) = repo.forge.tracker() else {
        return Vec::new();
    };

    let mut lists = Vec::new();
    for (kind, label) in repo.config.workflow.labels() {
        let listing = tracker.labelled(&repository, label);
        lists.push(async move {
            let issues = listing.await?;
            Ok(Labelled {
                kind,
                label,
                issues,
            })
        });
    }
    join_all(lists).await
}

async fn take_all_issues(
    poll: &Poll<'_>,
    lists: Vec<forge::Result<Labelled<'_>>>,
    memory: &mut Memory,
) -> Vec<Result<()>> {
    let mut outcomes = Vec::new();
    for listed in lists {
        outcomes.push(match listed {
            Ok(listed) => {
                let labellings = memory.labellings.entry(listed.kind).or_default();
                take_issues(poll, listed, labellings).await
            }
            Err(error) => Err(error.into()),
        });
    }
    outcomes
}

async fn check_has_commits(repo: &Repo, repository: &Repository) -> Result<()> {
    let workflow = &repo.config.workflow;
    let branch = repository.base_branch(workflow)?;
    match repository.remote.tip(branch).await? {
        Some(_) => Ok(()),
        None => Err(forge::Error::no_base(workflow).into()),
    }
}
