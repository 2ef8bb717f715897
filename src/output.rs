//! Printing. Whatever goes through here is safe for a terminal, and a closed pipe is no panic.

use std::{
    env,
    io::{self, IsTerminal, Write},
};

use anyhow::Result;
use clap::{
    Args,
    builder::styling::{AnsiColor, Style},
};
use cordon_console::{
    describe::{Line, Tone},
    text::{is_unsafe, visible},
};
use cordon_proto::v1::{Job, State};
use serde_json::Value;

#[derive(Args, Clone, Copy, Default)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// The answer to a command that changed a job.
    pub fn job(self, job: &Job) -> Result<()> {
        if self.json {
            return json(&crate::json::job(job));
        }
        let wait = job
            .wait
            .as_ref()
            .map(|wait| format!(": {}", wait.cause))
            .unwrap_or_default();
        let more = if job.state() == State::Publishing {
            format!(" `cordon show {}` says how it goes.", job.id)
        } else {
            String::new()
        };
        line(format!(
            "Job {} is {}{wait}.{more}",
            job.id,
            job.state().name()
        ))
    }
}

pub fn line(text: impl AsRef<str>) -> Result<()> {
    Ok(writeln!(
        io::stdout(),
        "{}",
        visible(text.as_ref()).trim_end()
    )?)
}

/// In colour, on a terminal that takes it.
pub fn lines(lines: &[Line]) -> Result<()> {
    let has_colour = io::stdout().is_terminal()
        && env::var_os("NO_COLOR").is_none_or(|set| set.is_empty())
        && env::var_os("TERM").is_some_and(|name| name != "dumb");
    lines.iter().try_for_each(|each| {
        let style = if has_colour {
            style(each.tone)
        } else {
            Style::new()
        };
        Ok(writeln!(
            io::stdout(),
            "{style}{}{style:#}",
            visible(&format!("{}{}", each.margin(true), each.text())).trim_end()
        )?)
    })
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

/// The terminal's width, if the output is one.
pub fn columns() -> Option<usize> {
    terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into())
}

pub fn json(value: &Value) -> Result<()> {
    escaped(&format!("{value:#}\n"))
}

pub fn json_line(value: &Value) -> Result<()> {
    escaped(&format!("{value}\n"))
}

/// JSON allows C1 and bidi controls as they are. Escaped, they parse the same and do no harm.
fn escaped(json: &str) -> Result<()> {
    let mut text = String::new();
    for c in json.chars() {
        if c != '\n' && is_unsafe(c) {
            text.extend(
                c.encode_utf16(&mut [0; 2])
                    .iter()
                    .map(|unit| format!("\\u{unit:04x}")),
            );
        } else {
            text.push(c);
        }
    }
    bytes(text.as_bytes())
}

/// For what the caller has made safe, or what must stay exact.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout();
    stdout.write_all(bytes)?;
    Ok(stdout.flush()?)
}
