//! Makes the writes of a plan, each exactly once.
//!
//! A write is recorded before it is made. A write that has no receipt is looked for on the forge
//! before it is repeated.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::{
    domain::{
        ids::JobId,
        job::{Event, Reason},
        plan::{Action, ApprovedPlan, Receipt},
        review::Verdict,
    },
    forge::{self, Repository},
    git::PrivateGitDir,
    runner::{
        pipeline::{
            context::RunContext,
            stage_error::{StageError, StageResult},
        },
        shared::{drift::Drift, plan_files, withdrawal::head_moved},
    },
};

/// How long a write that is not on the forge may still appear. GitHub ends a request after 10 s.
pub const LANDING_TIME: Duration = Duration::from_secs(11);

/// An approved plan, and how many of its writes have been made.
pub struct Publisher<'a> {
    run: &'a RunContext<'a>,
    pub repository: Repository,
    pub approved: ApprovedPlan,
    /// The receipts of the first so many actions.
    receipts: Vec<Receipt>,
}

impl<'a> Publisher<'a> {
    /// Finds out what became of the writes that earlier tries began.
    pub async fn resume(
        run: &'a RunContext<'a>,
        repository: Repository,
        approved: ApprovedPlan,
    ) -> Result<Self> {
        let writes = run.shared.store.writes(approved.digest().clone()).await?;
        let mut publisher = Self {
            run,
            repository,
            approved,
            receipts: Vec::new(),
        };

        for write in writes {
            match write.receipt {
                Some(receipt) => publisher.receipts.push(receipt),
                None => {
                    let found = publisher.find_lost_write(write.action).await?;
                    publisher.settle(write.action, found).await?;
                }
            }
        }
        Ok(publisher)
    }

    /// Returns true if the forge has any write of the plan.
    pub fn has_written(&self) -> bool {
        !self.receipts.is_empty()
    }

    /// Returns true if the forge has a write that people are told of. A push is not such a write.
    pub fn has_posted(&self) -> bool {
        let mut made = self.actions().iter().take(self.receipts.len());
        made.any(|action| !matches!(action, Action::Push { .. }))
    }

    /// Makes every write that has no receipt yet, in the plan's order.
    pub async fn write_the_rest(&mut self) -> StageResult<()> {
        let RunContext {
            shared, repo, job, ..
        } = self.run;
        let digest = self.approved.digest().clone();
        let objects = plan_files::open_objects(shared, repo, Some(&digest))?;
        let is_restored = self.is_from_a_backup().await;

        let first = self.receipts.len();
        let rest = self
            .approved
            .plan()
            .actions
            .get(first..)
            .unwrap_or_default();
        if !rest.is_empty() {
            let on_a_pull = job.origin.pull.is_some();
            repo.forge
                .authorize(&mut self.repository, job.id, rest, on_a_pull)
                .await?;
        }

        for index in first..self.actions().len() {
            if shared.stop.is_set() {
                return Err(StageError::ends(Event::Killed));
            }
            let action = self.action(index)?;
            shared
                .store
                .begin_write(job.id, digest.clone(), index)
                .await?;

            // A backup knows nothing of the writes that were made after it.
            if is_restored && let Some(receipt) = self.find(&action).await? {
                self.settle(index, Some(receipt)).await?;
            } else {
                self.write(index, &action, &objects.git).await?;
            }
        }
        Ok(())
    }

    async fn write(
        &mut self,
        index: usize,
        action: &Action,
        objects: &PrivateGitDir,
    ) -> StageResult<()> {
        let refusal = match self
            .run
            .repo
            .forge
            .apply(&self.repository, action, objects)
            .await
        {
            Ok(receipt) => return Ok(self.settle(index, Some(receipt)).await?),
            Err(forge::Error::Refused(words)) => words,
            Err(error) => return Err(error.into()),
        };

        let receipt = self.receipt_despite_refusal(action, &refusal).await?;
        let can_go_on = receipt.is_some();
        self.settle(index, receipt).await?;
        if can_go_on {
            return Ok(());
        }

        if let Action::Push {
            branch,
            onto: Some(parent),
            ..
        } = action
            && self.repository.remote.tip(branch).await?.as_ref() != Some(parent)
        {
            return Err(StageError::ends(head_moved(branch)));
        }

        let detail = match self.advice_on(action).await {
            Some(advice) => format!("{}. {advice}", refusal.trim_end_matches('.')),
            None => refusal,
        };
        Err(StageError::needs_attention(Reason::PublishRefused, detail))
    }

    /// Returns what has changed in the repository that could have caused the refusal of `action`.
    ///
    /// The refusal is reported even if the forge does not answer these questions.
    async fn advice_on(&self, action: &Action) -> Option<String> {
        let RunContext {
            shared, repo, job, ..
        } = self.run;
        if !matches!(action, Action::Push { onto: None, .. }) {
            return None;
        }

        let branches = self.repository.remote.branches().await.ok()?;
        let drift = Drift::of(shared, repo, &self.repository, job, &branches).await;
        drift.ok()?.advice(job, self.approved.plan(), &branches)
    }

    /// Returns a receipt if the forge has the refused write already, or the plan can do without it.
    async fn receipt_despite_refusal(
        &self,
        action: &Action,
        refusal: &str,
    ) -> Result<Option<Receipt>> {
        if action.may_be_refused_as_a_repeat()
            && let Some(receipt) = self.find(action).await?
        {
            return Ok(Some(receipt));
        }

        let goes_on = self.approved.plan().can_do_without(action)
            && !self.would_leave_a_false_pass(action).await?;
        Ok(goes_on.then(|| Receipt::forgone(&action.noun(), refusal)))
    }

    /// Returns true if `action` fails a commit that an earlier review has marked as passing.
    ///
    /// Without that write, the green status would stand, and could let the commit be merged.
    async fn would_leave_a_false_pass(&self, action: &Action) -> Result<bool> {
        let Action::SetStatus {
            commit,
            passing: false,
            ..
        } = action
        else {
            return Ok(false);
        };

        let store = &self.run.shared.store;
        let reviews = store
            .reviews_of_the_same_pull(&self.run.job, u32::MAX)
            .await?;
        Ok(reviews.iter().map(|job| &job.progress).any(|review| {
            let has_passed = review.latest_run.verdict == Some(Verdict::Pass);
            review.base.commit == *commit && has_passed && review.gate.writes > 0
        }))
    }

    /// Looks for a write whose reply never came.
    async fn find_lost_write(&self, index: usize) -> Result<Option<Receipt>> {
        let action = self.action(index)?;
        let mut found = self.find(&action).await?;
        if found.is_none() && action.could_be_doubled() {
            tokio::time::sleep(LANDING_TIME).await;
            found = self.find(&action).await?;
        }

        // Somebody may have pushed on top of our commit since.
        let mirror = &self.run.repo.mirror;
        if found.is_none()
            && let Action::Push {
                branch,
                commit,
                onto: Some(_),
                ..
            } = &action
            && let Some(tip) = mirror.fetch(&self.repository.remote, branch).await?
            && mirror.is_ancestor(commit, &tip).await?
        {
            found = Some(forge::branch::receipt(branch));
        }
        Ok(found)
    }

    async fn find(&self, action: &Action) -> forge::Result<Option<Receipt>> {
        self.run.repo.forge.find(&self.repository, action).await
    }

    /// Records what became of a write. No receipt means that the forge does not have the write.
    async fn settle(&mut self, index: usize, receipt: Option<Receipt>) -> Result<()> {
        let store = &self.run.shared.store;
        let digest = self.approved.digest().clone();
        store
            .settle_write(self.run.job.id, digest, index, receipt.clone())
            .await?;

        self.receipts.extend(receipt);
        Ok(())
    }

    async fn is_from_a_backup(&self) -> bool {
        let noted = tokio::fs::read_to_string(self.run.shared.layout.restored()).await;
        let last_restored = noted.ok().and_then(|text| text.parse::<JobId>().ok());
        last_restored.is_some_and(|last| self.run.job.id <= last)
    }

    fn actions(&self) -> &[Action] {
        &self.approved.plan().actions
    }

    /// Returns an action with its slots filled in: the pull request's number, and an override.
    fn action(&self, index: usize) -> Result<Action> {
        let action = self
            .actions()
            .get(index)
            .context("a write is not in its plan")?;
        let pull_request = self
            .receipts
            .iter()
            .find_map(|receipt| receipt.pull_request);
        let override_reason = self.run.job.progress.gate.override_reason.as_deref();
        Ok(action.clone().filled(pull_request, override_reason))
    }
}
