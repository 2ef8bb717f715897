//! Taking the terminal over, and giving it back.

use std::{
    io::{self, IsTerminal},
    mem::ManuallyDrop,
};

use anyhow::{Result, ensure};
use crossterm::{
    clipboard::CopyToClipboard,
    cursor::{Hide, Show},
    event::{DisableBracketedPaste, EnableBracketedPaste},
    execute,
    style::Print,
    terminal::SetTitle,
};
use ratatui::{DefaultTerminal, Frame, backend::Backend, buffer::Buffer};

const SAVE_TITLE: &str = "\x1b[22;0t";
const RESTORE_TITLE: &str = "\x1b[23;0t";

/// What goes to the terminal itself, rather than onto its screen.
#[derive(Debug, PartialEq)]
pub enum Signal {
    Bell,
    Title(String),
    Copy(String),
}

pub fn require() -> Result<()> {
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "the console needs a terminal\nOver SSH, add -t. In a script, use the commands in `cordon --help`."
    );
    Ok(())
}

pub struct Screen {
    /// Its own `drop` reports a failure on standard error, which panics after a hang-up.
    terminal: ManuallyDrop<DefaultTerminal>,
    shown: Buffer,
}

impl Screen {
    /// ratatui's panic hook restores the terminal before the message is printed.
    pub fn enter() -> io::Result<Self> {
        let screen = Self { terminal: ManuallyDrop::new(ratatui::try_init()?), shown: Buffer::default() };
        // Pasted text then arrives as one event, and never as keys.
        execute!(io::stdout(), EnableBracketedPaste, Hide, Print(SAVE_TITLE))?;
        Ok(screen)
    }

    /// A frame that is like the last one sends nothing.
    pub fn draw(&mut self, view: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        self.terminal.autoresize()?;
        view(&mut self.terminal.get_frame());
        let frame = self.terminal.current_buffer_mut();
        if *frame == self.shown {
            frame.reset();
            return Ok(());
        }
        self.shown.clone_from(frame);
        self.terminal.flush()?;
        self.terminal.swap_buffers();
        self.terminal.backend_mut().flush()
    }

    pub fn tell(&mut self, signal: Signal) -> io::Result<()> {
        match signal {
            Signal::Bell => execute!(io::stdout(), Print('\x07')),
            Signal::Title(title) => execute!(io::stdout(), SetTitle(title)),
            Signal::Copy(text) => execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text)),
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // After a hang-up there is nothing left to restore, and nowhere to say so.
        execute!(io::stdout(), DisableBracketedPaste, Show, Print(RESTORE_TITLE)).ok();
        ratatui::try_restore().ok();
    }
}
