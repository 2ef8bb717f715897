//! A plan, with all that its digest covers.

use serde::{Deserialize, Serialize};

use super::{action::Action, branches::Branches, message::Message};
use crate::domain::{
    ids::{Digest, Sha},
    job::{base::Base, record::Job},
    review::finding::Review,
    text::secrets::scanner::Scanner,
};

/// The writes that an approval allows, and the repository and commit that they are for.
///
/// The digest is taken of this type's JSON, so the order of the fields must not change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub repo: String,
    /// The forge's own name for the repository, which outlasts a rename.
    pub repo_identity: String,
    /// For a fix: the commit's parent, and the branch that must still hold that parent.
    /// For a review: what was reviewed.
    pub base: Base,
    /// The digest of the whole review, which may hold more than is posted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Digest>,
    /// A fix's commit, if it is for the operator only and no action names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposal: Option<Sha>,
    /// The writes, in the order in which they are made.
    pub actions: Vec<Action>,
    /// The `Signed-off-by` line that Cordon added to the commit's message, if it added one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sign_off: Option<String>,
}

impl Plan {
    /// Returns a plan that makes `actions` in the job's repository.
    pub(super) fn new(job: &Job, actions: Vec<Action>) -> Self {
        Self {
            repo: job.origin.repo.clone(),
            repo_identity: job.origin.repo_identity.clone(),
            base: job.progress.base.clone(),
            review: None,
            proposal: None,
            actions,
            sign_off: None,
        }
    }

    /// Returns a plan with no writes, which only hands `commit` to the operator.
    pub fn for_the_operator(job: &Job, commit: Sha) -> Self {
        Self {
            proposal: Some(commit),
            ..Self::new(job, Vec::new())
        }
    }

    /// Returns the plan of a review. Its digest covers all of `review`, whatever `actions` post.
    pub fn for_review(job: &Job, review: &Review, actions: Vec<Action>) -> Self {
        let json = to_json(&(job.run(), review));
        Self {
            review: Some(Digest::of(json)),
            ..Self::new(job, actions)
        }
    }

    /// Returns true if publishing closes the issue at once, without waiting for a merge.
    pub fn closes_its_issue(&self) -> bool {
        self.actions
            .iter()
            .any(|action| matches!(action, Action::CloseIssue { .. }))
    }

    /// Returns the commit that the plan pushes or proposes, if it has one.
    pub fn commit(&self) -> Option<&Sha> {
        match self.actions.first() {
            Some(Action::Push { commit, .. }) => Some(commit),
            _ => self.proposal.as_ref(),
        }
    }

    /// Returns true if the plan is that of a revision which posts words, and pushes nothing.
    pub fn only_answers(&self) -> bool {
        self.proposal.is_some() && !self.actions.is_empty()
    }

    /// Returns true if the plan gives `commit` the status of a review.
    pub fn sets_the_status_of(&self, commit: &Sha) -> bool {
        let mut actions = self.actions.iter();
        actions.any(|action| matches!(action, Action::SetStatus { commit: of, .. } if of == commit))
    }

    /// Returns true if the plan gives `commit` the status of a review that has passed.
    pub fn passes(&self, commit: &Sha) -> bool {
        self.actions.iter().any(|action| {
            matches!(action, Action::SetStatus { commit: of, passing: true, .. } if of == commit)
        })
    }

    /// Returns the name of the branch that the plan creates, and that branch's commit.
    pub fn new_branch(&self) -> Option<(&str, &Sha)> {
        match self.actions.first()? {
            Action::Push {
                branch,
                commit,
                onto: None,
                ..
            } => Some((branch, commit)),
            _ => None,
        }
    }

    /// Gives the branch that the plan creates a name that none of `branches` stands in the way of.
    pub fn choose_free_name(&mut self, branches: &Branches) {
        let Some((wanted, commit)) = self.new_branch() else {
            return;
        };
        let free = branches.free_name(wanted, commit);

        for action in &mut self.actions {
            if let Action::Push { branch: name, .. } | Action::OpenPullRequest { head: name, .. } =
                action
            {
                name.clone_from(&free);
            }
        }
    }

    /// Returns the plan with the message that its commit was made with, if it pushes that commit.
    pub fn with_message(mut self, made_with: Message) -> Self {
        if let Some(Action::Push { message, .. }) = self.actions.first_mut() {
            *message = made_with.text;
            self.sign_off = made_with.sign_off;
        }
        self
    }

    /// Returns true if the job has served its purpose even when the forge refuses `action`.
    pub fn can_do_without(&self, action: &Action) -> bool {
        match action {
            Action::Push { .. } | Action::OpenPullRequest { .. } | Action::StickyComment { .. } => {
                false
            }
            // Beside a commit, a comment is a courtesy. Otherwise it is the job's result.
            Action::Comment { .. } => matches!(self.actions.first(), Some(Action::Push { .. })),
            // A review's comment has the verdict and every finding.
            Action::InlineComments { .. } | Action::SetStatus { .. } => true,

            Action::AddLabels { .. }
            | Action::RequestReviews { .. }
            | Action::Reply { .. }
            | Action::React { .. }
            | Action::CloseIssue { .. }
            | Action::ReopenIssue { .. } => true,
        }
    }

    /// Masks the secrets in the finished texts. Returns the kind of one secret, if there was any.
    ///
    /// The worker's result is masked already. But rendering can put a secret together, from
    /// entities or across markup.
    pub fn mask(&mut self, scanner: &Scanner) -> Option<&'static str> {
        let mut found = None;
        for text in self.actions.iter_mut().flat_map(Action::rendered_texts) {
            if let Some(secret) = scanner.mask(text) {
                found = Some(secret);
            }
        }
        found
    }
}

/// Returns the exact text that a digest is taken of.
pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a plan has only strings and numbers")
}
