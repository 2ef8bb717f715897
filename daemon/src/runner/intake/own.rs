//! Follows the pull requests that Cordon opened: their revisions, and their end.

use anyhow::Result;

use super::Poll;
use crate::{
    domain::{
        facts::{Pull, name_of},
        ids::JobId,
        job::{Base, Job, Kind, Origin, PullOrigin, notice::Notice},
        policy::command::{
            Command, {self},
        },
    },
    store::{Actor, Judgement, OwnPull},
};

impl Poll<'_> {
    /// Makes one job of all that is asked. Returns why it makes none, if anything is.
    pub(super) async fn revise(
        &mut self,
        pull: &Pull,
        first: JobId,
        commands: &[&Command],
        check_is_judged: bool,
    ) -> Result<Option<String>> {
        let (store, config, number, head) = (
            &self.runner.store,
            &self.repo.config,
            pull.issue.number,
            &pull.revision.commit,
        );
        let settings = config.workflow.revise;
        let checks = match settings.on_failed_check && !check_is_judged {
            true => self.tracker.failed_checks(&self.repository, head).await?,
            false => Vec::new(),
        };
        let keys: Vec<_> = commands
            .iter()
            .map(|command| command.key.clone())
            .chain(checks.first().map(|_| command::check_key(head)))
            .collect();
        if keys.is_empty() {
            return Ok(None);
        }
        let rounds = store
            .jobs_on(self.key(number), Kind::Revise, u32::MAX)
            .await?;
        if let Some(open) = rounds.iter().find(|job| job.progress.state.is_open()) {
            return Ok(Some(format!(
                "its next revision waits for job {} to end",
                open.id
            )));
        }
        if rounds.len() >= settings.rounds as usize {
            let why = format!("its {} `revise_rounds` are used up", settings.rounds);
            let notice = (config.gives_notice() && !commands.is_empty())
                .then_some((first, Notice::RoundsUsed));
            store
                .judge_commands(
                    self.key(number),
                    keys,
                    Judgement::Refused(why.clone()),
                    notice,
                )
                .await?;
            return Ok(Some(why));
        }
        // The list can lag, and a check that failed on an earlier head is of no interest.
        if self
            .tracker
            .pull(&self.repository, number)
            .await?
            .is_none_or(|now| !now.issue.open || now.revision != pull.revision)
        {
            return Ok(None);
        }
        let on_lines = self.tracker.unresolved(&self.repository, number).await?;
        let writers = self
            .writers(
                on_lines
                    .iter()
                    .map(|each| &each.comment.author)
                    .collect::<Vec<_>>(),
            )
            .await?;
        let request = command::revision(
            store.request(first).await?,
            commands,
            &on_lines,
            &checks,
            &writers,
        );
        let (first, asker) = (
            store.job(first).await?.origin,
            commands
                .last()
                .map_or("a failed check", |command| name_of(&command.comment.author)),
        );
        let origin = Origin {
            pull: Some(PullOrigin::of(pull)),
            // Their words are in its prompt, and shaped the code that it starts from.
            strangers: first.strangers,
            commands: keys,
            notices: config.gives_notice(),
            ..Origin::new(
                &config.name,
                &self.repository.identity,
                Kind::Revise,
                first.title,
                asker,
            )
        };
        store
            .create_job(
                Actor::Daemon,
                origin,
                request,
                Base {
                    branch: pull.head_branch.clone(),
                    commit: head.clone(),
                },
            )
            .await?;
        Ok(None)
    }

    /// For one that seems to have been closed or reopened.
    pub(super) async fn follow_own(&self, own: OwnPull) -> Result<()> {
        let pull = self.tracker.pull(&self.repository, own.number).await?;
        let (open, job) = (
            pull.as_ref().is_some_and(|pull| pull.issue.open),
            self.runner.store.job(own.job).await?,
        );
        // A job that is publishing may have yet to close its issue.
        if open == own.open || job.progress.state.is_open() {
            return Ok(());
        }
        let reopens = match (
            pull.filter(|pull| !open && !pull.merged),
            job.origin.number(),
        ) {
            (Some(pull), Some(issue)) => self
                .is_closed_by(&job, issue, &pull)
                .await?
                .then_some(issue),
            _ => None,
        };
        Ok(self
            .runner
            .store
            .update_own_pull(OwnPull { open, ..own }, reopens)
            .await?)
    }

    /// If somebody has reopened it since, then closing it again was their decision.
    async fn is_closed_by(&self, job: &Job, issue: u64, pull: &Pull) -> Result<bool> {
        let Some(plan) = job.progress.gate.plan.clone() else {
            return Ok(false);
        };
        let plan = self.runner.store.open_plan(plan).await?;
        Ok(plan.is_some_and(|plan| {
            plan.closes_its_issue() && job.progress.gate.writes as usize >= plan.actions.len()
        }) && self
            .tracker
            .issue(&self.repository, issue)
            .await?
            .is_some_and(|issue| !issue.open)
            && self
                .tracker
                .reopened(&self.repository, issue)
                .await?
                .is_none_or(|at| Some(at) < pull.opened_at))
    }
}
