//! The console with no terminal and no daemon: events go in, and screens and requests come out.

mod deciding;
mod reading;
mod samples;
mod screens;

use std::collections::VecDeque;

use cordon_proto::v1::{self, Chunk};
use crossterm::event::KeyCode;
use ratatui::{Terminal, backend::TestBackend, buffer::Buffer};
use unicode_width::UnicodeWidthStr;

use crate::{
    event::Event,
    feed::FIRST_PART,
    request::{Request, Source},
    state::State,
    terminal::Signal,
    update::{Effect, update},
    view,
};

/// A console, and a stand-in for the daemon that answers whatever it reads.
#[derive(Default)]
struct Rig {
    state: State,
    /// Newest first.
    jobs: Vec<v1::JobDetail>,
    log: Vec<u8>,
    patch: Vec<u8>,
    evidence: Vec<u8>,
    /// The requests that the stand-in does not answer.
    orders: Vec<Request>,
    signals: Vec<Signal>,
    bytes_read: usize,
}

impl Rig {
    fn event(&mut self, event: Event) -> &mut Self {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for effect in update(&mut self.state, event) {
                match effect {
                    Effect::Ask(request) => events.extend(self.answer(request)),
                    Effect::Tell(signal) => self.signals.push(signal),
                    Effect::Quit => panic!("it quit"),
                }
            }
        }
        self
    }

    fn keys(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Esc,
                _ => KeyCode::Char(key),
            };
            self.event(Event::Key(code.into()));
        }
        self
    }

    fn change(&mut self, id: u64, actor: &str, change: impl FnOnce(&mut v1::Job)) -> &mut Self {
        let job = self
            .jobs
            .iter_mut()
            .filter_map(|detail| detail.job.as_mut())
            .find(|job| job.id == id)
            .unwrap();
        change(job);
        let entry = v1::Entry {
            actor: actor.into(),
            event: "edited".into(),
            ..Default::default()
        };
        let change = v1::Change {
            entry: Some(entry),
            job: Some(job.clone()),
        };
        self.event(Event::Changed(change.into()))
    }

    fn buffer(&self) -> Buffer {
        let mut terminal =
            Terminal::new(TestBackend::new(self.state.size.0, self.state.size.1)).unwrap();
        terminal
            .draw(|frame| view::draw(frame, &self.state))
            .unwrap()
            .buffer
            .clone()
    }

    fn screen(&self) -> String {
        let buffer = self.buffer();
        let row = |cells: &[ratatui::buffer::Cell]| {
            let shown = cells
                .iter()
                .enumerate()
                .filter(|(at, _)| *at == 0 || cells[at - 1].symbol().width() < 2);
            shown
                .map(|(_, cell)| cell.symbol())
                .collect::<String>()
                .trim_end()
                .to_owned()
                + "\n"
        };
        buffer
            .content
            .chunks(buffer.area.width.max(1).into())
            .map(row)
            .collect()
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        assert!(
            self.screen().contains(text),
            "{text:?} is not in:\n{}",
            self.screen()
        );
        self
    }

    fn file(&self, source: &Source) -> &[u8] {
        match source {
            Source::Log { run: 1, .. } => b"the first run\n",
            Source::Log { .. } => &self.log,
            Source::Evidence { .. } => &self.evidence,
            Source::Diff { .. } => &self.patch,
        }
    }

    fn answer(&mut self, request: Request) -> Vec<Event> {
        match request {
            Request::Close => Vec::new(),
            Request::Detail(id) => {
                let found = self
                    .jobs
                    .iter()
                    .find(|detail| detail.job.as_ref().unwrap().id == id);
                vec![Event::Detail(found.unwrap().clone().into())]
            }
            Request::Page(request) => {
                let fits = |job: &&v1::Job| {
                    (request.after() + 1..request.before.unwrap_or(u64::MAX)).contains(&job.id)
                        && job.matches(&request.search)
                        && (request.states.is_empty() || request.states.contains(&job.state))
                };
                let all: Vec<_> = self
                    .jobs
                    .iter()
                    .filter_map(|detail| detail.job.as_ref())
                    .filter(fits)
                    .collect();
                let page = if request.after.is_some() {
                    all.rchunks(100).next()
                } else {
                    all.chunks(100).next()
                };
                let jobs = page.unwrap_or_default().iter().copied().cloned().collect();
                vec![Event::Page(
                    request,
                    v1::ListJobsResponse {
                        jobs,
                        next: (all.len() > 100).then_some(0),
                        cursor: 0,
                    },
                )]
            }
            Request::Read {
                source,
                ticket,
                from,
                length,
            } => {
                let file = self.file(&source);
                let (total, from) = (
                    file.len() as u64,
                    from.unwrap_or((file.len() as u64).saturating_sub(FIRST_PART)),
                );
                let part = &file[from as usize..total.min(from + length) as usize];
                let chunk = |(data, offset): (&[u8], u64)| {
                    Some(Chunk {
                        offset,
                        data: data.into(),
                        total,
                    })
                };
                let chunks: Vec<_> = part
                    .chunks(50_001)
                    .zip((from..).step_by(50_001))
                    .map(chunk)
                    .chain([None])
                    .collect();
                self.bytes_read += part.len();
                chunks
                    .into_iter()
                    .map(|chunk| Event::Read(ticket, chunk))
                    .collect()
            }
            Request::Search {
                source,
                text,
                from,
                forward,
            } => {
                let (above, below) = str::from_utf8(self.file(&source))
                    .unwrap()
                    .split_at(from as usize);
                let found = if forward {
                    below.find(&text).map(|at| at + above.len())
                } else {
                    above.rfind(&text)
                };
                vec![Event::Found(source, found.map(|at| at as u64))]
            }
            Request::Audit { from, backward } => {
                let seqs: Vec<_> = if backward {
                    (1..from.unwrap_or(3001)).rev().take(64).collect()
                } else {
                    (from.unwrap() + 1..=3000).take(64).collect()
                };
                vec![Event::Audited(
                    (from, backward),
                    seqs.into_iter().map(samples::entry).collect(),
                )]
            }
            Request::Browse { job, path } => vec![Event::Browsed {
                job,
                found: samples::kept(&path),
                path,
            }],
            order => {
                self.orders.push(order);
                Vec::new()
            }
        }
    }
}
