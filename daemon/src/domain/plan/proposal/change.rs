//! The plan that publishes a commit.

use super::{
    conventions::{CloseIssue, Conventions},
    texts::{Texts, without_a_change},
};
use crate::domain::{
    ids::Sha,
    job::{kind::Kind, record::Job, verification::Verification},
    plan::{
        action::{Action, PULL_REQUEST_SLOT},
        marker::MARKER,
        record::Plan,
    },
    review::finding::{Review, Verdict},
    text::{posted::Closing, untrusted::Untrusted},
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
            Some(pull) if job.origin.kind == Kind::Revise => proposal.as_revision(pull),
            issue if job.origin.opens_a_pull_request() => proposal.as_pull_request(issue),
            _ => proposal.as_branch(),
        };
        Self::new(job, actions)
    }

    /// Returns the plan of a revision that changes nothing, and posts its `summary` and `replies`.
    pub fn for_answers(
        job: &Job,
        summary: &Untrusted,
        replies: Vec<Action>,
        closing: &Closing,
        installation: &str,
    ) -> Self {
        let marker = format!("{MARKER}answers:{installation}:{} -->", job.run());
        let comment = job.origin.number().map(|number| Action::Comment {
            number,
            body: format!("{}\n\n{marker}", without_a_change(summary, closing)),
        });

        // A shell on this plan shows the pull request as it is.
        let mut plan = Self::for_the_operator(job, job.progress.base.commit.clone());
        plan.actions = comment.into_iter().chain(replies).collect();
        plan
    }

    /// Gives the plan's commit the status of a review, since it has had this second `opinion`.
    ///
    /// The commit gets no other review, and the forge's rules may ask for that status.
    pub fn add_status(&mut self, job: &Job, opinion: &Review) {
        let Some(commit) = self.commit().cloned() else {
            return;
        };
        let verdict = opinion.verdict.to_string().to_uppercase();
        let blocking = opinion.blocking().count();
        let passing = opinion.verdict == Verdict::Pass;
        let mut description = format!(
            "{verdict} in a second opinion: {blocking} blocking (job {})",
            job.id
        );
        if !passing {
            description += ". Comment /cordon review to have findings posted";
        }
        let status = Action::SetStatus {
            commit,
            passing,
            description,
        };

        // Closing the issue stays the last write.
        let place = self.actions.len() - usize::from(self.closes_its_issue());
        self.actions.insert(place, status);
    }

    /// Makes the posted text state the result `new` of the checks, in place of `old`.
    ///
    /// If an operator has edited the old result out, only a failure is put back in.
    pub fn restate_checks(&mut self, old: Option<&Verification>, new: Option<&Verification>) {
        let second_write = self.actions.get_mut(1);
        let Some(Action::OpenPullRequest { body, .. } | Action::Comment { body, .. }) =
            second_write
        else {
            return;
        };
        let outdated = format!("\n\n{}", Verification::paragraphs(old));
        let stated = format!("\n\n{}", Verification::paragraphs(new));
        let has_failed = new.is_some_and(|new| new.failure.is_some());

        if body.contains(&outdated) {
            *body = body.replacen(&outdated, &stated, 1);
        } else if old.is_none() || has_failed {
            let end_of_first_paragraph = body.find("\n\n").unwrap_or(body.len());
            body.insert_str(end_of_first_paragraph, &stated);
        }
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
    /// A repository on this host has no pull requests.
    fn as_branch(&self) -> Vec<Action> {
        vec![self.push(None)]
    }

    fn as_revision(&self, pull: u64) -> Vec<Action> {
        let tip = self.job.progress.base.commit.clone();
        let mut actions = vec![self.push(Some(tip)), self.comment(pull, &self.texts.body)];
        actions.extend_from_slice(&self.texts.replies);
        actions
    }

    fn as_pull_request(&self, issue: Option<u64>) -> Vec<Action> {
        let conventions = self.conventions;

        let mut actions = vec![self.push(None)];
        actions.push(Action::OpenPullRequest {
            head: self.branch(),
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

        let Some(issue) = issue else {
            return actions;
        };
        let text = format!("Cordon opened #{PULL_REQUEST_SLOT} for this issue.");
        actions.push(self.comment(issue, &text));
        if conventions.close_issue == CloseIssue::OnPublish {
            actions.push(Action::CloseIssue { number: issue });
        }
        actions
    }

    fn branch(&self) -> String {
        self.conventions.branch_for(self.job, &self.commit)
    }

    fn push(&self, onto: Option<Sha>) -> Action {
        Action::Push {
            branch: self.branch(),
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
