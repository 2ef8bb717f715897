//! The plan that publishes a commit.

use super::{
    conventions::{CloseIssue, Conventions},
    texts::Texts,
};
use crate::domain::{
    ids::Sha,
    job::{kind::Kind, record::Job},
    plan::{
        action::{Action, PULL_REQUEST_SLOT},
        marker::MARKER,
        record::Plan,
    },
};

impl Plan {
    /// Returns the plan that publishes the commit of a fix or of a revision.
    pub fn for_change(
        job: &Job,
        mut texts: Texts,
        commit: Sha,
        conventions: &Conventions,
        installation: &str,
    ) -> Self {
        if conventions.close_issue == CloseIssue::OnMerge {
            texts.replace_keyword(job, "For", "Closes");
        }

        let proposal = Proposal {
            job,
            marker: format!("{MARKER}{installation}:{}:{commit} -->", job.id),
            texts,
            commit,
            conventions,
        };
        let actions = match job.origin.number() {
            None => proposal.as_branch(),
            Some(pull) if job.origin.kind == Kind::Revise => proposal.as_revision(pull),
            Some(issue) => proposal.as_pull_request(issue),
        };
        Self::new(job, actions)
    }
}

/// A commit, with all that its writes are made from.
struct Proposal<'a> {
    job: &'a Job,
    texts: Texts,
    commit: Sha,
    conventions: &'a Conventions,
    /// The last line of the plan's comment.
    marker: String,
}

impl Proposal<'_> {
    /// Submitted work has no issue, so it only gets a branch.
    fn as_branch(&self) -> Vec<Action> {
        let branch = self.branch_name("job", self.job.id);
        vec![self.push(branch, None)]
    }

    fn as_revision(&self, pull: u64) -> Vec<Action> {
        let base = self.job.progress.base.clone();
        vec![
            self.push(base.branch, Some(base.commit)),
            self.comment(pull, &self.texts.body),
        ]
    }

    fn as_pull_request(&self, issue: u64) -> Vec<Action> {
        let conventions = self.conventions;
        let branch = self.branch_name("issue", issue);

        let mut actions = vec![self.push(branch.clone(), None)];
        actions.push(Action::OpenPullRequest {
            head: branch,
            base: self.job.progress.base.branch.clone(),
            title: self.texts.title.clone(),
            body: self.texts.body.clone(),
            draft: conventions.draft,
        });
        if !conventions.labels.is_empty() {
            actions.push(Action::AddLabels {
                number: 0,
                labels: conventions.labels.clone(),
            });
        }
        if !conventions.reviewers.is_empty() {
            actions.push(Action::RequestReviews {
                number: 0,
                reviewers: conventions.reviewers.clone(),
            });
        }

        let text = format!("Cordon opened #{PULL_REQUEST_SLOT} for this issue.");
        actions.push(self.comment(issue, &text));
        if conventions.close_issue == CloseIssue::OnPublish {
            actions.push(Action::CloseIssue { number: issue });
        }
        actions
    }

    fn branch_name(&self, noun: &str, number: u64) -> String {
        let prefix = &self.conventions.branch_prefix;
        format!("{prefix}{noun}-{number}-{:.10}", self.commit)
    }

    fn push(&self, branch: String, onto: Option<Sha>) -> Action {
        Action::Push {
            branch,
            commit: self.commit.clone(),
            message: self.texts.message.clone(),
            onto,
        }
    }

    fn comment(&self, number: u64, text: &str) -> Action {
        let body = format!("{text}\n\n{}", self.marker);
        Action::Comment { number, body }
    }
}
