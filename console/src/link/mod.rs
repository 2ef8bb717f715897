//! The console's side of the API. Every answer comes back as an event.

mod order;
mod watch;

use std::{
    collections::HashMap,
    mem::{Discriminant, discriminant},
    path::Path,
};

use anyhow::Result;
use cordon_proto::{
    Client,
    v1::{self, search_request},
};
use tokio::{sync::mpsc::Sender, task::JoinSet};
use tonic::Status;

use crate::{
    describe,
    event::Event,
    feed::FIRST_PART,
    request::{Request, Source},
};

/// What a request is for. A new one for the same thing replaces the last.
type Purpose = (Discriminant<Request>, Option<Discriminant<Source>>);

pub struct Link {
    client: Client,
    events: Sender<Event>,
    /// These always run to their end.
    lasting: JoinSet<()>,
    replaceable: HashMap<Purpose, JoinSet<()>>,
}

impl Link {
    /// The client's channel connects again by itself, to whichever daemon has the socket by then.
    pub fn start(socket: &Path, client: Client, events: Sender<Event>) -> Self {
        let mut lasting = JoinSet::new();
        lasting.spawn(watch::keep_watching(socket.to_owned(), events.clone()));
        Self {
            client,
            events,
            lasting,
            replaceable: HashMap::new(),
        }
    }

    pub fn ask(&mut self, request: Request) {
        while self.lasting.try_join_next().is_some() {}
        let source = if let Request::Read { source, .. } = &request {
            Some(discriminant(source))
        } else {
            None
        };
        let tasks = match request {
            Request::Close => return self.replaceable.retain(|(_, source), _| source.is_none()),
            Request::Order(..) | Request::Edit(_) => &mut self.lasting,
            _ => self
                .replaceable
                .entry((discriminant(&request), source))
                .insert_entry(JoinSet::new())
                .into_mut(),
        };
        let (client, events) = (self.client.clone(), self.events.clone());
        let changes_something = matches!(request, Request::Order(..) | Request::Edit(_));
        tasks.spawn(async move {
            let Err(error) = answer(client, request, &events).await else {
                return;
            };
            // When the daemon goes, the header says so, and what was being read is asked for again.
            let broke = error
                .downcast_ref::<Status>()
                .is_some_and(|status| std::error::Error::source(status).is_some());
            if changes_something || !broke {
                events.send(Event::Notice(Err(words(&error)))).await.ok();
            }
        });
    }
}

async fn answer(mut client: Client, request: Request, events: &Sender<Event>) -> Result<()> {
    let event = match request {
        Request::Close => return Ok(()),
        Request::Detail(job) => Event::Detail(
            client
                .get_job(v1::JobRequest { job })
                .await?
                .into_inner()
                .into(),
        ),
        Request::Page(request) => {
            let page = client.list_jobs(request.clone()).await?.into_inner();
            Event::Page(request, page)
        }
        Request::Read {
            source,
            ticket,
            from,
            length,
        } => {
            let mut chunks = match part(source, from, Some(length)) {
                search_request::Source::Log(request) => client.read_log(request).await,
                search_request::Source::Diff(request) => client.read_diff(request).await,
            }?
            .into_inner();
            while let Some(chunk) = chunks.message().await? {
                send(events, Event::Read(ticket, Some(chunk))).await?;
            }
            Event::Read(ticket, None)
        }
        Request::Search {
            source,
            text,
            from,
            forward,
        } => {
            let request = v1::SearchRequest {
                source: Some(part(source.clone(), Some(from), None)),
                text,
                backward: !forward,
            };
            Event::Found(source, client.search(request).await?.into_inner().offset)
        }
        Request::Browse { job, path } => {
            let found = client
                .browse(v1::BrowseRequest {
                    job,
                    path: path.clone(),
                    offset: 0,
                })
                .await?
                .into_inner();
            Event::Browsed { job, path, found }
        }
        Request::Why { repo, number } => {
            let source = format!("{repo}#{number}");
            Event::Answer(
                "Why",
                describe::answer(
                    &source,
                    client.why(v1::WhyRequest { repo, number }).await?.get_ref(),
                ),
            )
        }
        Request::Audit { from, backward } => Event::Audited(
            (from, backward),
            client
                .read_audit(v1::ReadAuditRequest {
                    from,
                    backward,
                    job: None,
                })
                .await?
                .into_inner()
                .entries,
        ),
        Request::Edit(request) => Event::Edited(client.edit(request).await?.into_inner().into()),
        Request::Order(order, text) => order::carry_out(order, &mut client, text).await?,
    };
    send(events, event).await
}

fn part(source: Source, from: Option<u64>, length: Option<u64>) -> search_request::Source {
    let (offset, evidence) = (from.unwrap_or(0), matches!(source, Source::Evidence { .. }));
    match source {
        Source::Diff { plan, since_last } => search_request::Source::Diff(v1::ReadDiffRequest {
            plan,
            file: None,
            offset,
            length,
            applicable: false,
            since_last,
        }),
        Source::Log { job, run, step } | Source::Evidence { job, run, step } => {
            let tail = from.is_none().then_some(FIRST_PART);
            search_request::Source::Log(v1::ReadLogRequest {
                job,
                run: Some(run),
                offset,
                follow: true,
                tail,
                evidence,
                raw: false,
                step,
                length,
            })
        }
    }
}

async fn send(events: &Sender<Event>, event: Event) -> Result<()> {
    events
        .send(event)
        .await
        .map_err(|_| anyhow::anyhow!("the console has closed"))
}

/// The cause alone. The next step that the daemon names is a command, which is of no use here.
fn words(error: &anyhow::Error) -> String {
    let message = match error.downcast_ref::<Status>() {
        Some(status) if std::error::Error::source(status).is_some() => {
            "the connection to the daemon broke".into()
        }
        Some(status) => status.message().into(),
        None => error.to_string(),
    };
    message.lines().next().unwrap_or_default().into()
}
