//! Prints to standard output.
//!
//! Text is escaped here, so it is safe for a terminal. A closed pipe is an error and not a panic.

use std::{
    env,
    io::{self, IsTerminal, Write},
};

use anyhow::Result;
use clap::builder::styling::{AnsiColor, Style};
use cordon_console::{
    describe::{Line, Tone},
    text::{is_unsafe, visible},
};
use cordon_proto::v1::{Job, State};
use serde_json::Value;

/// The `--json` flag, which every command that prints data takes.
#[derive(clap::Args, Clone, Copy, Default)]
pub struct Format {
    /// Print JSON instead of text
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Prints where a job stands, as the answer to a command that changed the job.
    pub fn print_job(self, job: &Job) -> Result<()> {
        if self.json {
            return json(&crate::json::job(job));
        }

        let id = job.id;
        let state = job.state().name();
        let mut text = match &job.wait {
            Some(wait) => format!("Job {id} is {state}: {}.", wait.cause),
            None => format!("Job {id} is {state}."),
        };
        if job.state() == State::Publishing {
            text += &format!(" Run `cordon show {id}` to see the result.");
        }
        line(text)
    }
}

/// Prints one line. Control characters in the text are made visible, line feeds included.
pub fn line(text: impl AsRef<str>) -> Result<()> {
    let text = visible(text.as_ref());
    Ok(writeln!(io::stdout(), "{}", text.trim_end())?)
}

/// Prints an empty line.
pub fn blank_line() -> Result<()> {
    line("")
}

/// Prints lines that the console's `describe` has made, in colour if the terminal takes colour.
pub fn lines(lines: &[Line]) -> Result<()> {
    let has_colour = has_colour();
    for line in lines {
        let style = if has_colour {
            style(line.tone)
        } else {
            Style::new()
        };
        let text = visible(&format!("{}{}", line.margin(true), line.text()));
        writeln!(io::stdout(), "{style}{}{style:#}", text.trim_end())?;
    }
    Ok(())
}

fn has_colour() -> bool {
    let is_turned_off = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let is_supported = env::var_os("TERM").is_some_and(|name| name != "dumb");
    io::stdout().is_terminal() && is_supported && !is_turned_off
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Heading | Tone::File => Style::new().bold(),
        Tone::Caution => AnsiColor::Yellow.on_default(),
        Tone::Added | Tone::Good => AnsiColor::Green.on_default(),
        Tone::Removed | Tone::Bad => AnsiColor::Red.on_default(),
        _ => Style::new(),
    }
}

/// Returns the terminal's width, or `None` if standard output is not a terminal.
pub fn columns() -> Option<usize> {
    terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into())
}

/// Prints a value as indented JSON.
pub fn json(value: &Value) -> Result<()> {
    bytes(escape_json(&format!("{value:#}\n")).as_bytes())
}

/// Prints a value as JSON on a single line, for output that is read as a stream.
pub fn json_line(value: &Value) -> Result<()> {
    bytes(escape_json(&format!("{value}\n")).as_bytes())
}

/// Escapes the C1 and bidi controls, which JSON allows as they are. The result parses to the same
/// value, and does no harm on a terminal.
fn escape_json(json: &str) -> String {
    let mut escaped = String::new();
    for character in json.chars() {
        if character == '\n' || !is_unsafe(character) {
            escaped.push(character);
            continue;
        }
        for unit in character.encode_utf16(&mut [0; 2]) {
            escaped += &format!("\\u{unit:04x}");
        }
    }
    escaped
}

/// Prints a patch or a file's content, escaped if standard output is a terminal.
///
/// A file or a pipe gets the exact bytes, so that `git apply` can take them.
pub fn content(content: &[u8]) -> Result<()> {
    if !io::stdout().is_terminal() {
        return bytes(content);
    }
    let text = String::from_utf8_lossy(content);
    let lines: Vec<_> = text.split('\n').map(visible).collect();
    bytes(lines.join("\n").as_bytes())
}

/// Prints bytes with no escaping. The caller must know that they are safe for a terminal.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout();
    stdout.write_all(bytes)?;
    Ok(stdout.flush()?)
}
