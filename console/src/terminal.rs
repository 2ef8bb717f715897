//! Taking the terminal over, and giving it back.

use std::{
    io::{self, BufWriter, IsTerminal, Stdout},
    mem::ManuallyDrop,
};

use anyhow::{Result, ensure};
use crossterm::{
    clipboard::CopyToClipboard,
    cursor::{Hide, Show},
    event::{DisableBracketedPaste, EnableBracketedPaste},
    execute,
    style::Print,
    terminal::{Clear, ClearType, DisableLineWrap, EnableLineWrap, SetTitle},
};
use ratatui::{
    Frame, Terminal,
    backend::{Backend, CrosstermBackend},
    buffer::Buffer,
};

const SAVE_TITLE: &str = "\x1b[22;0t";
const RESTORE_TITLE: &str = "\x1b[23;0t";

/// What goes to the terminal itself, rather than onto its screen.
#[derive(Debug, PartialEq)]
pub enum Signal {
    Redraw,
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
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    shown: Buffer,
}

impl Screen {
    /// ratatui's panic hook restores the terminal before the message is printed.
    pub fn enter() -> io::Result<Self> {
        std::mem::forget(ratatui::try_init()?);
        // A frame that goes out in one write does not tear over a slow link.
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 18, io::stdout()));
        let screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(backend)?),
            shown: Buffer::default(),
        };
        // Pasted text then arrives as one event, and never as keys.
        execute!(
            io::stdout(),
            EnableBracketedPaste,
            Hide,
            DisableLineWrap,
            Print(SAVE_TITLE)
        )?;
        Ok(screen)
    }

    /// A frame that is like the last one sends nothing.
    pub fn draw(&mut self, view: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        self.terminal.autoresize()?;
        view(&mut self.terminal.get_frame());
        let frame = self.terminal.current_buffer_mut();
        let frame = std::mem::replace(frame, Buffer::empty(frame.area));
        if frame.area != self.shown.area {
            execute!(io::stdout(), Clear(ClearType::All))?;
            self.shown = Buffer::empty(frame.area);
        }
        // The cursor is placed anew after each character whose width the terminal might count otherwise.
        let is_doubtful = |symbol: &str| !symbol.is_ascii() && !symbol.starts_with(['─', '│']);
        for run in self
            .shown
            .diff(&frame)
            .split_inclusive(|(.., cell)| is_doubtful(cell.symbol()))
        {
            self.terminal.backend_mut().draw(run.iter().copied())?;
        }
        self.shown = frame;
        self.terminal.backend_mut().flush()
    }

    pub fn tell(&mut self, signal: Signal) -> io::Result<()> {
        match signal {
            Signal::Redraw => {
                self.shown = Buffer::default();
                Ok(())
            }
            Signal::Bell => execute!(io::stdout(), Print('\x07')),
            Signal::Title(title) => execute!(io::stdout(), SetTitle(title)),
            Signal::Copy(text) => execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text)),
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // After a hang-up there is nothing left to restore, and nowhere to say so.
        execute!(
            io::stdout(),
            DisableBracketedPaste,
            Show,
            EnableLineWrap,
            Print(RESTORE_TITLE)
        )
        .ok();
        ratatui::try_restore().ok();
    }
}
