//! Takes the terminal over, writes frames to it, and restores it.

use std::{
    io::{self, BufWriter, IsTerminal, Stdout},
    mem::{self, ManuallyDrop},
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
    Frame,
    backend::{Backend, CrosstermBackend},
    buffer::Buffer,
};

use crate::effect::Signal;

const SAVE_TITLE: &str = "\x1b[22;0t";
const RESTORE_TITLE: &str = "\x1b[23;0t";
/// Room for a whole frame. A frame that goes out in one write does not tear on a slow connection.
const OUTPUT_BUFFER_BYTES: usize = 256 << 10;

/// Fails unless both standard input and standard output are a terminal.
pub fn require() -> Result<()> {
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "the console needs a terminal\n\
         Over SSH, add -t. In a script, use the commands in `cordon --help`."
    );
    Ok(())
}

/// The terminal, while the console has it. Dropping this restores the terminal.
pub struct Terminal {
    /// Never dropped: its `drop` reports a failure on standard error, which panics after a hang-up.
    inner: ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    /// The frame that is on the screen.
    shown: Buffer,
}

impl Terminal {
    /// Switches to raw mode and the alternate screen.
    ///
    /// After a panic, ratatui's hook restores the terminal before the message is printed.
    pub fn enter() -> io::Result<Self> {
        // Only the modes and the hook are wanted from this. Its terminal has no large buffer.
        mem::forget(ratatui::try_init()?);

        let output = BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, io::stdout());
        let terminal = Self {
            inner: ManuallyDrop::new(ratatui::Terminal::new(CrosstermBackend::new(output))?),
            shown: Buffer::default(),
        };

        // A bracketed paste arrives as one event, and never as keys.
        execute!(
            io::stdout(),
            EnableBracketedPaste,
            Hide,
            DisableLineWrap,
            Print(SAVE_TITLE)
        )?;
        Ok(terminal)
    }

    /// Draws a frame, and sends the cells that differ from the last. An equal frame sends nothing.
    pub fn draw(&mut self, view: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        self.inner.autoresize()?;
        view(&mut self.inner.get_frame());
        let buffer = self.inner.current_buffer_mut();
        let frame = mem::replace(buffer, Buffer::empty(buffer.area));

        if frame.area != self.shown.area {
            execute!(io::stdout(), Clear(ClearType::All))?;
            self.shown = Buffer::empty(frame.area);
        }

        // Each `draw` places the cursor anew. So if the terminal counts a character's width
        // differently, the cells after that character still land in the right place.
        let changes = self.shown.diff(&frame);
        for cells in changes.split_inclusive(|(.., cell)| has_uncertain_width(cell.symbol())) {
            self.inner.backend_mut().draw(cells.iter().copied())?;
        }

        self.shown = frame;
        self.inner.backend_mut().flush()
    }

    /// Sends a signal to the terminal at once. A redraw takes effect with the next frame.
    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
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

impl Drop for Terminal {
    fn drop(&mut self) {
        // Errors are ignored. After a hang-up there is nothing to restore, and nowhere to say so.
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

fn has_uncertain_width(symbol: &str) -> bool {
    !symbol.is_ascii() && !symbol.starts_with(['─', '│'])
}
