//! A review: first that nothing was changed, and then the verdict.

use std::collections::HashSet;

use anyhow::{Context, Result};

use crate::{
    domain::{
        ids::Digest,
        job::{Job, Kind, State},
        plan::{Action, Changes, Plan, inspection::Alarm, worker_result::WorkerResult},
        policy,
        review::{Review, mutation::Mutations, report::Report},
    },
    git::Binary,
    harness,
    os::files::blocking,
    runner::{Repo, Runner, stage::Stage},
    state::layout::PATCH_FILE,
};

/// How far back inline comments are remembered.
const EARLIER_REVISIONS: u32 = 200;

impl Runner {
    pub(super) async fn inspect_review(
        &self,
        repo: &Repo,
        job: &Job,
        claim: WorkerResult,
        violation: Option<Alarm>,
    ) -> Result<Stage> {
        // The diff and the code come from the commits, which the worker could not touch.
        let (scratch, head) = (
            self.layout.agent_dirs(job.run()).checkout().scratch,
            &job.progress.base.commit,
        );
        let merge_base = job
            .progress
            .latest_run
            .merge_base
            .clone()
            .context("the run has no merge base")?;
        let draft = self.draft(job)?;
        let files = scratch
            .diff(&merge_base, head, &draft.join(PATCH_FILE), Binary::Named)
            .await?;
        let mut review = Review::new(
            claim.verdict.context("the result has no verdict")?,
            claim.findings,
            merge_base,
        );
        scratch
            .place(&mut review.findings, head, &files, &draft.join(PATCH_FILE))
            .await?;

        let (summary, installation) = (&claim.summary, &self.store.installation);
        let report = Report {
            job,
            review: &review,
            summary,
            mutated: violation.is_some(),
            binary_files: files.iter().filter(|file| file.is_unreadable()).count(),
            installation,
        };
        let (spec, _) = self.store.step(job.run().agent()).await?;
        let actions = match job.origin.number().filter(|_| repo.publishes(&spec)) {
            Some(number) => report.actions(
                number,
                repo.config.workflow.review.comment,
                &self.posted_inline(job).await?,
            ),
            None => Vec::new(),
        };

        let automatic = policy::auto_approves(
            &repo.config.auto_approve,
            &job.origin,
            &spec,
            Some(review.verdict),
        );
        // A status belongs to a commit, so one pull request's verdict replaces another's.
        let twin = self.store.other_review_of_commit(job).await?;
        let mut remarks = Vec::from_iter(
            twin.map(|number| format!("#{number} has the same commit, and so shares its status.")),
        );
        remarks.extend(self.remarks(job));
        let mut plan = Plan::for_review(job, &review, actions);
        let route = self.route_of_reading(
            &mut plan,
            claim.secret,
            violation,
            automatic && twin.is_none(),
        );
        self.propose(
            job,
            draft,
            plan,
            Changes {
                files,
                remarks,
                review: Some(review),
                ..Changes::default()
            },
            claim.summary,
            route,
        )
        .await
    }

    /// Stores what was changed, and returns a sentence about it.
    pub(in crate::runner) async fn check_mutations(&self, job: &Job) -> Result<Option<String>> {
        let (directory, expected) = (
            self.layout.agent_dirs(job.run()).control(),
            job.progress.latest_run.controls.clone(),
        );
        let controls =
            blocking(move || harness::changed_control_files(&directory, &expected)).await?;
        let tracked = self
            .layout
            .agent_dirs(job.run())
            .checkout()
            .mutations()
            .await?;
        let mutations = Mutations {
            count: controls.len() + tracked.count,
            files: [controls, tracked.files].concat(),
            diff: tracked.diff,
        };
        let sentence = mutations.sentence(if job.origin.kind == Kind::Review {
            "the reviewer"
        } else {
            "the worker"
        });
        if sentence.is_some() {
            self.store.note_mutations(job.run(), mutations).await?;
        }
        Ok(sentence)
    }

    /// The findings that earlier revisions have put inline, or are about to.
    async fn posted_inline(&self, job: &Job) -> Result<HashSet<Digest>> {
        let mut keys = HashSet::new();
        for earlier in self.revisions_of(job, EARLIER_REVISIONS).await? {
            let publishing = earlier.progress.state == State::Publishing;
            let Some(digest) = earlier
                .progress
                .gate
                .plan
                .filter(|_| publishing || earlier.progress.gate.writes > 0)
            else {
                continue;
            };
            let writes = self.store.writes(digest.clone()).await?;
            let plan = self.store.open_plan(digest).await?;
            for (index, action) in plan.into_iter().flat_map(|plan| plan.actions).enumerate() {
                let receipt = writes
                    .iter()
                    .find(|write| write.action == index)
                    .and_then(|write| write.receipt.as_ref());
                if let (Action::InlineComments { comments, .. }, true) = (
                    action,
                    receipt.map_or(publishing, |receipt| !receipt.forgone),
                ) {
                    keys.extend(comments.into_iter().map(|comment| comment.key));
                }
            }
        }
        Ok(keys)
    }
}
