//! Taking the terminal over, and giving it back.

use std::{
    io::{self, IsTerminal},
    mem::ManuallyDrop,
};

use anyhow::{Result, ensure};
use crossterm::{
    cursor::Show,
    event::{DisableBracketedPaste, EnableBracketedPaste},
    execute,
};
use ratatui::DefaultTerminal;

pub fn require() -> Result<()> {
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "the console needs a terminal\nOver SSH, add -t. In a script, use the commands in `cordon --help`."
    );
    Ok(())
}

pub struct Screen {
    /// Its own `drop` reports a failure on standard error, which panics after a hang-up.
    pub terminal: ManuallyDrop<DefaultTerminal>,
}

impl Screen {
    /// ratatui's panic hook restores the terminal before the message is printed.
    pub fn enter() -> io::Result<Self> {
        let screen = Self { terminal: ManuallyDrop::new(ratatui::try_init()?) };
        // Pasted text then arrives as one event, and never as keys.
        execute!(io::stdout(), EnableBracketedPaste)?;
        Ok(screen)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // After a hang-up there is nothing left to restore, and nowhere to say so.
        execute!(io::stdout(), DisableBracketedPaste, Show).ok();
        ratatui::try_restore().ok();
    }
}
