//! Reads the terminal, and tells typing from pasting.

use std::{io, thread, time::Duration};

use crossterm::event::{self, Event as Input, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use tokio::sync::mpsc;

use crate::event::Event;

/// This many keys in one read were not typed. Fewer cannot both open a dialog and confirm it.
const BURST: usize = 3;
/// A long paste arrives in several reads.
const BURST_GAP: Duration = Duration::from_millis(30);
const IDLE: Duration = Duration::from_millis(500);

/// The channel closes when the terminal has gone.
pub fn listen() -> io::Result<mpsc::Receiver<Vec<Event>>> {
    let (sender, receiver) = mpsc::channel(1);
    thread::Builder::new().name("input".into()).spawn(move || {
        while !sender.is_closed() {
            let mut inputs = Vec::new();
            loop {
                let wait = match &inputs[..] {
                    [] => IDLE,
                    some if is_pasted(some) => BURST_GAP,
                    _ => Duration::ZERO,
                };
                if !event::poll(wait)? {
                    break;
                }
                inputs.push(event::read()?);
            }
            if !inputs.is_empty() && sender.blocking_send(events(inputs)).is_err() {
                break;
            }
        }
        io::Result::Ok(())
    })?;
    Ok(receiver)
}

/// Not every terminal brackets a paste, and pasted text can close the bracket early.
pub fn events(inputs: Vec<Input>) -> Vec<Event> {
    let (pasted, mut text, mut events) = (is_pasted(&inputs), String::new(), Vec::new());
    for input in inputs {
        match input {
            Input::Resize(columns, rows) => events.push(Event::Resized(columns, rows)),
            Input::Paste(part) => text += &part,
            // Fast typing over a slow link looks like a paste too. These keys edit it, and can confirm nothing.
            Input::Key(key)
                if pasted
                    && matches!(
                        key.code,
                        KeyCode::Backspace | KeyCode::Delete | KeyCode::Left | KeyCode::Right
                    ) =>
            {
                events.extend([Event::Paste(std::mem::take(&mut text)), Event::Key(key)])
            }
            Input::Key(key) if pasted => text.extend(character(&key)),
            Input::Key(key) if key.kind != KeyEventKind::Release => events.push(Event::Key(key)),
            _ => {}
        }
    }
    events.extend(pasted.then_some(Event::Paste(text)));
    events
}

/// A slow link delivers a held key in bunches, so keys that only move or erase never count as a paste.
fn is_pasted(inputs: &[Input]) -> bool {
    let acts = |input: &Input| {
        input
            .as_key_event()
            .and_then(|key| character(&key))
            .is_some_and(|c| !"jk ".contains(c))
    };
    inputs
        .iter()
        .any(|input| input.is_paste() || inputs.len() >= BURST && acts(input))
}

fn character(key: &KeyEvent) -> Option<char> {
    match key.code {
        KeyCode::Enter => Some('\n'),
        KeyCode::Char('j') if key.modifiers == KeyModifiers::CONTROL => Some('\n'),
        KeyCode::Tab => Some('\t'),
        KeyCode::Char(c) if !key.modifiers.contains(KeyModifiers::CONTROL) => Some(c),
        _ => None,
    }
}
