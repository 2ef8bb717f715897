//! Judges the `/cordon` commands on a pull request. Each command is judged once.

use anyhow::Result;
use jiff::Timestamp;

use super::{
    answer_cache::AnswerCache,
    poll::Poll,
    responses::{help, respond},
    reviews::queue_review,
    revisions::{Asked, revise},
};
use crate::{
    domain::{
        facts::{Access, Checks, Comment, Pull, name_of},
        ids::{JobId, Subject},
        job::{Kind, State},
        plan::proposal::is_by_a_cordon,
        policy::command::{self, Command, CommandKind, Response, Source},
        review::admission::{self, FORKS_ARE_OFF, Forks},
    },
    runner::shared::reader::Discussion,
    store::Judgement,
};

/// What a new command leads to.
enum Ruling {
    /// It gets no job of its own, and this is put on record.
    Judged(Judgement),
    /// All that it asked for is done, and on record.
    Done,
    /// A stranger gave it. That is put on record, and they get no response.
    Ignored,
    /// It goes into the next revision or merge, together with the other commands of its kind.
    Revise,
    /// The forge does not tell whether its author may give it, so the next poll asks again.
    Undecided(String),
}

impl Ruling {
    fn refused(why: &str) -> Self {
        Self::Judged(Judgement::Refused(why.into()))
    }
}

/// Why the latest command on each pull request has no job, if it has none.
pub type Refusals = AnswerCache<Option<String>>;

/// Returns what [`judge_commands`] would, if that is known without reading the discussion.
pub fn known_outcome(
    poll: &Poll<'_>,
    pull: &Pull,
    opened_by: Option<JobId>,
    refusals: &mut Refusals,
) -> Option<Option<String>> {
    let is_followed = opened_by.is_some() || is_reviewed_only_on_request(poll, pull);
    if !is_followed && admission::is_dead(pull, Timestamp::now()) {
        return Some(None);
    }
    refusals.get(&pull.issue)
}

/// Judges the new commands on a pull request. Returns why the latest has no job, if it has none.
///
/// `opened_by` is the job that opened the pull request, if Cordon opened it.
pub async fn judge_commands(
    poll: &Poll<'_>,
    pull: &Pull,
    opened_by: Option<JobId>,
    discussion: Discussion,
    refusals: &mut Refusals,
) -> Result<Option<String>> {
    let number = pull.issue.number;
    let judged = poll.store.judged_commands(poll.key(number)).await?;
    let first_job = opened_by.filter(|_| !pull.fork);
    let is_another_cordons = opened_by.is_none() && is_by_a_cordon(pull.issue.body.raw());

    let mut to_revise = Vec::new();
    let mut refusal = None;
    let mut undecided = None;
    for command in &discussion.commands {
        // On other people's pull requests, a request for changes is meant for them.
        if opened_by.is_none() && !command.is_typed() {
            continue;
        }
        if let Some(judgement) = judged.get(&command.key) {
            refusal = describe_refusal(command, judgement);
            continue;
        }
        if matches!(command.source, Source::Line(_))
            && command.comment.written_at < poll.store.hears_lines_since().await?
        {
            continue;
        }

        refusal = None;
        let comments = &discussion.comments;
        let judgement = match rule_on(poll, number, comments, command, first_job.is_some()).await? {
            // The Cordon that opened the pull request takes the command, or says why not.
            Ruling::Judged(refused @ Judgement::Refused(_)) if is_another_cordons => refused,
            Ruling::Judged(judgement) => {
                respond_as_judged(poll, number, command, &judgement).await?;
                judgement
            }
            Ruling::Ignored => Judgement::Refused(command::ONLY_WRITERS.into()),
            Ruling::Done => continue,
            Ruling::Revise => {
                to_revise.push(command);
                continue;
            }
            Ruling::Undecided(why) => {
                undecided = Some(why);
                continue;
            }
        };
        refusal = describe_refusal(command, &judgement);
        let keys = vec![command.key.clone()];
        poll.store
            .judge_commands(poll.key(number), keys, judgement, None)
            .await?;
    }
    let is_decided = undecided.is_none();
    let refusal = refusal.or(undecided);

    let Some(first_job) = first_job else {
        if is_decided {
            refusals.keep(&pull.issue, &refusal);
        }
        return Ok(refusal);
    };
    let check_key = command::check_key(&pull.revision.commit);
    let mut checks = Checks::default();
    if poll.repo.config.workflow.revise.on_failed_check && !judged.contains_key(&check_key) {
        checks = read_checks(poll, pull).await;
    }
    let asked = Asked {
        commands: &to_revise,
        check_key: (!checks.failed.is_empty()).then_some(check_key),
    };

    if to_revise.is_empty() && asked.check_key.is_none() {
        // A check can fail while the pull request itself does not change.
        if is_decided && checks.unreadable.is_empty() {
            refusals.keep_for_a_while(&pull.issue, &refusal);
        }
        return Ok(refusal);
    }
    let not_revised = revise(poll, pull, first_job, &discussion, asked).await?;
    Ok(not_revised.or(refusal))
}

/// Reads the checks of a pull request's head, as far as they can be read.
///
/// The operator is told of the rest. People's requests must not wait for them.
async fn read_checks(poll: &Poll<'_>, pull: &Pull) -> Checks {
    let head = &pull.revision.commit;
    match poll.tracker.checks(poll.repository, head).await {
        Ok(checks) => {
            for why in &checks.unreadable {
                poll.note_trouble(format!("`revise_on_failed_check` is set, but {why}"));
            }
            checks
        }
        Err(error) => {
            let unreadable = vec![error.to_string()];
            let error = anyhow::Error::from(error).context("its checks cannot be read");
            poll.note_error(Subject::Pull(pull.issue.number), error);
            Checks {
                unreadable,
                ..Checks::default()
            }
        }
    }
}

async fn rule_on(
    poll: &Poll<'_>,
    number: u64,
    comments: &[Comment],
    command: &Command,
    is_our_own: bool,
) -> Result<Ruling> {
    // Help is on record only as a response.
    if command.kind == CommandKind::Help {
        let key = command.key.clone();
        if poll
            .store
            .has_responded(poll.key(number), key, &help(poll))
            .await?
        {
            return Ok(Ruling::Done);
        }
    }

    match poll.reader.access(&command.comment.author).await? {
        Access::Writer => {}
        Access::Stranger => return Ok(Ruling::Ignored),
        Access::Unknown(why) => return Ok(Ruling::Undecided(why)),
    }

    match &command.kind {
        CommandKind::Review(commit) => {
            review_on_request(poll, number, comments, command, commit.as_deref()).await
        }
        CommandKind::Help => {
            respond(poll, Subject::Pull(number), command, help(poll)).await?;
            Ok(Ruling::Done)
        }
        CommandKind::Revise | CommandKind::Rebase if is_our_own => Ok(Ruling::Revise),
        CommandKind::Revise | CommandKind::Rebase => Ok(Ruling::refused(
            "Cordon revises only pull requests that it opened",
        )),
    }
}

async fn respond_as_judged(
    poll: &Poll<'_>,
    number: u64,
    command: &Command,
    judgement: &Judgement,
) -> Result<()> {
    let response = match judgement {
        _ if !command.is_typed() => return Ok(()),
        Judgement::Taken(_) => Response::Taken,
        Judgement::Refused(why) => Response::refusal(why),
    };
    respond(poll, Subject::Pull(number), command, response).await
}

/// `named_commit` is the commit that the command asks to have reviewed, if it names one.
async fn review_on_request(
    poll: &Poll<'_>,
    number: u64,
    comments: &[Comment],
    command: &Command,
    named_commit: Option<&str>,
) -> Result<Ruling> {
    // The pull request is read after the comments, so a push that came before them shows.
    let pull = poll.tracker.pull(poll.repository, number).await?;
    let Some(pull) = pull.filter(|pull| pull.issue.open) else {
        return Ok(Ruling::refused("it was closed"));
    };
    let policy = poll.repo.config.workflow.review;
    if !policy.enabled {
        return Ok(Ruling::refused("`review` is off"));
    }
    if pull.fork && policy.forks == Forks::Off {
        return Ok(Ruling::refused(FORKS_ARE_OFF));
    }

    let latest = poll
        .store
        .jobs_on(poll.key(number), Kind::Review, 1)
        .await?
        .pop();
    let of_this_revision = latest.filter(|job| job.progress.base == pull.revision);
    let head_seen_before = match of_this_revision {
        Some(_) => Some(pull.revision.commit.clone()),
        None => poll.store.passed_over(poll.key(number)).await?,
    };
    let admits_a_fork = is_reviewed_only_on_request(poll, &pull);
    let head_check = command::check_head(
        &pull,
        named_commit,
        &command.comment,
        admits_a_fork,
        head_seen_before.as_ref(),
    );
    if let Err(why) = head_check {
        return Ok(Ruling::refused(&why));
    }

    if let Some(job) = of_this_revision
        && (job.progress.state == State::Queued || job.progress.state.is_in_a_run())
    {
        return Ok(Ruling::Judged(Judgement::Taken(job.id)));
    }
    respond(poll, Subject::Pull(number), command, Response::Taken).await?;
    queue_review(poll, &pull, comments, Some(command)).await?;
    Ok(Ruling::Done)
}

fn is_reviewed_only_on_request(poll: &Poll<'_>, pull: &Pull) -> bool {
    pull.fork && poll.repo.config.workflow.review.forks == Forks::OnRequest
}

fn describe_refusal(command: &Command, judgement: &Judgement) -> Option<String> {
    let asker = name_of(&command.comment.author);
    match judgement {
        Judgement::Refused(why) => Some(format!("{asker} asked Cordon to act, but {why}")),
        Judgement::Taken(_) => None,
    }
}
