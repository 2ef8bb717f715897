//! Carries out the orders that the operator has confirmed.

use anyhow::{Result, bail};
use cordon_proto::{Client, v1};

use super::errors;
use crate::{
    describe,
    event::{Event, Notice},
    request::Order,
};

/// Sends an order to the daemon, and returns the event that tells the operator of the result.
///
/// `text` is the note for a retry, or the reason for an override.
pub async fn carry_out(client: &mut Client, order: Order, text: Option<String>) -> Result<Event> {
    let message = match order {
        Order::Approve { job, plan } => {
            let request = v1::ApproveRequest {
                job,
                plan,
                override_reason: text,
            };
            client.approve(request).await?;
            format!("Job {job} is approved.")
        }
        Order::Retry {
            jobs,
            continue_work,
        } => retry(client, &jobs, text, continue_work).await?,
        Order::Discard(jobs) => discard(client, &jobs).await?,
        Order::Kill(job) => {
            let killed = client.kill(v1::JobRequest { job }).await?;
            if killed.get_ref().state() == v1::State::Killed {
                format!("Job {job} is killed.")
            } else {
                format!("The checks of job {job} are stopped, and its old plan stands.")
            }
        }
        Order::Replan(job) => {
            let replanned = client.replan(v1::JobRequest { job }).await?;
            if replanned.get_ref().state() == v1::State::Inspecting {
                format!("Job {job} gets a new plan once its checks have run again.")
            } else {
                format!("Job {job} has a new plan.")
            }
        }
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
    Ok(Event::Notice(Notice::Info(message)))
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
        ([job], []) => Ok(format!("Job {job} is {done}.")),
        (_, []) => Ok(format!("{} jobs are {done}.", jobs.len())),
        ([_], [refusal]) => bail!("{refusal}"),
        _ => bail!(
            "{} of {} are {done}: {}",
            jobs.len() - refusals.len(),
            jobs.len(),
            refusals.join("; ")
        ),
    }
}
