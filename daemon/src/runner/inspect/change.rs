//! Makes a commit of what a worker changed, and inspects it.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::{
    domain::{
        ids::Sha,
        job::{Event, Job, Reason},
        plan::{ChangedFile, Changes, Plan, inspection::Alarm},
    },
    git::{Binary, Capture, CaptureError, GitError, PrivateGitDir, commit_text},
    runner::{Repo, Runner},
    state::layout::{PATCH_FILE, SINCE_FILE},
};

pub struct Change {
    pub commit: Sha,
    /// Has the commit's objects and its patch.
    pub draft: PathBuf,
    pub changes: Changes,
    pub alarms: Vec<Alarm>,
}

impl Runner {
    /// The inner error says how the change is too large.
    pub(super) async fn read_change(
        &self,
        repo: &Repo,
        job: &Job,
        (tree, mut remarks): (Sha, Vec<String>),
        message: &str,
    ) -> Result<Result<Change, String>> {
        let (scratch, parent, scanner) = (
            self.layout.agent_dirs(job.run()).checkout().scratch,
            &job.progress.base.commit,
            self.scanner(),
        );
        let commit = self.commit(repo, job, &scratch, &tree, message).await?;
        let draft = self.draft(job)?;
        let patch = draft.join(PATCH_FILE);
        let mut files = match tokio::try_join!(
            scratch.diff(parent, &commit, &patch, Binary::Whole),
            scratch.save(parent, &commit, &draft)
        ) {
            Err(error @ GitError::TooMuchOutput(_)) => return Ok(Err(error.to_string())),
            other => other?.0,
        };
        let (mut secrets, mut links) = tokio::try_join!(
            scratch.new_secrets((parent, &commit), &files, &patch, scanner.clone()),
            scratch.new_escapes(parent, &commit, &files)
        )?;
        let mut since = self
            .since_the_last_attempt(job, &scratch, &commit, draft.join(SINCE_FILE))
            .await?;

        // These go into the database and the audit log, for good.
        let paths = files
            .iter_mut()
            .chain(since.iter_mut().flatten())
            .map(|file| &mut file.path);
        paths
            .chain(&mut secrets)
            .chain(&mut links)
            .chain(&mut remarks)
            .for_each(|text| _ = scanner.mask(text));
        remarks.extend(self.remarks(job));
        let adds_a_secret = !secrets.is_empty();
        let found = [
            Alarm::at(Reason::SecretFound, "it adds a secret", secrets),
            Alarm::at(Reason::UnsafeLink, "links lead out of the tree", links),
        ];
        let alarms: Vec<_> = found
            .into_iter()
            .flatten()
            .chain(repo.config.rules.alarms(&files))
            .collect();
        let changes = Changes {
            files,
            remarks,
            adds_a_secret,
            since,
            clean: Some(alarms.is_empty()),
            review: None,
        };
        Ok(Ok(Change {
            commit,
            draft,
            changes,
            alarms,
        }))
    }

    /// The commit has the run's time, so that making it again gives the same plan.
    pub(in crate::runner) async fn commit(
        &self,
        repo: &Repo,
        job: &Job,
        scratch: &PrivateGitDir,
        tree: &Sha,
        message: &str,
    ) -> Result<Sha> {
        let started = self
            .store
            .step(job.run().agent())
            .await?
            .1
            .context("the step never started")?;
        let commits = &repo.config.commits;
        let text = commit_text(
            (tree, &job.progress.base.commit),
            [&commits.author, &commits.committer],
            started,
            message,
        );
        Ok(scratch
            .commit(&text, commits.signature(&text).await?.as_deref())
            .await?)
    }

    async fn since_the_last_attempt(
        &self,
        job: &Job,
        scratch: &PrivateGitDir,
        commit: &Sha,
        file: PathBuf,
    ) -> Result<Option<Vec<ChangedFile>>> {
        let Some(plan) = &job.progress.next_run.work else {
            return Ok(None);
        };
        let (base, earlier) = self.commit_of(plan).await?;
        if base != job.progress.base.commit || !self.layout.plan(plan).exists() {
            return Ok(None);
        }
        scratch.borrow(&self.layout.plan(plan))?;
        Ok(scratch
            .diff(&earlier, commit, &file, Binary::Named)
            .await
            .ok())
    }

    /// Stores the changes of a run that earned no plan, for a retry to go on from. The run's end stands whatever happens here.
    pub(in crate::runner) async fn keep_work(&self, repo: &Repo, job: &Job) {
        let keep = async {
            let workspace = self.layout.agent_dirs(job.run()).checkout();
            let (tree, remarks) = match workspace
                .capture(
                    &job.progress.base.commit,
                    job.progress.next_run.starts_from.is_some(),
                )
                .await
            {
                Ok(Capture {
                    tree: Some(tree),
                    remarks,
                }) => (tree, remarks),
                Ok(_) | Err(CaptureError::TooLarge(_) | CaptureError::Unstorable(_)) => {
                    return Ok(());
                }
                Err(error) => return Err(error.into()),
            };
            let Ok(Change {
                commit,
                draft,
                changes,
                alarms,
            }) = self
                .read_change(repo, job, (tree, remarks), "Unfinished work")
                .await?
            else {
                return Ok(());
            };
            let plan = self
                .keep_plan(draft, Plan::for_the_operator(job, commit))
                .await?;
            let event = Event::WorkKept {
                plan: plan.digest.clone(),
                clean: alarms.is_empty(),
            };
            self.store.add_plan(job.id, plan, changes, event).await?;
            anyhow::Ok(())
        };
        if let Err(error) = keep.await {
            tracing::warn!(job = job.id, "cannot keep the run's changes: {error:#}");
        }
    }
}
