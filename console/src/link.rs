//! The console's side of the API. Every answer comes back as an event.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};
use cordon_proto::{
    Client,
    v1::{self, Decision},
};
use jiff::Timestamp;
use tokio::{sync::mpsc::Sender, task::JoinSet, time::timeout};
use tonic::Status;

use crate::{state::MAX_JOBS, update::Event};

const STATUS_INTERVAL: Duration = Duration::from_secs(1);
const ANSWER_TIME: Duration = Duration::from_secs(10);
const LOG_TAIL: u64 = 256 << 10;
const MAX_DIFF: usize = 8 << 20;

#[derive(Debug, PartialEq)]
pub enum Request {
    Detail(u64),
    Log {
        job: u64,
        run: u32,
        offset: Option<u64>,
    },
    Diff(String),
    /// The open job was closed, so its streams can end.
    Close,
    Decide {
        decision: Decision,
        job: u64,
        plan: String,
        text: Option<String>,
    },
}

/// A new request for a detail, a log or a diff replaces the one before it.
pub struct Link {
    client: Client,
    events: Sender<Event>,
    others: JoinSet<()>,
    detail: JoinSet<()>,
    log: JoinSet<()>,
    diff: JoinSet<()>,
}

impl Link {
    /// The client's channel connects again by itself, to whichever daemon has the socket by then.
    pub fn start(socket: &Path, client: Client, events: Sender<Event>) -> Self {
        let mut others = JoinSet::new();
        others.spawn(keep_watching(socket.to_owned(), events.clone()));
        Self { client, events, others, detail: JoinSet::new(), log: JoinSet::new(), diff: JoinSet::new() }
    }

    pub fn ask(&mut self, request: Request) {
        let tasks = match request {
            Request::Detail(_) => renewed(&mut self.detail),
            Request::Log { .. } => renewed(&mut self.log),
            Request::Diff(_) => renewed(&mut self.diff),
            Request::Close => {
                renewed(&mut self.log);
                renewed(&mut self.diff)
            }
            Request::Decide { .. } => &mut self.others,
        };
        while tasks.try_join_next().is_some() {}
        let (client, events) = (self.client.clone(), self.events.clone());
        let is_stream = matches!(request, Request::Log { .. });
        tasks.spawn(async move {
            // A log breaks off when the daemon goes, and the header says that already.
            if let (Err(error), false) = (answer(client, request, &events).await, is_stream) {
                events.send(Event::Notice(Err(words(&error)))).await.ok();
            }
        });
    }
}

fn renewed(tasks: &mut JoinSet<()>) -> &mut JoinSet<()> {
    *tasks = JoinSet::new();
    tasks
}

async fn answer(mut client: Client, request: Request, events: &Sender<Event>) -> Result<()> {
    let event = match request {
        Request::Close => return Ok(()),
        Request::Detail(job) => {
            Event::Detail(client.get_job(v1::JobRequest { job }).await?.into_inner().into())
        }
        Request::Log { job, run, offset } => {
            let tail = offset.is_none().then_some(LOG_TAIL);
            let request = v1::ReadLogRequest {
                job,
                run: Some(run),
                offset: offset.unwrap_or(0),
                follow: true,
                tail,
                evidence: false,
                raw: false,
            };
            let mut chunks = client.read_log(request).await?.into_inner();
            while let Some(chunk) = chunks.message().await? {
                send(events, Event::Log { job, run, chunk }).await?;
            }
            return Ok(());
        }
        Request::Diff(plan) => {
            let mut chunks = client
                .read_diff(v1::ReadDiffRequest { plan: plan.clone(), file: None, offset: 0 })
                .await?
                .into_inner();
            let mut patch = Vec::new();
            while patch.len() <= MAX_DIFF
                && let Some(chunk) = chunks.message().await?
            {
                patch.extend(chunk.data);
            }
            Event::Diff { plan, whole: patch.len() <= MAX_DIFF, patch }
        }
        Request::Decide { decision, job, plan, text } => {
            let (decided, done) = match decision {
                Decision::Approve => (
                    client.approve(v1::ApproveRequest { job, plan, override_reason: text }).await,
                    "approved",
                ),
                Decision::Retry => (client.retry(v1::RetryRequest { job, note: text }).await, "queued again"),
                Decision::Discard => (client.discard(v1::JobRequest { job }).await, "discarded"),
                Decision::Kill => (client.kill(v1::JobRequest { job }).await, "killed"),
                Decision::Unspecified => return Ok(()),
            };
            Event::Notice(Ok(format!("Job {} is {done}.", decided?.get_ref().id)))
        }
    };
    send(events, event).await
}

async fn keep_watching(socket: PathBuf, events: Sender<Event>) {
    loop {
        let Err(error) = watch(&socket, &events).await;
        if send(&events, Event::Lost(words(&error))).await.is_err() {
            return;
        }
        tokio::time::sleep(STATUS_INTERVAL).await;
    }
}

async fn watch(socket: &Path, events: &Sender<Event>) -> Result<std::convert::Infallible> {
    let mut client = cordon_proto::connect(socket).await?;
    let (jobs, cursor) = cordon_proto::list_jobs(&mut client, MAX_JOBS).await?;
    send(events, Event::Listed(jobs)).await?;
    let mut changes = client.watch(v1::WatchRequest { cursor }).await?.into_inner();
    let mut ticks = tokio::time::interval(STATUS_INTERVAL);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut holds = None;
    loop {
        tokio::select! {
            change = changes.message() => {
                let Some(change) = change? else { bail!("the daemon has stopped") };
                if let Some(job) = change.job {
                    send(events, Event::Changed(job.into())).await?;
                }
            }
            _ = ticks.tick() => {
                let status = timeout(ANSWER_TIME, client.get_status(v1::GetStatusRequest {})).await??.into_inner();
                // What queued jobs wait for changes with these, and without an entry for each job.
                let repos = status.repos.iter().map(|repo| (repo.paused, repo.polled_at.is_some(), repo.troubles.clone()));
                let now = (status.paused, repos.collect::<Vec<_>>());
                if holds.replace(now.clone()).is_some_and(|before| before != now) {
                    send(events, Event::Listed(cordon_proto::list_jobs(&mut client, MAX_JOBS).await?.0)).await?;
                }
                send(events, Event::Status(status, Timestamp::now())).await?;
            }
        }
    }
}

async fn send(events: &Sender<Event>, event: Event) -> Result<()> {
    events.send(event).await.map_err(|_| anyhow::anyhow!("the console has closed"))
}

/// The cause alone. The next step that the daemon names is a command, which is of no use here.
fn words(error: &anyhow::Error) -> String {
    let message =
        error.downcast_ref::<Status>().map_or_else(|| error.to_string(), |status| status.message().into());
    message.lines().next().unwrap_or_default().into()
}
