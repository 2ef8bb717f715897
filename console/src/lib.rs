//! Cordon's terminal console, and the safe text that the command line shares with it.
//!
//! The console is one loop. Each event goes to `update`, which changes the state and returns
//! effects. The loop carries out the effects, and then `view` draws the state.
//!
//! `update` does no I/O, and `view` only draws. Neither imports the other, or `link`, which talks
//! to the daemon.

mod action;
mod areas;
mod commands;
pub mod describe;
mod effect;
mod event;
mod input;
mod link;
mod look;
mod movement;
mod request;
mod shell;
mod state;
mod terminal;
#[cfg(test)]
mod tests;
pub mod text;
mod update;
mod view;

use std::{collections::VecDeque, path::Path};

use anyhow::Result;
use effect::{Effect, Signal};
use event::Event;
use input::Listener;
use jiff::Timestamp;
use link::Link;
pub use look::Look;
use state::State;
use terminal::Terminal;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    time::{Instant, sleep_until},
};
use update::{tick_interval, update};

/// How many of the daemon's events may wait for the loop. Beyond that, its streams wait too.
const BACKLOG: usize = 8;

/// Runs the console against the daemon at `socket`, until the operator quits or hangs up.
///
/// Fails if there is no terminal, or if the daemon cannot be reached at first. If the daemon goes
/// away later, the console connects again. Dropping the future restores the terminal.
pub async fn run(socket: &Path, look: Look) -> Result<()> {
    terminal::require()?;
    let client = cordon_proto::connect(socket).await?;
    let (sender, mut from_daemon) = mpsc::channel(BACKLOG);
    let mut link = Link::start(socket, client, sender);

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminal = Terminal::enter()?;
    let mut from_terminal = Listener::start()?;
    let mut state = State::new(crossterm::terminal::size()?.into(), look);
    state.now = Timestamp::now();
    let mut last_tick = Instant::now();

    loop {
        let next_tick = last_tick + tick_interval(&state);
        let mut events = Vec::new();
        tokio::select! {
            biased;
            _ = interrupt.recv() => return Ok(()),
            input = from_terminal.next_batch() => match input {
                Some(input) => events = input,
                None => return Ok(()),
            },
            () = sleep_until(next_tick) => {
                last_tick = Instant::now();
                events.push(Event::Tick(Timestamp::now()));
            }
            _ = from_daemon.recv_many(&mut events, BACKLOG) => {}
        }

        let mut events = VecDeque::from(events);
        while let Some(event) = events.pop_front() {
            // Two resizes can end at the first size, and still leave the screen disturbed.
            if matches!(event, Event::Resized(..)) {
                terminal.signal(Signal::Redraw)?;
            }
            for effect in update(&mut state, event) {
                match effect {
                    Effect::Request(request) => link.send(request),
                    Effect::Signal(signal) => terminal.signal(signal)?,
                    Effect::Shell { job, amend } => {
                        from_terminal.stop().await;
                        drop(terminal);
                        let notice = shell::run(socket, job, amend).await;
                        // A Ctrl-C until now was meant for the shell.
                        interrupt = signal(SignalKind::interrupt())?;

                        terminal = Terminal::enter()?;
                        input::discard_waiting()?;
                        from_terminal = Listener::start()?;

                        // These replace any key that came with the one for the shell.
                        let (columns, rows) = crossterm::terminal::size()?;
                        events = [Event::Resized(columns, rows), Event::ShellEnded(notice)].into();
                    }
                    Effect::Quit => return Ok(()),
                }
            }
        }

        terminal.draw(|frame| view::draw(frame, &state))?;
    }
}
