//! Carries out what an operator has confirmed.

use anyhow::{Result, bail};
use cordon_proto::{Client, v1};

use super::words;
use crate::{describe, event::Event, request::Order};

/// Returns what to tell the operator.
pub async fn carry_out(order: Order, client: &mut Client, text: Option<String>) -> Result<Event> {
    let notice = match order {
        Order::StopAll => {
            return Ok(Event::Answer(
                "Stop all",
                describe::stop_report(client.stop_all(v1::StopAllRequest {}).await?.get_ref()),
            ));
        }
        Order::Approve { job, plan } => {
            client
                .approve(v1::ApproveRequest {
                    job,
                    plan,
                    override_reason: text,
                })
                .await?;
            format!("Job {job} is approved.")
        }
        Order::Retry(ref jobs, _) | Order::Discard(ref jobs) => {
            let (retries, mut refusals) = (matches!(order, Order::Retry(..)), Vec::new());
            for &job in jobs {
                let decided = if retries {
                    client
                        .retry(v1::RetryRequest {
                            job,
                            note: text.clone(),
                            continue_work: matches!(order, Order::Retry(_, true)),
                        })
                        .await
                } else {
                    client.discard(v1::JobRequest { job }).await
                };
                refusals.extend(decided.err().map(|refusal| words(&refusal.into())));
            }
            let done = if retries { "queued again" } else { "discarded" };
            match (&jobs[..], &refusals[..]) {
                ([job], []) => format!("Job {job} is {done}."),
                (_, []) => format!("{} jobs are {done}.", jobs.len()),
                ([_], [refusal]) => bail!("{refusal}"),
                _ => bail!(
                    "{} of {} are {done}: {}",
                    jobs.len() - refusals.len(),
                    jobs.len(),
                    refusals.join("; ")
                ),
            }
        }
        Order::Replan(job) => {
            client.replan(v1::JobRequest { job }).await?;
            format!("Job {job} has a new plan.")
        }
        Order::Kill(job) => {
            client.kill(v1::JobRequest { job }).await?;
            format!("Job {job} is killed.")
        }
        Order::Allow { job, destination } => {
            client
                .allow(v1::AllowRequest {
                    job,
                    destination: destination.clone(),
                })
                .await?;
            format!("Job {job} may now reach {destination}.")
        }
        Order::Pause { repo, paused } => {
            client
                .set_paused(v1::SetPausedRequest { paused, repo })
                .await?;
            if paused { "Paused." } else { "Resumed." }.into()
        }
        Order::Answer { job, request, send } => {
            client
                .answer(v1::AnswerRequest { job, request, send })
                .await?;
            if send {
                "The request is on its way. The evidence has the reply."
            } else {
                "The request is denied."
            }
            .into()
        }
        Order::Poll => {
            client.poll(v1::PollRequest {}).await?;
            "Polled.".into()
        }
    };
    Ok(Event::Notice(Ok(notice)))
}
