//! Judges what people ask for on a pull request.

use anyhow::Result;
use jiff::Timestamp;

use super::{Poll, Sightings};
use crate::{
    domain::{
        facts::{Comment, Pull, name_of},
        ids::JobId,
        job::{Kind, State},
        policy::command::{
            Command, CommandKind, {self},
        },
        review::admission::{
            FORKS_ARE_OFF, Forks, {self},
        },
    },
    store::Judgement,
};

impl Poll<'_> {
    /// Returns why the latest command has no job, if it has none. `opened_by` is the job that opened the pull request.
    pub(super) async fn obey(
        &mut self,
        pull: &Pull,
        opened_by: Option<JobId>,
        seen: &mut Sightings<Option<String>>,
    ) -> Result<Option<String>> {
        let (store, number) = (&self.runner.store, pull.issue.number);
        if opened_by.is_none() {
            if !self.needs_a_request(pull) && admission::is_dead(pull, Timestamp::now()) {
                return Ok(None);
            }
            if let Some(refusal) = seen.recall(&pull.issue) {
                return Ok(refusal);
            }
        }
        let comments = self.tracker.discussion(&self.repository, number).await?;
        let reviews = if opened_by.is_some() {
            self.tracker.reviews(&self.repository, number).await?
        } else {
            Vec::new()
        };
        let (commands, judged) = (
            command::commands(&comments, &reviews),
            store
                .judged_commands(&self.repository.identity, number)
                .await?,
        );
        let (mut to_revise, mut refusal) = (Vec::new(), None);
        for command in &commands {
            let asker = &command.comment.author;
            let judgement = match (judged.get(&command.key), &command.wish) {
                (Some(judgement), _) => Some(judgement.clone()),
                _ if !self.writers([asker]).await?.include(asker) => Some(Judgement::Refused(
                    "only those who can write to the repository may".into(),
                )),
                (_, CommandKind::Review(named)) => {
                    self.review_again(number, &comments, command, named.as_deref())
                        .await?
                }
                _ if opened_by.is_none() || pull.fork => Some(Judgement::Refused(
                    "Cordon revises only pull requests that it opened".into(),
                )),
                (_, CommandKind::Revise) => {
                    to_revise.push(command);
                    None
                }
            };
            refusal = match &judgement {
                Some(Judgement::Refused(why)) => {
                    Some(format!("{} asked Cordon to act, but {why}", name_of(asker)))
                }
                _ => None,
            };
            if let (Some(judgement), false) = (judgement, judged.contains_key(&command.key)) {
                store
                    .judge_commands(self.key(number), vec![command.key.clone()], judgement, None)
                    .await?;
            }
        }
        seen.note(&pull.issue, &refusal);
        let Some(first) = opened_by.filter(|_| !pull.fork) else {
            return Ok(refusal);
        };
        let check_is_judged = judged.contains_key(&command::check_key(&pull.revision.commit));
        Ok(self
            .revise(pull, first, &to_revise, check_is_judged)
            .await?
            .or(refusal))
    }

    fn needs_a_request(&self, pull: &Pull) -> bool {
        pull.fork && self.repo.config.workflow.review.forks == Forks::OnRequest
    }

    /// `None` if it made a job.
    async fn review_again(
        &mut self,
        number: u64,
        comments: &[Comment],
        command: &Command,
        named: Option<&str>,
    ) -> Result<Option<Judgement>> {
        let (store, settings) = (&self.runner.store, self.repo.config.workflow.review);
        let refused = |why: &str| Ok(Some(Judgement::Refused(why.into())));
        // It is read after the comments, so a push that came before them shows.
        let Some(pull) = self
            .tracker
            .pull(&self.repository, number)
            .await?
            .filter(|pull| pull.issue.open)
        else {
            return refused("it was closed");
        };
        if !settings.enabled {
            return refused("`review` is off");
        }
        if pull.fork && settings.forks == Forks::Off {
            return refused(FORKS_ARE_OFF);
        }
        let same = store
            .jobs_on(self.key(number), Kind::Review, 1)
            .await?
            .pop()
            .filter(|job| job.progress.base == pull.revision);
        let seen = match same {
            Some(_) => Some(pull.revision.commit.clone()),
            None => store.passed_over(&self.repo.config.name, number).await?,
        };
        if let Err(why) = command::check_head(
            &pull,
            (named, &command.comment),
            self.needs_a_request(&pull),
            seen.as_ref(),
        ) {
            return refused(&why);
        }
        match same
            .filter(|job| job.progress.state == State::Queued || job.progress.state.is_in_a_run())
        {
            Some(job) => Ok(Some(Judgement::Taken(job.id))),
            None => self
                .queue_review(&pull, comments, Some(command))
                .await
                .map(|()| None),
        }
    }
}
