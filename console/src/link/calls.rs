//! Turns each request into a call of the daemon's API, and the reply into events.

use anyhow::Result;
use cordon_proto::{
    Client,
    v1::{self, search_request::Source as FileRequest},
};
use tokio::sync::mpsc::Sender;

use super::{errors, order};
use crate::{
    describe,
    event::Event,
    movement::Direction,
    request::{AuditQuery, FIRST_READ_BYTES, Request, Source},
    state::work_of,
};

/// Makes the call for a request, and sends its answer to `events`.
pub async fn call(mut client: Client, request: Request, events: &Sender<Event>) -> Result<()> {
    let client = &mut client;
    let event = match request {
        Request::StopReading => return Ok(()),
        Request::Detail(job) => {
            let detail = client.get_job(v1::JobRequest { job }).await?;
            Event::Detail(Box::new(detail.into_inner()))
        }
        Request::MarkedDetails(jobs) => {
            let mut details = Vec::new();
            for job in jobs {
                details.push(client.get_job(v1::JobRequest { job }).await?.into_inner());
            }
            Event::MarkedDetails(details)
        }
        Request::Glance(job) => glance(client, job).await?,
        Request::Preview(job) => {
            let answer = client.preview(v1::JobRequest { job }).await;
            let answer = answer.map_err(|status| errors::cause(&status.into()));
            Event::Previewed(job, answer.map(|preview| preview.into_inner()))
        }
        Request::Figures(request) => {
            let figures = client.report(request.clone()).await?;
            Event::Figures(request, figures.into_inner())
        }
        Request::JobPage(request) => {
            let page = client.list_jobs(request.clone()).await?;
            Event::JobPage(request, page.into_inner())
        }
        Request::Read {
            source,
            ticket,
            from,
            length,
        } => {
            let file = file_request(source, from, Some(length));
            forward_chunks(client, file, ticket, events).await?;
            Event::Read(ticket, None)
        }
        Request::Search {
            source,
            text,
            from,
            direction,
        } => {
            let request = v1::SearchRequest {
                source: Some(file_request(source.clone(), Some(from), None)),
                text,
                backward: direction == Direction::Backward,
            };
            let found = client.search(request).await?;
            Event::Searched(source, found.into_inner().offset)
        }
        Request::Browse { job, path } => browse(client, job, path).await?,
        Request::Why { repo, number } => why(client, repo, number).await?,
        Request::AuditPage(query) => audit_page(client, query).await?,
        Request::Edit(request) => {
            let job = client.edit(request).await?;
            Event::Reworked(Box::new(job.into_inner()))
        }
        Request::Order(order, text) => order::carry_out(client, order, text).await?,
    };

    events.send(event).await?;
    Ok(())
}

async fn forward_chunks(
    client: &mut Client,
    file: FileRequest,
    ticket: u64,
    events: &Sender<Event>,
) -> Result<()> {
    let response = match file {
        FileRequest::Log(request) => client.read_log(request).await?,
        FileRequest::Diff(request) => client.read_diff(request).await?,
    };

    let mut chunks = response.into_inner();
    while let Some(chunk) = chunks.message().await? {
        events.send(Event::Read(ticket, Some(chunk))).await?;
    }
    Ok(())
}

async fn glance(client: &mut Client, job: u64) -> Result<Event> {
    let detail = client.get_job(v1::JobRequest { job }).await?.into_inner();

    let mut patch = Vec::new();
    if let Some(work) = detail.job.as_ref().and_then(work_of) {
        // A patch that has expired leaves the rest of the detail worth showing.
        patch = start_of_patch(client, work.digest)
            .await
            .unwrap_or_default();
    }
    Ok(Event::Glance(Box::new(detail), patch))
}

async fn start_of_patch(client: &mut Client, plan: String) -> Result<Vec<u8>> {
    let request = v1::ReadDiffRequest {
        plan,
        length: Some(FIRST_READ_BYTES),
        ..Default::default()
    };
    let mut chunks = client.read_diff(request).await?.into_inner();

    let mut patch = Vec::new();
    while let Some(chunk) = chunks.message().await? {
        patch.extend(chunk.data);
    }
    Ok(patch)
}

async fn browse(client: &mut Client, job: u64, path: Vec<u8>) -> Result<Event> {
    let request = v1::BrowseRequest {
        job,
        path: path.clone(),
        offset: 0,
    };
    let response = client.browse(request).await?.into_inner();
    Ok(Event::Browsed {
        job,
        path,
        response,
    })
}

async fn why(client: &mut Client, repo: String, number: u64) -> Result<Event> {
    let source = format!("{repo}#{number}");
    let response = client.why(v1::WhyRequest { repo, number }).await?;
    Ok(Event::Report {
        title: "Why",
        lines: describe::answer(&source, response.get_ref()),
    })
}

async fn audit_page(client: &mut Client, query: AuditQuery) -> Result<Event> {
    let request = v1::ReadAuditRequest {
        from: query.from,
        backward: query.backward,
        job: None,
    };
    let page = client.read_audit(request).await?;
    Ok(Event::AuditPage(query, page.into_inner().entries))
}

/// Names a part of a file in the API's terms. With no `from`, a log starts near its end.
fn file_request(source: Source, from: Option<u64>, length: Option<u64>) -> FileRequest {
    let offset = from.unwrap_or(0);
    let evidence = matches!(source, Source::Evidence(_));
    match source {
        Source::Diff { plan, since_last } => FileRequest::Diff(v1::ReadDiffRequest {
            plan,
            file: None,
            offset,
            length,
            applicable: false,
            since_last,
        }),
        Source::Log(step) | Source::Evidence(step) => FileRequest::Log(v1::ReadLogRequest {
            job: step.job,
            run: Some(step.run),
            step: step.name,
            service: step.service,
            offset,
            length,
            tail: from.is_none().then_some(FIRST_READ_BYTES),
            follow: true,
            evidence,
            raw: false,
        }),
    }
}
