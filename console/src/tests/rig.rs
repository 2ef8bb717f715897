//! Drives a console's `update` and `view` against a fake daemon.

use std::collections::VecDeque;

use cordon_proto::v1;
use crossterm::event::KeyCode;
use jiff::Timestamp;
use ratatui::{
    Terminal,
    backend::TestBackend,
    buffer::{Buffer, Cell},
    layout::Size,
};
use unicode_width::UnicodeWidthStr;

use super::{fake_daemon::FakeDaemon, samples};
use crate::{
    effect::{Effect, Signal},
    event::Event,
    request::{Order, Request},
    state::State,
    update::update,
    view,
};

/// A console, and the fake daemon that answers it. The default has not connected yet.
#[derive(Default)]
pub struct Rig {
    pub state: State,
    pub daemon: FakeDaemon,
    /// What the console has sent to the terminal.
    pub signals: Vec<Signal>,
    /// The job of each shell that the console has opened, and whether the shell amends.
    pub shells: Vec<(u64, bool)>,
}

impl Rig {
    /// Connects to the sample jobs.
    ///
    /// The inbox has a violation, a fix that awaits approval and a running fix, in that order. The
    /// job that failed has no triage, and so is not there.
    pub fn new() -> Self {
        let mut rig = Self::with_jobs(vec![
            samples::violation(),
            samples::waiting(),
            samples::running(),
            samples::failed(),
        ]);
        rig.daemon.patch = samples::PATCH.concat().into();
        rig.daemon.evidence = samples::EVIDENCE.into();
        rig.daemon.log = samples::LOG.into();
        rig
    }

    /// Connects a console of 80 by 24 to a daemon with these jobs, newest first.
    pub fn with_jobs(jobs: Vec<v1::JobDetail>) -> Self {
        let inbox: Vec<_> = jobs
            .iter()
            .filter_map(|detail| detail.job.clone())
            .collect();
        let status = v1::DaemonStatus {
            need_person: inbox.iter().filter(|job| job.needs_a_person()).count() as u32,
            ..samples::status()
        };

        let mut rig = Self::default();
        rig.daemon.jobs = jobs;
        rig.event(Event::Resized(80, 24));
        rig.event(Event::Tick(Timestamp::from_second(200).unwrap()));
        rig.event(Event::Status(status));
        rig.event(Event::Connected(inbox));
        rig
    }

    /// Gives the console an event, and then every answer that follows from it.
    pub fn event(&mut self, event: Event) -> &mut Self {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for effect in update(&mut self.state, event) {
                match effect {
                    Effect::Request(request) => events.extend(self.daemon.answer(request)),
                    Effect::Signal(signal) => self.signals.push(signal),
                    Effect::Shell { job, amend } => self.shells.push((job, amend)),
                    Effect::Quit => panic!("the console quit"),
                }
            }
        }
        self
    }

    /// Presses a key for each character. `\n` is Enter, `\t` is Tab and `\x1b` is Esc.
    pub fn keys(&mut self, keys: &str) -> &mut Self {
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

    /// Changes a job in the daemon, and tells the console that `actor` edited it.
    pub fn change(&mut self, id: u64, actor: &str, change: impl FnOnce(&mut v1::Job)) -> &mut Self {
        let job = self.daemon.detail_mut(id).job.as_mut().unwrap();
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

    /// Lets time pass, with a tick for each second.
    pub fn wait(&mut self, seconds: i64) -> &mut Self {
        for _ in 0..seconds {
            let now = Timestamp::from_second(self.state.now.as_second() + 1).unwrap();
            self.event(Event::Tick(now));
        }
        self
    }

    /// Asserts that the screen lacks this text.
    #[track_caller]
    pub fn lacks(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(!screen.contains(text), "{text:?} is in:\n{screen}");
        self
    }

    /// Asserts that this order is the only one since the last such assertion.
    #[track_caller]
    pub fn sent(&mut self, order: Order) -> &mut Self {
        let orders = std::mem::take(&mut self.daemon.orders);
        assert_eq!(orders, [Request::Order(order, None)]);
        self
    }

    /// Returns the id of the selected or open job.
    pub fn current_job(&self) -> u64 {
        self.state.current_job().unwrap().id
    }

    /// Draws the console, and returns the cells with their styles.
    pub fn buffer(&self) -> Buffer {
        let Size { width, height } = self.state.size;
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        let frame = terminal.draw(|frame| view::draw(frame, &self.state));
        frame.unwrap().buffer.clone()
    }

    /// Draws the console, and returns its text with no spaces at the ends of rows.
    pub fn screen(&self) -> String {
        let buffer = self.buffer();
        let width = buffer.area.width.max(1).into();
        buffer.content.chunks(width).map(row_text).collect()
    }

    /// Asserts that the screen has this text.
    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(screen.contains(text), "{text:?} is not in:\n{screen}");
        self
    }
}

fn row_text(cells: &[Cell]) -> String {
    let mut text = String::new();
    // A wide character covers the cell after its own.
    let mut is_covered = false;
    for cell in cells {
        if !is_covered {
            text += cell.symbol();
        }
        is_covered = cell.symbol().width() >= 2;
    }
    format!("{}\n", text.trim_end())
}
