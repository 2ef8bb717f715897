//! Opens an operator's shell on a job's changes, and can make a plan of what it leaves.

use std::fs;

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use super::{
    amend::paths_between,
    common::Decisions,
    current_plan::{CurrentPlan, not_made},
    error::{DecisionError, Result},
    input::{MAX_TEXT, check_has_no_secret, check_length},
};
use crate::{
    domain::{
        ids::{JobId, Sha},
        job::{Job, State, gate::Decision},
        plan::amendment::{Amended, MAX_PATCH},
    },
    git::{Binary, PrivateGitDir},
    runner::{
        pipeline::{Operator, ShellEnd, ShellOf, clear_shell, run_shell},
        shared::disk,
    },
    store::{Actor, AuditEvent},
};

/// What an operator asks for with `cordon shell`.
pub struct ShellRequest {
    pub job: JobId,
    /// The program and its arguments. If it is empty, the image's shell is run.
    pub command: Vec<String>,
    /// Make a new plan of what the operator changes.
    pub amends: bool,
}

/// What came of a shell.
pub struct ShellOutcome {
    pub status: i32,
    /// The job with its new plan, if the operator amended it.
    pub amended: Option<Job>,
    /// Why the operator's changes did not become a plan.
    pub not_amended: Option<String>,
    /// Those changes, unless the job's plan already has them for good.
    pub patch: Vec<u8>,
}

impl Decisions {
    /// Runs a shell to its end. It also ends if its output is no longer taken, and at `stop-all`.
    ///
    /// Do not cancel this: it must remove the sandbox that it has made.
    pub async fn shell(
        &self,
        actor: Actor,
        request: ShellRequest,
        operator: Operator,
    ) -> Result<ShellOutcome> {
        let shared = &self.shared;
        let shell = self.shell_of(&request).await?;
        let mut to_amend = None;
        if request.amends {
            let change = self.change_to(Decision::Amend, "amend", request.job, None);
            to_amend = Some(change.await?);
        }

        let registration = shared.shells.open(shell.job.run()).await;
        let registration = registration.map_err(DecisionError::NotNow)?;
        let opened = AuditEvent::ShellOpened {
            command: request.command.clone(),
            amends: request.amends,
        };
        shared
            .store
            .audit(actor.clone(), Some(request.job), opened)
            .await?;

        let repo = shell.repo.clone();
        let job = shell.job.clone();
        let outcome = match self.run_until_unwanted(shell, operator).await {
            Ok(end) => Ok(self.conclude_shell(actor, &request, to_amend, end).await),
            Err(cause) => Err(DecisionError::NotNow(format!(
                "the shell has ended: {cause}"
            ))),
        };

        if let Err(error) = clear_shell(shared, repo, job).await {
            tracing::warn!("cannot remove a shell yet: {error:#}");
        }
        drop(registration);
        shared.wake_sweeper.notify_one();
        outcome
    }

    /// Returns what the shell is opened on, or the reason that none can be opened now.
    async fn shell_of(&self, request: &ShellRequest) -> Result<ShellOf> {
        let shared = &self.shared;
        let command = request.command.join(" ");
        check_length("command", &command, MAX_TEXT)?;
        check_has_no_secret(&shared.config.scanner(), Some(&command))?;

        let id = request.job;
        let mut job = shared.store.job(id).await?;
        let repo = shared.config.repo(&job.origin.repo);
        let refuse = |why: String| Err(DecisionError::NotNow(why));
        let Some(repo) = repo else {
            return refuse(format!(
                "{} has left the config\nPut it back first.",
                job.origin.repo
            ));
        };

        let progress = &job.progress;
        if shared.stop.is_set() {
            return refuse(
                "nothing runs after `cordon stop-all`\nLift that with `cordon resume`.".into(),
            );
        }
        if repo.config.is_unconfined() {
            return refuse(format!(
                "a shell on the host would have all the rights of the daemon\nGive {} a sandbox, or \
                 apply `cordon diff {id}` to a checkout of your own.",
                job.origin.repo
            ));
        }
        if progress.run == 0 || progress.state == State::Queued || progress.state.is_in_a_run() {
            return refuse(format!(
                "job {id} is {}\n`cordon wait {id}` waits for it.",
                progress.state
            ));
        }
        if progress.run <= progress.counts.expired_runs {
            return refuse(format!("`retention` has cleared the changes of job {id}"));
        }
        if let Some(why) = disk::too_full_to_start(shared) {
            return refuse(why);
        }

        let changes = progress
            .plan_or_work()
            .filter(|_| job.origin.kind.changes_code());
        let changes = changes.cloned();
        let mut has_a_secret = false;
        if let Some(digest) = &changes {
            let plan = shared.store.open_plan(digest.clone()).await?;
            job.progress.base = plan.context("the plan is gone").map_err(not_made)?.base;
            let inspected = shared.store.changes_of(digest.clone()).await?;
            has_a_secret = inspected.is_some_and(|changes| changes.adds_a_secret);
        }

        Ok(ShellOf {
            repo,
            job,
            changes,
            has_a_secret,
            command: request.command.clone(),
            captures: request.amends,
        })
    }

    async fn run_until_unwanted(
        &self,
        shell: ShellOf,
        operator: Operator,
    ) -> std::result::Result<ShellEnd, String> {
        let cancel = CancellationToken::new();
        let output = operator.output.clone();
        let cancelling = async {
            tokio::select! {
                () = output.closed() => {}
                () = self.shared.stop.stopped() => {}
            }
            cancel.cancel();
            std::future::pending().await
        };

        let ended = tokio::select! {
            ended = run_shell(&self.shared, shell, operator, &cancel) => ended,
            never = cancelling => never,
        };
        if self.shared.stop.is_set() {
            return Err("`cordon stop-all` was run".into());
        }
        // An operator who has gone has not asked for a new plan.
        if output.is_closed() {
            return Err("its client has gone".into());
        }
        ended.map_err(|mut cause| {
            self.shared.config.scanner().mask(&mut cause);
            cause
        })
    }

    async fn conclude_shell(
        &self,
        actor: Actor,
        request: &ShellRequest,
        to_amend: Option<CurrentPlan>,
        end: ShellEnd,
    ) -> ShellOutcome {
        let mut outcome = ShellOutcome {
            status: end.status,
            amended: None,
            not_amended: None,
            patch: Vec::new(),
        };
        let (Some(current), Some((tree, git))) = (to_amend, end.captured) else {
            return outcome;
        };

        let commit = current.commit.clone();
        outcome.not_amended = end
            .too_large
            .map(|why| format!("{why}\nEvery new file is left out."));
        if git
            .tree_of(&commit)
            .await
            .is_ok_and(|before| before == tree)
        {
            return outcome;
        }

        // An interactive shell exits with the status of whatever it ran last, which says nothing.
        if end.status != 0 && !request.command.is_empty() {
            outcome
                .not_amended
                .get_or_insert("the command failed".into());
        }
        if outcome.not_amended.is_none() {
            match self.amend_with(actor, current, &tree, &git).await {
                Ok(job) => outcome.amended = Some(job),
                Err(error) => outcome.not_amended = Some(error.to_string()),
            }
        }

        // If the checks of a new plan are stopped, the old plan stands.
        let amended = outcome.amended.as_ref();
        if amended.is_none_or(|job| job.progress.gate.recheck.is_some()) {
            let patch = patch_between(&git, &commit, &tree).await;
            outcome.patch = patch.unwrap_or_default();
        }
        outcome
    }

    async fn amend_with(
        &self,
        actor: Actor,
        current: CurrentPlan,
        tree: &Sha,
        git: &PrivateGitDir,
    ) -> Result<Job> {
        // The job may have been approved or changed while the shell was open.
        let digest = Some(current.digest.as_str());
        let current = self
            .change_to(Decision::Amend, "amend", current.job.id, digest)
            .await?;
        let objects = self.objects_of(&current).await?;
        objects.git.borrow(&git.directory).map_err(not_made)?;

        let amended = Amended {
            patched: paths_between(git, &current.commit, tree).await?,
            ..Amended::default()
        };
        self.store_amended(actor, current, &objects, tree, &amended)
            .await
    }
}

/// Returns the patch, unless it is too large for `cordon amend`.
async fn patch_between(git: &PrivateGitDir, commit: &Sha, tree: &Sha) -> Option<Vec<u8>> {
    let file = git.directory.join("amendment.patch");
    git.diff(commit, tree, &file, Binary::Whole).await.ok()?;

    let fits = file.metadata().ok()?.len() <= MAX_PATCH as u64;
    fits.then(|| fs::read(file).ok())?
}
