//! The terminal console. Events change the state in `update`, and `view` only draws it.

mod commands;
pub mod describe;
mod dialog;
mod link;
mod pane;
mod state;
mod terminal;
pub mod text;
mod update;
mod view;

use std::path::Path;

use anyhow::Result;
use crossterm::event::{Event as Input, EventStream, KeyEventKind};
use futures_util::StreamExt;
use link::Link;
use state::State;
use terminal::Screen;
use tokio::sync::mpsc;
use update::{Effect, Event, update};

/// When these are waiting, the daemon's streams wait too.
const BACKLOG: usize = 64;

/// Runs until the operator quits or the terminal goes away. Dropping it restores the terminal.
pub async fn run(socket: &Path) -> Result<()> {
    terminal::require()?;
    let client = cordon_proto::connect(socket).await?;
    let (sender, mut events) = mpsc::channel(BACKLOG);
    let mut link = Link::start(socket, client, sender);
    let mut screen = Screen::enter()?;
    let mut inputs = EventStream::new();
    let mut state = State::new(crossterm::terminal::size()?);
    loop {
        screen.terminal.draw(|frame| view::draw(frame, &state))?;
        let mut batch = Vec::new();
        tokio::select! {
            biased;
            input = inputs.next() => match input {
                Some(Ok(Input::Key(key))) if key.kind != KeyEventKind::Release => batch.push(Event::Key(key)),
                Some(Ok(Input::Paste(text))) => batch.push(Event::Paste(text)),
                Some(Ok(Input::Resize(columns, rows))) => batch.push(Event::Resized(columns, rows)),
                Some(Ok(_)) => {}
                Some(Err(_)) | None => return Ok(()),
            },
            _ = events.recv_many(&mut batch, BACKLOG) => {}
        }
        for effect in batch.into_iter().flat_map(|event| update(&mut state, event)) {
            match effect {
                Effect::Quit => return Ok(()),
                Effect::Ask(request) => link.ask(request),
            }
        }
    }
}

#[cfg(test)]
mod tests;
