//! Makes an approved plan's writes, each exactly once.
//!
//! A write is recorded before it is made. One that has no receipt is looked for before it is repeated.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{Repo, Runner, revocation::revocation};
use crate::{
    domain::{
        ids::JobId,
        job::{Approval, Event, Job, Kind, Reason},
        plan::{Action, ApprovedPlan, Receipt},
        policy,
    },
    forge::{
        Repository, {self},
    },
};

/// GitHub ends a request after 10 seconds. Until then, a write that is not there may still appear.
pub(super) const LANDING_TIME: Duration = Duration::from_secs(11);
/// A damaged mirror can make it seem so too.
pub(super) const LEFT_THE_HISTORY: &str = "is no longer in the history of";

impl Runner {
    pub(super) async fn publish(&self, repo: &Repo, job: &Job) -> Result<Event> {
        let outcome = tokio::select! {
            biased;
            () = self.stopped() => Ok(Event::Killed),
            outcome = self.try_to_publish(repo, job) => outcome,
        };
        self.revoke(repo, job.id).await;
        outcome
    }

    /// The sweep tries again if this fails.
    pub(super) async fn revoke(&self, repo: &Repo, job: JobId) {
        if let Err(error) = repo.forge.revoke(Some(job)).await {
            tracing::warn!(job, "cannot revoke its token yet: {error}");
            self.unrevoked.lock().await.insert(job);
        }
    }

    async fn try_to_publish(&self, repo: &Repo, job: &Job) -> Result<Event> {
        let sealed = self
            .store
            .plan(
                job.progress
                    .gate
                    .plan
                    .clone()
                    .context("the job has no plan")?,
            )
            .await?;
        let Some(approved) = sealed.and_then(|sealed| ApprovedPlan::check(job, &sealed)) else {
            return Ok(Event::flag(
                Reason::Stale,
                "the stored plan is not the one that was approved",
            ));
        };
        if approved.plan().actions.is_empty() {
            return Ok(Event::Delivered);
        }
        let revisions = self.revisions_of(job, u32::MAX).await?;
        if let Some(newer) = revisions
            .iter()
            .find(|other| other.id > job.id && other.progress.gate.writes > 0)
        {
            return Ok(Event::Superseded {
                why: format!("job {} has published a newer review", newer.id),
            });
        }
        if !repo.config.tier.publishes() {
            let detail = format!(
                "{} is now at tier {}, which publishes nothing. `cordon diff` prints the change",
                job.origin.repo, repo.config.tier as u8
            );
            return Ok(Event::flag(Reason::TierLowered, detail));
        }
        let repository = repo.identify(&self.store).await?;
        if repository.identity != approved.plan().repo_identity {
            return Ok(Event::flag(
                Reason::Stale,
                format!("{} is now another repository", job.origin.repo),
            ));
        }
        let mut publisher = Publisher {
            runner: self,
            repo,
            repository,
            job,
            approved,
            receipts: Vec::new(),
        };
        publisher.recover().await?;
        if !publisher.has_posted()
            && let Some(event) = publisher.objection().await?
        {
            return Ok(event);
        }
        publisher.write_the_rest().await
    }
}

pub(super) fn head_moved(branch: &str) -> Event {
    Event::flag(
        Reason::Stale,
        format!("somebody has pushed to {branch} since. Retry the job, to start from there"),
    )
}

struct Publisher<'a> {
    runner: &'a Runner,
    repo: &'a Repo,
    repository: Repository,
    job: &'a Job,
    approved: ApprovedPlan,
    /// Of the first so many actions.
    receipts: Vec<Receipt>,
}

impl Publisher<'_> {
    /// Learns what became of earlier writes.
    async fn recover(&mut self) -> Result<()> {
        for write in self
            .runner
            .store
            .writes(self.approved.digest().clone())
            .await?
        {
            if let Some(receipt) = write.receipt {
                self.receipts.push(receipt);
                continue;
            }
            let action = self.action(write.action)?;
            let mut found = self.repo.forge.find(&self.repository, &action).await?;
            if found.is_none() && action.could_be_doubled() {
                tokio::time::sleep(LANDING_TIME).await;
                found = self.repo.forge.find(&self.repository, &action).await?;
            }
            // Somebody may have pushed on top of it since.
            if let (
                None,
                Action::Push {
                    branch,
                    commit,
                    onto: Some(_),
                    ..
                },
            ) = (&found, &action)
                && let Some(tip) = self
                    .repo
                    .mirror
                    .fetch(&self.repository.remote, branch)
                    .await?
                && self.repo.mirror.is_ancestor(commit, &tip).await?
            {
                found = Some(forge::branch::receipt(branch));
            }
            self.settle(write.action, found).await?;
        }
        Ok(())
    }

    /// Once people can read one post, the rest of the plan follows it, whatever has changed meanwhile.
    fn has_posted(&self) -> bool {
        self.approved
            .plan()
            .actions
            .iter()
            .take(self.receipts.len())
            .any(|action| !matches!(action, Action::Push { .. }))
    }

    /// The last checks, which no override lifts.
    async fn objection(&self) -> Result<Option<Event>> {
        let (job, base) = (self.job, &self.approved.plan().base);
        if self.approved.approval() == Approval::Automatic {
            let (spec, _) = self.runner.store.step(job.run().agent()).await?;
            if !policy::auto_approves(
                &self.repo.config.auto_approve,
                &job.origin,
                &spec,
                job.progress.latest_run.verdict,
            ) {
                return Ok(Some(Event::ApprovalLapsed));
            }
        }
        if let Some(cause) = self.repository.read_only {
            return Ok(Some(Event::flag(Reason::PublishRefused, cause)));
        }
        if !job.origin.kind.changes_code() {
            return Ok(revocation(self.repo, &self.repository, job).await?);
        }
        let changes = self
            .runner
            .store
            .changes_of(self.approved.digest().clone())
            .await?
            .context("the plan is gone")?;
        let alarms = self.repo.config.rules.alarms(&changes.files);
        if alarms
            .iter()
            .any(|alarm| !job.progress.gate.alarms.contains(alarm))
        {
            return Ok(Some(Event::Alarmed { alarms }));
        }
        let tip = self.repo.fetch(&self.repository, &base.branch).await?;
        match revocation(self.repo, &self.repository, job).await? {
            Some(Event::Withdrawn { why } | Event::Superseded { why })
                if !self.receipts.is_empty() =>
            {
                return Ok(Some(Event::flag(Reason::Stale, why)));
            }
            Some(event) => return Ok(Some(event)),
            None => {}
        }
        let detail = match tip {
            Some(tip)
                if job.origin.kind == Kind::Revise
                    && self.receipts.is_empty()
                    && tip != base.commit =>
            {
                return Ok(Some(head_moved(&base.branch)));
            }
            Some(tip) if self.repo.mirror.is_ancestor(&base.commit, &tip).await? => {
                return Ok(None);
            }
            Some(_) => format!("{:.10} {LEFT_THE_HISTORY} {}", base.commit, base.branch),
            None => format!("the branch {} is gone", base.branch),
        };
        let next = if self.receipts.is_empty() {
            "Retry the job, to start from today's code"
        } else {
            "Discard the job"
        };
        Ok(Some(Event::flag(
            Reason::Stale,
            format!("{detail}. {next}"),
        )))
    }

    async fn write_the_rest(&mut self) -> Result<Event> {
        let (layout, digest) = (&self.runner.layout, self.approved.digest().clone());
        let (objects, _directory) = self.runner.objects(self.repo, Some(&digest))?;
        // A backup knows nothing of the writes that were made after it.
        let is_restored = std::fs::read_to_string(layout.restored())
            .is_ok_and(|last| last.parse().is_ok_and(|last: JobId| self.job.id <= last));
        let rest = self
            .approved
            .plan()
            .actions
            .get(self.receipts.len()..)
            .unwrap_or_default();
        if !rest.is_empty() {
            self.repo
                .forge
                .authorize(
                    &mut self.repository,
                    self.job.id,
                    rest,
                    self.job.origin.pull.is_some(),
                )
                .await?;
        }
        for index in self.receipts.len()..self.approved.plan().actions.len() {
            if self.runner.is_stopped() {
                return Ok(Event::Killed);
            }
            let action = self.action(index)?;
            self.runner
                .store
                .begin_write(self.job.id, digest.clone(), index)
                .await?;
            if is_restored
                && let Some(receipt) = self.repo.forge.find(&self.repository, &action).await?
            {
                self.settle(index, Some(receipt)).await?;
                continue;
            }
            match self
                .repo
                .forge
                .apply(&self.repository, &action, &objects)
                .await
            {
                Ok(receipt) => self.settle(index, Some(receipt)).await?,
                Err(forge::Error::Refused(words)) => {
                    // It may be refused because it is there already.
                    let found = match action {
                        _ if action.can_be_forgone() => {
                            let what = match action {
                                Action::AddLabels { .. } => "not all labels",
                                Action::RequestReviews { .. } => "no reviewers",
                                _ => "no inline comments",
                            };
                            Some(Receipt {
                                forgone: true,
                                ..Receipt::of(format!("{what}: {words}"))
                            })
                        }
                        Action::Comment { .. }
                        | Action::StickyComment { .. }
                        | Action::SetStatus { .. } => None,
                        _ => self.repo.forge.find(&self.repository, &action).await?,
                    };
                    let refused = found.is_none();
                    self.settle(index, found).await?;
                    if let (
                        true,
                        Action::Push {
                            branch,
                            onto: onto @ Some(_),
                            ..
                        },
                    ) = (refused, &action)
                        && self.repository.remote.tip(branch).await? != *onto
                    {
                        return Ok(head_moved(branch));
                    }
                    if refused {
                        return Ok(Event::flag(Reason::PublishRefused, words));
                    }
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Event::Published)
    }

    async fn settle(&mut self, index: usize, receipt: Option<Receipt>) -> Result<()> {
        self.runner
            .store
            .settle_write(
                self.job.id,
                self.approved.digest().clone(),
                index,
                receipt.clone(),
            )
            .await?;
        self.receipts.extend(receipt);
        Ok(())
    }

    /// The action, with its slots filled.
    fn action(&self, index: usize) -> Result<Action> {
        let action = self
            .approved
            .plan()
            .actions
            .get(index)
            .context("a write is not in its plan")?
            .clone();
        let pull_request = self
            .receipts
            .iter()
            .find_map(|receipt| receipt.pull_request);
        Ok(action.filled(
            pull_request,
            self.job.progress.gate.override_reason.as_deref(),
        ))
    }
}
