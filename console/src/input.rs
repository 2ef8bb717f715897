//! Reads the terminal, and tells typing from pasting, so that pasted text never acts as keys.

use std::{
    io, mem,
    thread::{self, JoinHandle},
    time::Duration,
};

use crossterm::event::{self, Event as Input, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use tokio::{sync::mpsc, task::spawn_blocking};

use crate::event::Event;

/// This many keys in one batch were not typed. Fewer cannot both open a dialog and confirm it.
const PASTE_MIN_KEYS: usize = 3;
/// How long to wait for more of a paste. A long paste arrives in several reads.
const PASTE_GAP: Duration = Duration::from_millis(30);
/// How long to wait for input before checking whether the console has closed.
const IDLE_WAIT: Duration = Duration::from_millis(500);

/// A thread that reads the terminal.
pub struct Listener {
    batches: mpsc::Receiver<Vec<Event>>,
    thread: JoinHandle<io::Result<()>>,
}

impl Listener {
    /// Starts the thread.
    pub fn start() -> io::Result<Self> {
        let (sender, batches) = mpsc::channel(1);
        let thread = thread::Builder::new()
            .name("input".into())
            .spawn(move || forward_input(&sender))?;
        Ok(Self { batches, thread })
    }

    /// Returns the next batch of events, or `None` when the terminal has gone.
    pub async fn next_batch(&mut self) -> Option<Vec<Event>> {
        self.batches.recv().await
    }

    /// Returns once the thread has ended, so that another program gets all the input.
    pub async fn stop(self) {
        drop(self.batches);
        spawn_blocking(|| self.thread.join()).await.ok();
    }
}

/// Drops the input that is waiting. It was meant for another program, and must not act as keys.
pub fn discard_waiting() -> io::Result<()> {
    while event::poll(Duration::ZERO)? {
        event::read()?;
    }
    Ok(())
}

/// Turns a batch of input into events. If the batch looks pasted, its keys become text.
///
/// Not every terminal brackets a paste, and pasted text can close the bracket early.
pub fn to_events(batch: Vec<Input>) -> Vec<Event> {
    let is_paste = looks_pasted(&batch);
    let mut pasted_text = String::new();
    let mut events = Vec::new();

    for input in batch {
        match input {
            Input::Resize(columns, rows) => events.push(Event::Resized(columns, rows)),
            Input::Paste(text) => pasted_text += &text,
            // Fast typing over a slow connection looks like a paste too. The keys that correct
            // such typing still work, since they can confirm nothing.
            Input::Key(key) if is_paste && is_editing_key(key.code) => {
                events.push(Event::Paste(mem::take(&mut pasted_text)));
                events.push(Event::Key(key));
            }
            Input::Key(key) if is_paste => pasted_text.extend(character_of(&key)),
            Input::Key(key) if key.kind != KeyEventKind::Release => events.push(Event::Key(key)),
            _ => {}
        }
    }

    if is_paste {
        events.push(Event::Paste(pasted_text));
    }
    events
}

fn forward_input(sender: &mpsc::Sender<Vec<Event>>) -> io::Result<()> {
    while !sender.is_closed() {
        let batch = read_batch()?;
        if batch.is_empty() {
            continue;
        }
        let sent = sender.blocking_send(to_events(batch));
        if sent.is_err() {
            break;
        }
    }
    Ok(())
}

/// Reads all the input that arrives together. The batch is empty if none comes for a while.
fn read_batch() -> io::Result<Vec<Input>> {
    let mut batch = Vec::new();
    loop {
        let wait = if batch.is_empty() {
            IDLE_WAIT
        } else if looks_pasted(&batch) {
            PASTE_GAP
        } else {
            Duration::ZERO
        };
        if !event::poll(wait)? {
            return Ok(batch);
        }
        batch.push(event::read()?);
    }
}

fn looks_pasted(batch: &[Input]) -> bool {
    let is_burst = batch.len() >= PASTE_MIN_KEYS;
    batch
        .iter()
        .any(|input| input.is_paste() || (is_burst && counts_as_text(input)))
}

/// Returns whether a key in a burst is a sign of a paste.
///
/// A slow connection delivers a held key in bunches, so keys that only move or erase never count.
fn counts_as_text(input: &Input) -> bool {
    let character = input.as_key_event().and_then(|key| character_of(&key));
    character.is_some_and(|c| !matches!(c, 'j' | 'k' | ' '))
}

fn is_editing_key(key: KeyCode) -> bool {
    matches!(
        key,
        KeyCode::Backspace | KeyCode::Delete | KeyCode::Left | KeyCode::Right
    )
}

/// Returns the character that a key stands for in pasted text.
fn character_of(key: &KeyEvent) -> Option<char> {
    match key.code {
        KeyCode::Enter => Some('\n'),
        KeyCode::Char('j') if key.modifiers == KeyModifiers::CONTROL => Some('\n'),
        KeyCode::Tab => Some('\t'),
        KeyCode::Char(c) if !key.modifiers.contains(KeyModifiers::CONTROL) => Some(c),
        _ => None,
    }
}
