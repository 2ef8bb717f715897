//! Asks questions at a terminal. With `--yes`, each question gets its suggested answer.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail, ensure};
use cordon_console::text::visible;
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use secrecy::SecretString;
use tokio::task::AbortHandle;

use crate::{output, signals};

/// The exit status that a shell reports for a command that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;

/// A question that a person answers at a terminal, or a script answers with a flag.
#[derive(Clone, Copy)]
pub struct Question {
    /// The prompt, with no colon at its end.
    pub text: &'static str,
    /// The flag that answers it, such as `--repo`. Errors name this flag.
    pub flag: &'static str,
}

/// Gets answers from a person, or from flags and suggestions.
///
/// While an interactive asker exists, a signal restores the terminal and exits the process.
pub struct Asker {
    /// The task that waits for that signal. There is none with `--yes`.
    restorer: Option<AbortHandle>,
}

impl Asker {
    /// Returns an asker that asks nothing if `yes` is set. Otherwise it needs a terminal.
    pub fn new(yes: bool) -> Result<Self> {
        if yes {
            return Ok(Self { restorer: None });
        }

        let settings = match tcgetattr(io::stdin()) {
            Ok(settings) if io::stderr().is_terminal() => settings,
            _ => bail!(
                "there is no terminal to ask questions at\n\
                 Pass --yes, with the flags that `cordon init --help` lists."
            ),
        };

        let stop = signals::stop()?;
        let restorer = tokio::spawn(async move {
            stop.await;
            // The terminal may be gone, so these can fail.
            tcsetattr(io::stdin(), OptionalActions::Now, &settings).ok();
            writeln!(io::stderr()).ok();
            std::process::exit(INTERRUPTED)
        });
        Ok(Self {
            restorer: Some(restorer.abort_handle()),
        })
    }

    /// Returns whether a person is there to answer.
    pub fn is_interactive(&self) -> bool {
        self.restorer.is_some()
    }

    /// Returns the answer to a question, as `parse` reads it.
    ///
    /// `given` is the flag's value, which spares the question. If `parse` refuses what a person
    /// typed, the person is asked again. If it refuses any other answer, that is an error.
    pub fn parsed<T>(
        &self,
        question: Question,
        given: Option<String>,
        suggestion: Option<String>,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<T> {
        let Question { text, flag } = question;
        if given.is_none() && self.is_interactive() {
            return prompt(text, suggestion.as_deref(), parse);
        }

        let answer = given
            .or(suggestion)
            .with_context(|| format!("{text}: there is no answer to suggest\nPass {flag}."))?;
        parse(answer.trim()).context(flag)
    }

    /// Returns the answer to a question, like [`Self::parsed`], but accepts any text.
    pub fn text(
        &self,
        question: Question,
        given: Option<String>,
        suggestion: Option<String>,
    ) -> Result<String> {
        self.parsed(question, given, suggestion, |text| Ok(text.to_owned()))
    }

    /// Returns the value of the chosen label. There must be a first choice, which is suggested.
    pub fn choose<T>(&self, question: &str, mut choices: Vec<(String, T)>) -> Result<T> {
        let count = choices.len();
        let mut number = 1;

        if self.is_interactive() && count > 1 {
            output::line(question)?;
            for (index, (label, _)) in choices.iter().enumerate() {
                output::line(format!("  {}. {label}", index + 1))?;
            }
            number = prompt("Choose", Some("1"), |answer| match answer.parse() {
                Ok(number) if (1..=count).contains(&number) => Ok(number),
                _ => bail!("Type a number from 1 to {count}."),
            })?;
        }

        let (_, value) = choices.swap_remove(number - 1);
        Ok(value)
    }

    /// Returns the answer to a question of yes or no.
    pub fn confirm(&self, question: &str, suggestion: bool) -> Result<bool> {
        if !self.is_interactive() {
            return Ok(suggestion);
        }

        let suggestion = if suggestion { "yes" } else { "no" };
        prompt(question, Some(suggestion), |answer| {
            match answer.to_lowercase().as_str() {
                "y" | "yes" => Ok(true),
                "n" | "no" => Ok(false),
                _ => bail!("Type yes or no."),
            }
        })
    }

    /// Reads a secret from the terminal without showing it. Returns `None` if nothing was typed.
    pub fn secret(&self, question: &str) -> Result<Option<SecretString>> {
        write!(io::stderr(), "{} (not shown): ", visible(question))?;
        let typed = console::Term::stderr().read_secure_line()?;

        match typed.trim() {
            "" => Ok(None),
            secret => Ok(Some(secret.into())),
        }
    }
}

impl Drop for Asker {
    fn drop(&mut self) {
        if let Some(restorer) = &self.restorer {
            restorer.abort();
        }
    }
}

/// Asks at the terminal until `parse` accepts an answer. An empty line takes the suggestion.
fn prompt<T>(
    question: &str,
    suggestion: Option<&str>,
    parse: impl Fn(&str) -> Result<T>,
) -> Result<T> {
    let prompt = match suggestion {
        Some(suggestion) => format!("{question} [{suggestion}]"),
        None => question.to_owned(),
    };

    loop {
        write!(io::stderr(), "{}: ", visible(&prompt))?;
        let mut typed = String::new();
        let length = io::stdin().read_line(&mut typed)?;
        ensure!(
            length > 0,
            "the input ended before every question was answered\nRun `cordon init` again."
        );

        let answer = match (typed.trim(), suggestion) {
            ("", Some(suggestion)) => suggestion,
            ("", None) => continue,
            (typed, _) => typed,
        };
        match parse(answer) {
            Ok(value) => return Ok(value),
            Err(error) => warn(&error)?,
        }
    }
}

/// Prints an error from which `init` can go on, with `!` before each line.
pub fn warn(error: &anyhow::Error) -> Result<()> {
    for line in format!("{error:#}").lines() {
        output::line(format!("! {line}"))?;
    }
    Ok(())
}
