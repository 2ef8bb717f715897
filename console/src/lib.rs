//! The terminal console. Events change the state in `update`, and `view` only draws it.

mod action;
mod areas;
mod audit;
mod browser;
mod commands;
pub mod describe;
mod event;
mod feed;
mod input;
mod link;
mod list;
mod look;
mod open;
mod overlay;
mod pane;
mod request;
mod row;
mod state;
mod terminal;
pub mod text;
mod update;
mod view;

use std::{path::Path, time::Duration};

use anyhow::Result;
use event::Event;
use jiff::Timestamp;
use link::Link;
pub use look::Look;
use state::State;
use terminal::{Screen, Signal};
use tokio::sync::mpsc;
use update::{Effect, update};

/// When these are waiting, the daemon's streams wait too.
const BACKLOG: usize = 8;
/// Ages are shown in minutes.
const TICK: Duration = Duration::from_secs(10);

/// Runs until the operator quits or the terminal goes away. Dropping it restores the terminal.
pub async fn run(socket: &Path, look: Look) -> Result<()> {
    terminal::require()?;
    let client = cordon_proto::connect(socket).await?;
    let (sender, mut events) = mpsc::channel(BACKLOG);
    let mut link = Link::start(socket, client, sender);
    let mut screen = Screen::enter()?;
    let mut inputs = input::listen()?;
    let mut state = State::new(crossterm::terminal::size()?, look);
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let mut batch = Vec::new();
        tokio::select! {
            biased;
            input = inputs.recv() => match input {
                Some(input) => batch = input,
                None => return Ok(()),
            },
            _ = ticks.tick() => batch.push(Event::Tick(Timestamp::now())),
            _ = events.recv_many(&mut batch, BACKLOG) => {}
        }
        // Two resizes can end at the first size, with the screen disturbed all the same.
        if batch
            .iter()
            .any(|event| matches!(event, Event::Resized(..)))
        {
            screen.tell(Signal::Redraw)?;
        }
        for effect in batch
            .into_iter()
            .flat_map(|event| update(&mut state, event))
        {
            match effect {
                Effect::Quit => return Ok(()),
                Effect::Ask(request) => link.ask(request),
                Effect::Tell(signal) => screen.tell(signal)?,
            }
        }
        screen.draw(|frame| view::draw(frame, &state))?;
    }
}

#[cfg(test)]
mod tests;
