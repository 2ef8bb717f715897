//! Has a worker's question posted where the config allows that, and looks for its answers.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;

use super::{poll::Poll, responses::respond};
use crate::{
    domain::{
        facts::{Access, Comment},
        ids::{RunId, Subject},
        job::{Event, Job, question::MAX_ANSWERS, request::RequestComment},
        plan::{marker_of, proposal::question_marker},
        policy::{
            answers,
            command::{Command, CommandKind, Response, Source},
        },
    },
    runner::shared::question::plan_of_question,
    store::{Actor, Judgement},
};

/// For each question, the id and the time of each comment that has been looked at.
pub type SeenComments = HashMap<RunId, Vec<(u64, Timestamp)>>;

/// Sees to each job of the repository that waits with a question.
pub async fn follow_questions(poll: &Poll<'_>, seen: &mut SeenComments) -> Result<()> {
    let mut jobs = poll.store.open_jobs_of(&poll.repo.config.name).await?;
    jobs.retain(|job| {
        job.progress.question().is_some() && job.origin.repo_identity == poll.repository.identity
    });
    seen.retain(|run, _| jobs.iter().any(|job| job.run() == *run));

    for job in &jobs {
        let Some(subject) = job.origin.subject() else {
            continue;
        };
        let outcome = if job.progress.gate.asking.is_approved {
            take_answers(poll, job, subject, seen).await
        } else {
            approve_by_rule(poll, job).await
        };
        if let Err(error) = outcome {
            poll.note_error(subject, error);
        }
    }
    Ok(())
}

async fn approve_by_rule(poll: &Poll<'_>, job: &Job) -> Result<()> {
    let question = plan_of_question(poll.shared, job);
    let Some(question) = question.filter(|_| !job.progress.gate.asking.was_refused) else {
        return Ok(());
    };
    let ran_in = poll.store.step(job.run().agent()).await?.spec;
    let rules = &poll.repo.config.auto_approval;

    if !question.had_a_secret && ran_in.tier.publishes() && rules.covers_words(job, &ran_in) {
        poll.store
            .approve_question(Actor::Daemon, job.run(), question.plan)
            .await?;
    }
    Ok(())
}

async fn take_answers(
    poll: &Poll<'_>,
    job: &Job,
    subject: Subject,
    seen: &mut SeenComments,
) -> Result<()> {
    let (Subject::Issue(number) | Subject::Pull(number)) = subject;
    let comments = poll.tracker.discussion(poll.repository, number).await?;
    let state: Vec<_> = comments.iter().map(|it| (it.id, it.written_at)).collect();
    if seen.get(&job.run()) == Some(&state) {
        return Ok(());
    }

    let mut of_writers = Vec::new();
    let mut of_strangers = Vec::new();
    for comment in after_the_question(poll, job, &comments).await? {
        if answers::is_an_answer(comment) {
            match poll.reader.access(&comment.author).await? {
                Access::Writer => of_writers.push(comment),
                Access::Stranger | Access::Unknown(_) => of_strangers.push(comment),
            }
        }
    }

    let is_done = if of_writers.is_empty() {
        offer(poll, job, &of_strangers).await?
    } else {
        continue_with(poll, job, subject, &of_writers).await?
    };
    // Somebody whose access is in doubt may turn out to be a writer.
    if is_done && poll.reader.doubts().is_empty() {
        seen.insert(job.run(), state);
    }
    Ok(())
}

/// Returns the comments after the job's question. There are none until that has been posted.
pub async fn after_the_question<'a>(
    poll: &Poll<'_>,
    job: &Job,
    comments: &'a [Comment],
) -> Result<&'a [Comment]> {
    let marker = question_marker(job, &poll.store.installation);
    for (place, comment) in comments.iter().enumerate() {
        // A stranger who put the marker into an old comment would make old words count as answers.
        if marker_of(comment.body.raw()) == marker
            && (comment.by_a_bot || poll.reader.access(&comment.author).await? == Access::Writer)
        {
            return Ok(&comments[place + 1..]);
        }
    }
    Ok(&[])
}

/// Returns false if the job has changed meanwhile.
async fn offer(poll: &Poll<'_>, job: &Job, comments: &[&Comment]) -> Result<bool> {
    let answers = as_kept(poll, comments);
    if answers == job.progress.gate.asking.offered {
        return Ok(true);
    }

    let by = authors(&answers);
    let offered = Event::AnswersOffered { by, answers };
    Ok(poll.store.apply_if_unchanged(job, offered).await?)
}

/// Returns false if the job has changed meanwhile.
async fn continue_with(
    poll: &Poll<'_>,
    job: &Job,
    subject: Subject,
    comments: &[&Comment],
) -> Result<bool> {
    let (Subject::Issue(number) | Subject::Pull(number)) = subject;
    let judged = poll.store.judged_commands(poll.key(number)).await?;

    // An answer that starts with `/cordon` must not also count as a command of its own.
    let mut keys = Vec::new();
    for comment in comments {
        let answer = Command::new(Source::Comment, comment, CommandKind::Revise);
        respond(poll, subject, &answer, Response::Taken).await?;
        if answer.is_typed() && !judged.contains_key(&answer.key) {
            keys.push(answer.key);
        }
    }
    if !keys.is_empty() {
        poll.store
            .judge_commands(poll.key(number), keys, Judgement::Taken(job.id), None)
            .await?;
    }

    let answers = as_kept(poll, comments);
    let answered = Event::Answered {
        by: authors(&answers),
        strangers: Vec::new(),
        note: None,
        answers,
    };
    Ok(poll.store.apply_if_unchanged(job, answered).await?)
}

fn as_kept(poll: &Poll<'_>, comments: &[&Comment]) -> Vec<RequestComment> {
    let scanner = poll.shared.config.scanner();
    let latest = &comments[comments.len().saturating_sub(MAX_ANSWERS)..];
    let kept = latest.iter().map(|it| answers::as_kept(it, &scanner));
    kept.collect()
}

fn authors(answers: &[RequestComment]) -> Vec<String> {
    answers.iter().map(|answer| answer.author.clone()).collect()
}
