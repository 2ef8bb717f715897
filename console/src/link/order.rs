//! What an operator has confirmed.

use anyhow::{Result, bail};
use cordon_proto::{Client, v1};

use super::words;
use crate::{describe, update::Event};

#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    Approve {
        job: u64,
        plan: String,
    },
    /// And whether they go on from their changes.
    Retry(Vec<u64>, bool),
    Discard(Vec<u64>),
    Kill(u64),
    Replan(u64),
    Allow {
        job: u64,
        destination: String,
    },
    Pause {
        repo: Option<String>,
        paused: bool,
    },
    Poll,
    StopAll,
    Answer {
        job: u64,
        request: String,
        send: bool,
    },
}

impl Order {
    /// Returns what to tell the operator.
    pub async fn carry_out(self, client: &mut Client, text: Option<String>) -> Result<Event> {
        let notice = match self {
            Self::StopAll => {
                return Ok(Event::Answer(
                    "Stop all",
                    describe::stop_report(client.stop_all(v1::StopAllRequest {}).await?.get_ref()),
                ));
            }
            Self::Approve { job, plan } => {
                client.approve(v1::ApproveRequest { job, plan, override_reason: text }).await?;
                format!("Job {job} is approved.")
            }
            Self::Retry(ref jobs, _) | Self::Discard(ref jobs) => {
                let (retries, mut refusals) = (matches!(self, Self::Retry(..)), Vec::new());
                for &job in jobs {
                    let decided = if retries {
                        client
                            .retry(v1::RetryRequest {
                                job,
                                note: text.clone(),
                                continue_work: matches!(self, Self::Retry(_, true)),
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
            Self::Replan(job) => {
                client.replan(v1::JobRequest { job }).await?;
                format!("Job {job} has a new plan.")
            }
            Self::Kill(job) => {
                client.kill(v1::JobRequest { job }).await?;
                format!("Job {job} is killed.")
            }
            Self::Allow { job, destination } => {
                client.allow(v1::AllowRequest { job, destination: destination.clone() }).await?;
                format!("Job {job} may now reach {destination}.")
            }
            Self::Pause { repo, paused } => {
                client.set_paused(v1::SetPausedRequest { paused, repo }).await?;
                if paused { "Paused." } else { "Resumed." }.into()
            }
            Self::Answer { job, request, send } => {
                client.answer(v1::AnswerRequest { job, request, send }).await?;
                if send {
                    "The request is on its way. The evidence has the reply."
                } else {
                    "The request is denied."
                }
                .into()
            }
            Self::Poll => {
                client.poll(v1::PollRequest {}).await?;
                "Polled.".into()
            }
        };
        Ok(Event::Notice(Ok(notice)))
    }
}
