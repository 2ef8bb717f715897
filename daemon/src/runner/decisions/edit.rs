//! Makes a new plan with other text, or with other findings. No file changes.

use std::fs;

use anyhow::Context;

use super::{
    common::Decisions,
    current_plan::{CurrentPlan, not_made},
    error::{DecisionError, Result},
    input::check_has_no_secret,
};
use crate::{
    domain::{
        ids::{Digest, JobId},
        job::{Edited, Event, Job, Kind, Reason, transition::Refusal},
        plan::{Changes, Plan, SealedPlan, edit::Edit, proposal::Analysis},
        text::untrusted::Untrusted,
    },
    runner::shared::{
        plan_files,
        review_plan::{ReviewToPost, writes_of},
    },
    state::layout::PATCH_FILE,
    store::Actor,
};

impl Decisions {
    /// Changes the text or the findings of the plan that has the digest `plan`.
    ///
    /// Without a digest, it changes the job's current plan.
    pub async fn edit(&self, actor: Actor, id: JobId, plan: &str, edit: Edit) -> Result<Job> {
        let edit = edit.cleaned().map_err(DecisionError::Invalid)?;
        for text in edit.texts() {
            check_has_no_secret(&self.shared.config.scanner(), Some(text))?;
        }

        let store = &self.shared.store;
        let job = store.job(id).await?;
        let Some(from) = job.progress.gate.plan.clone() else {
            return Err(self.refused(id, "edit", Refusal::NoPlan).await);
        };
        if !plan.is_empty() && self.digest_named(id, plan, "edit").await? != from {
            return Err(self.refused(id, "edit", Refusal::OtherPlan).await);
        }
        check_fits(&job, &edit)?;
        let old = store.open_plan(from.clone()).await?;
        let old = old.context("the plan is gone").map_err(not_made)?;
        edit.check_replies(&old).map_err(DecisionError::Invalid)?;

        let mut edited = Edited {
            what: edit.describe(),
            ..Edited::default()
        };
        let mut new_changes = None;
        let new = match job.origin.kind {
            Kind::Revise if old.only_answers() => {
                let head = old.base.commit.clone();
                let plan = self.seal_report(&from, edit.apply(old, &head, &head)).await;
                plan.map_err(not_made)?
            }
            Kind::Fix | Kind::Revise => {
                let current = self.current_plan(job, from.clone(), "edit").await?;
                self.edited_change(&current, &edit)
                    .await
                    .map_err(not_made)?
            }
            Kind::Investigate => {
                edited.summary = edit.body.map(Into::into);
                let analysis = edited.summary.clone().unwrap_or_default();
                let plan = self.edited_analysis(&job, &from, &analysis).await;
                plan.map_err(not_made)?
            }
            Kind::Review => {
                let (plan, changes) = self.edited_review(&job, &from, &edit).await?;
                edited.summary = edit.body.map(Into::into);
                edited.verdict = changes.review.as_ref().map(|review| review.verdict);
                new_changes = Some(changes);
                plan
            }
        };

        let event = Event::Edited {
            from: from.clone(),
            plan: new.digest.clone(),
            edited,
        };
        let stored = match new_changes {
            Some(changes) => store.add_plan(actor, id, new, changes, event).await,
            None => store.replace_plan(actor, id, from, new, event).await,
        };
        self.conclude(id, "edit", stored).await
    }

    async fn edited_analysis(
        &self,
        job: &Job,
        from: &Digest,
        analysis: &Untrusted,
    ) -> anyhow::Result<SealedPlan> {
        let number = job.origin.number().context("the job has no issue")?;
        let analysis = Analysis::Reworded(analysis);
        let installation = &self.shared.store.installation;
        let plan = Plan::for_investigation(job, number, analysis, has_mutated(job), installation);
        self.seal_report(from, plan).await
    }

    async fn edited_review(
        &self,
        job: &Job,
        from: &Digest,
        edit: &Edit,
    ) -> Result<(SealedPlan, Changes)> {
        let shared = &self.shared;
        let repo = shared.config.repo(&job.origin.repo);
        let repo = repo.context("its repository has left the config");
        let repo = repo.map_err(not_made)?;

        let mut changes = shared
            .store
            .changes_of(from.clone())
            .await?
            .unwrap_or_default();
        let review = changes.review.take().context("the plan has no review");
        let review = edit.apply_to_review(review.map_err(not_made)?);
        let review = review.map_err(DecisionError::Invalid)?;

        let summary = edit.body.clone().map(Into::into);
        let summary = summary.or(job.progress.latest_run.summary.clone());
        let to_post = ReviewToPost {
            review: &review,
            summary: &summary.unwrap_or_default(),
            mutated: has_mutated(job),
            files: &changes.files,
        };

        // A review that is only for the operator stays so.
        let old = shared.store.open_plan(from.clone()).await?;
        let mut actions = Vec::new();
        if old.is_some_and(|old| !old.actions.is_empty()) {
            actions = writes_of(shared, &repo, job, to_post).await?;
        }

        let plan = Plan::for_review(job, &review, actions);
        let plan = self.seal_report(from, plan).await.map_err(not_made)?;
        changes.review = Some(review);
        Ok((plan, changes))
    }

    /// Seals a plan that has no commit. It shares its patch with the plan that it is made `from`.
    async fn seal_report(&self, from: &Digest, mut plan: Plan) -> anyhow::Result<SealedPlan> {
        let shared = &self.shared;
        plan.mask(&shared.config.scanner());

        let directory = tempfile::tempdir_in(shared.layout.publishing())?;
        let draft = directory.path().join("plan");
        fs::create_dir(&draft)?;
        fs::hard_link(
            shared.layout.plan(from).join(PATCH_FILE),
            draft.join(PATCH_FILE),
        )?;
        plan_files::seal(shared, draft, plan).await
    }

    /// Commits the same tree with the edited message, and stores the files of the edited plan.
    async fn edited_change(
        &self,
        current: &CurrentPlan,
        edit: &Edit,
    ) -> anyhow::Result<SealedPlan> {
        let shared = &self.shared;
        let CurrentPlan { job, repo, .. } = current;
        let objects = current.objects(shared, &job.progress.base.branch).await?;
        let git = &objects.git;

        let old_message = &current.texts.message;
        let message = current.message(edit.commit_message.as_ref().unwrap_or(old_message));
        let tree = git.tree_of(&current.commit).await?;
        let commit = plan_files::make_commit(shared, repo, job, git, &tree, &message.text).await?;

        let plan = edit.apply(current.plan.clone(), &current.commit, &commit);
        plan_files::seal_like(
            shared,
            &objects,
            &current.digest,
            plan.with_message(message),
        )
        .await
    }
}

/// Returns an error if the edit names something that this kind of plan does not have.
fn check_fits(job: &Job, edit: &Edit) -> Result<()> {
    let kind = job.origin.kind;
    let is_posted = job.origin.is_on_a_forge();
    let has_a_commit = kind.changes_code() && !job.progress.gate.only_answers;
    let (lacks, instead) = if edit.describe().is_empty() {
        ("would stay as it is", "Say what to change.")
    } else if edit.changes_findings() && kind != Kind::Review {
        (
            "is not a review",
            "Only a review's findings can be changed.",
        )
    } else if edit.commit_message.is_some() && !has_a_commit {
        ("has no commit", "Edit its text, with --body.")
    } else if (edit.title.is_some() || edit.body.is_some()) && kind.changes_code() && !is_posted {
        ("opens no pull request", "Edit its commit message alone.")
    } else if edit.title.is_some() && kind != Kind::Fix {
        ("opens no pull request", "Edit its text, with --body.")
    } else {
        return Ok(());
    };
    let message = format!("job {} {lacks}\n{instead}", job.id);
    Err(DecisionError::Invalid(message))
}

fn has_mutated(job: &Job) -> bool {
    let mut alarms = job.progress.gate.alarms.iter();
    alarms.any(|alarm| alarm.reason == Reason::MutationViolation)
}
