//! Makes the jobs that add a commit to a pull request that Cordon opened.

use anyhow::{Context, Result};

use super::{poll::Poll, responses::respond};
use crate::{
    domain::{
        facts::{Pull, name_of},
        ids::{JobId, Subject},
        job::{Base, Job, Kind, Origin, PullOrigin, notice::Notice, request::Request},
        policy::{
            Writers,
            command::{self, Command, CommandKind, Feedback, Response},
        },
    },
    runner::shared::{merging::Standing, reader::Discussion},
    store::{Actor, Judgement},
};

const ROUNDS_USED: &str = "Cordon has made as many revisions of this pull request as it may.";

/// One of Cordon's open pull requests, with the jobs that it has had.
pub struct Revisable<'a> {
    pull: &'a Pull,
    /// The job that opened it.
    first_job: Job,
    /// Its revisions and merges, newest first.
    rounds: Vec<Job>,
}

impl<'a> Revisable<'a> {
    /// Reads the jobs of `pull`, which `first_job` opened.
    pub async fn load(poll: &Poll<'_>, pull: &'a Pull, first_job: JobId) -> Result<Self> {
        let key = poll.key(pull.issue.number);
        Ok(Self {
            pull,
            first_job: poll.store.job(first_job).await?,
            rounds: poll.store.jobs_on(key, Kind::Revise, u32::MAX).await?,
        })
    }

    /// Returns the revision or the merge that has not ended, if there is one.
    pub fn open_job(&self) -> Option<&Job> {
        self.rounds.iter().find(|job| job.progress.state.is_open())
    }

    /// Queues a merge of the base, which `commands` or an operator ask for. Or else says why not.
    pub async fn queue_merge(
        &self,
        poll: &Poll<'_>,
        actor: Actor,
        commands: &[&Command],
    ) -> Result<Result<Job, &'static str>> {
        let Poll {
            repo, repository, ..
        } = poll;
        if repo.config.workflow.revise.rounds == 0 {
            return Ok(Err("`revise_rounds` is 0"));
        }

        let Base {
            branch,
            commit: head,
        } = &self.pull.revision;
        let tip = repo.fetch(repository, branch).await?;
        let tip = tip.context("its base branch is gone")?;
        let standing = Standing::of(poll.shared, repo, repository, head, &tip).await?;
        if let Some(why) = standing.obstacle() {
            return Ok(Err(why));
        }

        self.respond(poll, commands, || Response::Taken).await?;
        let feedback = Feedback {
            commands,
            ..Feedback::default()
        };
        let first = poll.store.request(self.first_job.id).await?;
        let request = command::revision(first, feedback, &Writers::default())
            .with_masked_comments(&poll.shared.config.scanner());
        let origin = Origin {
            merges_the_base: true,
            ..self.origin(poll, commands, &actor.name())
        };
        Ok(Ok(self.create_job(poll, actor, origin, request).await?))
    }

    /// Returns the origin of a new job. It is `asked_by` somebody else if there are no `commands`.
    fn origin(&self, poll: &Poll<'_>, commands: &[&Command], asked_by: &str) -> Origin {
        let last = commands.last();
        let asker = last.map_or(asked_by, |command| name_of(&command.comment.author));
        let title = self.first_job.origin.title.clone();
        let mut origin = Origin {
            pull: Some(PullOrigin::of(self.pull, poll.repo.forge.id())),
            commands: keys_of(commands),
            notices: poll.repo.config.gives_notice(),
            ..poll.origin(Kind::Revise, title, asker)
        };

        // Their words are in the new job's prompt, or shaped the code that it starts from.
        let published = self.rounds.iter().filter(|it| it.progress.gate.writes > 0);
        for job in published.chain([&self.first_job]) {
            origin.add_strangers(&job.origin.strangers);
        }
        origin
    }

    async fn create_job(
        &self,
        poll: &Poll<'_>,
        actor: Actor,
        origin: Origin,
        request: Request,
    ) -> Result<Job> {
        let base = Base {
            branch: self.pull.head_branch.clone(),
            commit: self.pull.revision.commit.clone(),
        };
        Ok(poll.store.create_job(actor, origin, request, base).await?)
    }

    /// Responds to each of the `commands` that somebody has typed.
    async fn respond(
        &self,
        poll: &Poll<'_>,
        commands: &[&Command],
        response: impl Fn() -> Response,
    ) -> Result<()> {
        let subject = Subject::Pull(self.pull.issue.number);
        for command in commands.iter().filter(|command| command.is_typed()) {
            respond(poll, subject, command, response()).await?;
        }
        Ok(())
    }
}

/// What calls for a revision.
pub struct Asked<'a> {
    /// The writers' commands that have no job yet.
    pub commands: &'a [&'a Command],
    /// The key under which a failed check on this head is judged, if one has had no answer yet.
    pub check_key: Option<String>,
}

/// Makes one job of all that is `asked`. Returns why not, if it makes none.
///
/// A merge comes first, and the other commands wait for it.
pub async fn revise(
    poll: &Poll<'_>,
    pull: &Pull,
    first_job: JobId,
    discussion: &Discussion,
    asked: Asked<'_>,
) -> Result<Option<String>> {
    let Asked {
        commands,
        check_key,
    } = asked;
    let policy = poll.repo.config.workflow.revise;
    let number = pull.issue.number;

    let revisable = Revisable::load(poll, pull, first_job).await?;
    if let Some(open) = revisable.open_job() {
        let response = || Response::while_waiting_for(open);
        revisable.respond(poll, commands, response).await?;
        return Ok(Some(format!(
            "its next revision waits for job {} to end",
            open.id
        )));
    }

    // The list can lag, and a check that failed on an earlier head is of no interest.
    let now = poll.tracker.pull(poll.repository, number).await?;
    if !now.is_some_and(|now| now.issue.open && now.revision == pull.revision) {
        return Ok(None);
    }

    let is_a_rebase = |command: &&Command| command.kind == CommandKind::Rebase;
    let (rebases, others): (Vec<_>, Vec<_>) = commands.iter().copied().partition(is_a_rebase);
    if !rebases.is_empty() {
        return merge(poll, &revisable, &rebases, &others).await;
    }

    let rounds = revisable.rounds.iter();
    if rounds.filter(|job| !job.origin.merges_the_base).count() >= policy.rounds as usize {
        return refuse_more_rounds(poll, &revisable, commands, check_key)
            .await
            .map(Some);
    }

    revisable
        .respond(poll, commands, || Response::Taken)
        .await?;
    let reading = poll
        .reader
        .for_a_revision(pull, first_job, discussion, commands);
    let request = reading.await?;
    let mut origin = revisable.origin(poll, commands, "a failed check");
    origin.commands.extend(check_key);
    revisable
        .create_job(poll, Actor::Daemon, origin, request)
        .await?;
    Ok(None)
}

/// Returns why there is no merge, if there is none. The `others` wait in either case.
async fn merge(
    poll: &Poll<'_>,
    revisable: &Revisable<'_>,
    rebases: &[&Command],
    others: &[&Command],
) -> Result<Option<String>> {
    let Err(why) = revisable.queue_merge(poll, Actor::Daemon, rebases).await? else {
        revisable.respond(poll, others, || Response::Taken).await?;
        return Ok(None);
    };

    revisable
        .respond(poll, rebases, || Response::refusal(why))
        .await?;
    let pull = poll.key(revisable.pull.issue.number);
    let refused = Judgement::Refused(why.into());
    poll.store
        .judge_commands(pull, keys_of(rebases), refused, None)
        .await?;
    Ok(Some(why.into()))
}

async fn refuse_more_rounds(
    poll: &Poll<'_>,
    revisable: &Revisable<'_>,
    commands: &[&Command],
    check_key: Option<String>,
) -> Result<String> {
    let config = &poll.repo.config;
    let reply = || Response::Reply(ROUNDS_USED.into());
    revisable.respond(poll, commands, reply).await?;

    // Somebody who only requested changes is told if the operator wants such comments.
    let is_untold = !commands.is_empty() && !commands.iter().any(|it| it.is_typed());
    let notice = (revisable.first_job.id, Notice::RoundsUsed);
    let notice = (is_untold && config.gives_notice()).then_some(notice);

    let why = format!(
        "its {} `revise_rounds` are used up",
        config.workflow.revise.rounds
    );
    let mut keys = keys_of(commands);
    keys.extend(check_key);
    let pull = poll.key(revisable.pull.issue.number);
    poll.store
        .judge_commands(pull, keys, Judgement::Refused(why.clone()), notice)
        .await?;
    Ok(why)
}

fn keys_of(commands: &[&Command]) -> Vec<String> {
    commands.iter().map(|command| command.key.clone()).collect()
}
