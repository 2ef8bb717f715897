//! A stand-in for the daemon. It answers queries from memory, and records orders.

use cordon_proto::v1;

use super::samples;
use crate::{
    event::Event,
    movement::Direction,
    request::{AuditQuery, FIRST_READ_BYTES, Request, Source},
};

const JOBS_PER_PAGE: usize = 100;
/// An odd size, so that chunks end inside lines and characters.
const CHUNK_BYTES: usize = 50_001;
const AUDIT_ENTRIES: u64 = 3000;
const ENTRIES_PER_PAGE: usize = 64;

/// The jobs and files that the console can read. Every job has the same files.
#[derive(Default)]
pub struct FakeDaemon {
    /// Newest first.
    pub jobs: Vec<v1::JobDetail>,
    pub log: Vec<u8>,
    pub patch: Vec<u8>,
    pub evidence: Vec<u8>,
    /// The requests that got no answer, such as orders and edits.
    pub orders: Vec<Request>,
    /// How many previews the console has asked for.
    pub previews: usize,
    /// Each request for a report.
    pub reports: Vec<v1::ReportRequest>,
    /// How much of the files the console has read.
    pub bytes_read: usize,
}

impl FakeDaemon {
    /// Returns the events that `link` would send for a request.
    pub fn answer(&mut self, request: Request) -> Vec<Event> {
        match request {
            Request::StopReading => Vec::new(),
            Request::Detail(id) => vec![Event::Detail(self.detail_mut(id).clone().into())],
            Request::MarkedDetails(ids) => {
                let details = ids.into_iter().map(|id| self.detail_mut(id).clone());
                vec![Event::MarkedDetails(details.collect())]
            }
            Request::Glance(id) => {
                let detail = self.detail_mut(id).clone();
                vec![Event::Glance(detail.into(), self.patch.clone())]
            }
            Request::Preview(id) => {
                self.previews += 1;
                let preview = v1::PreviewResponse {
                    files: samples::waiting().files,
                    patch: self.patch.clone(),
                    is_cut_short: false,
                };
                vec![Event::Previewed(id, Ok(preview))]
            }
            Request::Figures(request) => {
                self.reports.push(request.clone());
                vec![Event::Figures(request, samples::report())]
            }
            Request::JobPage(request) => {
                let page = self.list_jobs(&request);
                vec![Event::JobPage(request, page)]
            }
            Request::Read {
                source,
                ticket,
                from,
                length,
            } => self.read(&source, ticket, from, length),
            Request::Search {
                source,
                text,
                from,
                direction,
            } => {
                let offset = self.search(&source, &text, from, direction);
                vec![Event::Searched(source, offset)]
            }
            Request::AuditPage(query) => vec![Event::AuditPage(query, audit_page(query))],
            Request::Browse { job, path } => vec![Event::Browsed {
                job,
                response: samples::quarantined_node(&path),
                path,
            }],
            Request::Why { .. } | Request::Edit(_) | Request::Order(..) => {
                self.orders.push(request);
                Vec::new()
            }
        }
    }

    /// Returns the job with this id, and panics if there is none.
    pub fn detail_mut(&mut self, id: u64) -> &mut v1::JobDetail {
        self.jobs
            .iter_mut()
            .find(|detail| detail.job.as_ref().unwrap().id == id)
            .unwrap()
    }

    fn list_jobs(&self, request: &v1::ListJobsRequest) -> v1::ListJobsResponse {
        let ids = request.after() + 1..request.before.unwrap_or(u64::MAX);
        let matching: Vec<_> = self
            .jobs
            .iter()
            .filter_map(|detail| detail.job.as_ref())
            .filter(|job| ids.contains(&job.id) && job.matches(&request.search))
            .filter(|job| request.states.is_empty() || request.states.contains(&job.state))
            .collect();

        let page = match request.after {
            Some(_) => matching.rchunks(JOBS_PER_PAGE).next(),
            None => matching.chunks(JOBS_PER_PAGE).next(),
        };
        v1::ListJobsResponse {
            jobs: page.unwrap_or_default().iter().copied().cloned().collect(),
            next: (matching.len() > JOBS_PER_PAGE).then_some(0),
            cursor: 0,
        }
    }

    fn read(&mut self, source: &Source, ticket: u64, from: Option<u64>, length: u64) -> Vec<Event> {
        let file = self.file(source);
        let total = file.len() as u64;
        let from = from.unwrap_or(total.saturating_sub(FIRST_READ_BYTES));
        let part = &file[from as usize..total.min(from + length) as usize];

        let mut events = Vec::new();
        for (data, offset) in part.chunks(CHUNK_BYTES).zip((from..).step_by(CHUNK_BYTES)) {
            let chunk = v1::Chunk {
                offset,
                data: data.into(),
                total,
            };
            events.push(Event::Read(ticket, Some(chunk)));
        }
        events.push(Event::Read(ticket, None));

        self.bytes_read += part.len();
        events
    }

    fn search(&self, source: &Source, text: &str, from: u64, direction: Direction) -> Option<u64> {
        let file = str::from_utf8(self.file(source)).unwrap();
        let (above, below) = file.split_at(from as usize);
        let offset = match direction {
            Direction::Forward => above.len() + below.find(text)?,
            Direction::Backward => above.rfind(text)?,
        };
        Some(offset as u64)
    }

    fn file(&self, source: &Source) -> &[u8] {
        match source {
            Source::Log(step) if step.run == 1 => b"the first run\n",
            Source::Log(_) => &self.log,
            Source::Evidence(_) => &self.evidence,
            Source::Diff { .. } => &self.patch,
        }
    }
}

fn audit_page(query: AuditQuery) -> Vec<v1::Entry> {
    let cursors: Vec<_> = if query.backward {
        let end = query.from.unwrap_or(AUDIT_ENTRIES + 1);
        (1..end).rev().take(ENTRIES_PER_PAGE).collect()
    } else {
        let start = query.from.unwrap() + 1;
        (start..=AUDIT_ENTRIES).take(ENTRIES_PER_PAGE).collect()
    };
    cursors.into_iter().map(samples::audit_entry).collect()
}
