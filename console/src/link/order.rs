//! Carries out the orders that the operator has confirmed.

use anyhow::{Result, bail};
use cordon_proto::{Client, v1};
use tonic::Code;

use super::errors;
use crate::{
    describe,
    event::{Event, Notice},
    request::{Order, Part, Work},
};

/// Sends an order to the daemon, and returns the event that tells the operator of the result.
///
/// `text` is the note for a retry, or the reason for an override.
pub async fn carry_out(client: &mut Client, order: Order, text: Option<String>) -> Result<Event> {
    let settled = order.settles();
    let message = match order {
        Order::Approve { job, plan } => {
            let request = v1::ApproveRequest {
                job,
                plan,
                override_reason: text,
            };
            client.approve(request).await?;
            format!("Job {job} was approved.")
        }
        Order::ApproveEach(plans) => approve_each(client, plans).await?,
        Order::Retry {
            jobs,
            continue_work,
        } => retry(client, &jobs, text, continue_work).await?,
        Order::Discard(jobs) => discard(client, &jobs).await?,
        Order::Kill(job) => {
            let killed = client.kill(v1::JobRequest { job }).await?;
            if killed.get_ref().state() == v1::State::Killed {
                format!("Job {job} was killed.")
            } else {
                format!("The checks of job {job} were stopped, and its old plan stands.")
            }
        }
        Order::Replan(job) => {
            let replanned = client.replan(v1::JobRequest { job }).await?;
            return Ok(Event::Reworked(Box::new(replanned.into_inner())));
        }
        Order::Rebase { work, resolve } => return rebase(client, work, resolve).await,
        Order::BringUpToDate(job) => {
            let request = v1::RebaseRequest {
                job,
                ..Default::default()
            };
            let new = client.rebase(request).await?.into_inner();
            format!("Job {} brings the pull request up to date.", new.id)
        }
        Order::Ask(Work { job, digest }) => {
            client.ask(v1::AskRequest { job, plan: digest }).await?;
            format!("The question of job {job} goes to the forge.")
        }
        Order::TakeAnswer { job, answer } => {
            let request = v1::RetryRequest {
                job,
                note: text,
                continue_work: true,
                answer: Some(answer),
            };
            client.retry(request).await?;
            format!("Job {job} goes on with that answer.")
        }
        Order::Propose(Work { job, digest }) => {
            let plan = Some(digest);
            let proposed = client.propose(v1::ProposeRequest { job, plan }).await?;
            return Ok(Event::Reworked(Box::new(proposed.into_inner())));
        }
        Order::Drop(work, part) => return drop_part(client, work, part).await,
        Order::Allow { job, destination } => {
            let message = format!("Job {job} may now reach {destination}.");
            client.allow(v1::AllowRequest { job, destination }).await?;
            message
        }
        Order::SetPaused { repo, paused } => {
            let request = v1::SetPausedRequest { paused, repo };
            client.set_paused(request).await?;
            String::from(if paused { "Paused." } else { "Resumed." })
        }
        Order::Poll => {
            client.poll(v1::PollRequest {}).await?;
            "Polled.".into()
        }
        Order::StopAll => return stop_all(client).await,
        Order::Answer { job, request, send } => {
            let answer = v1::AnswerRequest { job, request, send };
            client.answer(answer).await?;
            if send {
                "The request is on its way. The evidence has the reply.".into()
            } else {
                "The request is denied.".into()
            }
        }
    };

    if settled.is_empty() {
        Ok(Event::Notice(Notice::Info(message)))
    } else {
        Ok(Event::Decided(settled, message))
    }
}

async fn approve_each(client: &mut Client, plans: Vec<Work>) -> Result<String> {
    let jobs: Vec<_> = plans.iter().map(|plan| plan.job).collect();
    let mut refusals = Vec::new();
    for Work { job, digest } in plans {
        // With no reason, the daemon refuses a job that has come to need an override.
        let request = v1::ApproveRequest {
            job,
            plan: digest,
            override_reason: None,
        };
        if let Err(status) = client.approve(request).await {
            refusals.push(errors::cause(&status.into()));
        }
    }
    summarize(&jobs, &refusals, "approved")
}

async fn rebase(client: &mut Client, work: Work, resolve: bool) -> Result<Event> {
    let request = v1::RebaseRequest {
        job: work.job,
        plan: Some(work.digest.clone()),
        resolve,
    };
    let job = match client.rebase(request).await {
        Ok(job) => job.into_inner(),
        Err(status) if status.code() == Code::Aborted && !resolve => {
            return Ok(Event::Conflicted(work, errors::cause(&status.into())));
        }
        Err(status) => return Err(status.into()),
    };

    // With no conflict after all, the change moves with no run.
    let gets_a_run = job.is_under_way() && job.state() != v1::State::Inspecting;
    if resolve && gets_a_run {
        let message = format!("Job {} was handed back to the agent.", job.id);
        return Ok(Event::Decided(vec![job.id], message));
    }
    Ok(Event::Reworked(Box::new(job)))
}

async fn drop_part(client: &mut Client, work: Work, part: Part) -> Result<Event> {
    let mut amendment = v1::AmendRequest {
        job: work.job,
        plan: Some(work.digest.clone()),
        ..Default::default()
    };
    let job = match part {
        Part::File(path) => {
            amendment.drop.push(path);
            client.amend(amendment).await?
        }
        Part::Hunk(offset) => {
            amendment.drop_hunk_at = Some(offset);
            client.amend(amendment).await?
        }
        Part::Finding(number) => {
            let edit = v1::EditRequest {
                job: work.job,
                plan: work.digest,
                drop_findings: vec![number],
                ..Default::default()
            };
            client.edit(edit).await?
        }
    };
    Ok(Event::Reworked(Box::new(job.into_inner())))
}

async fn retry(
    client: &mut Client,
    jobs: &[u64],
    note: Option<String>,
    continue_work: bool,
) -> Result<String> {
    let mut refusals = Vec::new();
    for &job in jobs {
        let request = v1::RetryRequest {
            job,
            note: note.clone(),
            continue_work,
            answer: None,
        };
        if let Err(status) = client.retry(request).await {
            refusals.push(errors::cause(&status.into()));
        }
    }
    summarize(jobs, &refusals, "queued again")
}

async fn discard(client: &mut Client, jobs: &[u64]) -> Result<String> {
    let mut refusals = Vec::new();
    for &job in jobs {
        if let Err(status) = client.discard(v1::JobRequest { job }).await {
            refusals.push(errors::cause(&status.into()));
        }
    }
    summarize(jobs, &refusals, "discarded")
}

async fn stop_all(client: &mut Client) -> Result<Event> {
    let report = client.stop_all(v1::StopAllRequest {}).await?;
    Ok(Event::Report {
        title: "Stop all",
        lines: describe::stop_report(report.get_ref()),
    })
}

/// Says in one sentence how an order for several jobs went. Any refusal makes that an error.
fn summarize(jobs: &[u64], refusals: &[String], done: &str) -> Result<String> {
    match (jobs, refusals) {
        ([job], []) => Ok(format!("Job {job} was {done}.")),
        (_, []) => Ok(format!("{} jobs were {done}.", jobs.len())),
        ([_], [refusal]) => bail!("{refusal}"),
        _ => bail!(
            "{} of {} were {done}: {}",
            jobs.len() - refusals.len(),
            jobs.len(),
            refusals.join("; ")
        ),
    }
}
