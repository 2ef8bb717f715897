//! Questions at a terminal. With `--yes`, each has its suggestion for an answer.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail, ensure};
use cordon_console::text::visible;
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use secrecy::SecretString;
use tokio::task::AbortHandle;

use crate::{output, signals};

/// What a shell reports for a command that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;

pub struct Asker {
    /// At a terminal: the task that gives it back as it was, after a signal.
    restorer: Option<AbortHandle>,
}

impl Asker {
    pub fn new(yes: bool) -> Result<Self> {
        if yes {
            return Ok(Self { restorer: None });
        }
        let settings = tcgetattr(io::stdin()).ok().filter(|_| io::stderr().is_terminal()).context(
            "there is no terminal to ask questions at\nPass --yes, with the flags that `cordon init --help` lists.",
        )?;
        let stop = signals::stop()?;
        let restorer = tokio::spawn(async move {
            stop.await;
            // The terminal may be gone.
            tcsetattr(io::stdin(), OptionalActions::Now, &settings).ok();
            writeln!(io::stderr()).ok();
            std::process::exit(INTERRUPTED)
        });
        Ok(Self {
            restorer: Some(restorer.abort_handle()),
        })
    }

    pub fn is_interactive(&self) -> bool {
        self.restorer.is_some()
    }

    /// `flag` answers it in place of a person. `read` says what is wrong with an answer, and a person is then asked again.
    pub fn text<T>(
        &self,
        (question, flag): (&str, &str),
        given: Option<String>,
        suggestion: Option<String>,
        read: impl Fn(&str) -> Result<T>,
    ) -> Result<T> {
        if given.is_some() || !self.is_interactive() {
            let answer = given.or(suggestion).with_context(|| {
                format!("{question}: there is nothing to suggest\nPass {flag}.")
            })?;
            return read(answer.trim()).with_context(|| flag.to_owned());
        }
        let shown = suggestion
            .as_ref()
            .map(|text| format!(" [{text}]"))
            .unwrap_or_default();
        loop {
            write!(io::stderr(), "{}: ", visible(&format!("{question}{shown}")))?;
            let mut typed = String::new();
            ensure!(
                io::stdin().read_line(&mut typed)? > 0,
                "the questions were broken off\nRun `cordon init` again."
            );
            match Some(typed.trim())
                .filter(|typed| !typed.is_empty())
                .or(suggestion.as_deref())
                .map(&read)
            {
                Some(Ok(value)) => return Ok(value),
                Some(Err(error)) => warn(&error)?,
                None => {}
            }
        }
    }

    /// The first choice is the suggestion.
    pub fn choose<T>(&self, question: &str, mut choices: Vec<(String, T)>) -> Result<T> {
        if !self.is_interactive() || choices.len() == 1 {
            return Ok(choices.swap_remove(0).1);
        }
        output::line(question)?;
        choices
            .iter()
            .zip(1..)
            .try_for_each(|((text, _), number)| output::line(format!("  {number}. {text}")))?;
        let number = self.text(("Choose", ""), None, Some("1".into()), |answer| {
            let number = answer
                .parse()
                .ok()
                .filter(|number| (1..=choices.len()).contains(number));
            number.with_context(|| format!("Type a number from 1 to {}.", choices.len()))
        })?;
        Ok(choices.swap_remove(number - 1).1)
    }

    pub fn confirm(&self, question: &str, suggestion: bool) -> Result<bool> {
        let suggestion = if suggestion { "yes" } else { "no" };
        self.text(
            (question, ""),
            None,
            Some(suggestion.into()),
            |answer| match &*answer.to_lowercase() {
                "y" | "yes" => Ok(true),
                "n" | "no" => Ok(false),
                _ => bail!("Type yes or no."),
            },
        )
    }

    /// `None` if nothing was typed.
    pub fn secret(&self, question: &str) -> Result<Option<SecretString>> {
        write!(io::stderr(), "{} (not shown): ", visible(question))?;
        let typed = console::Term::stderr().read_secure_line()?;
        Ok(Some(typed.trim())
            .filter(|typed| !typed.is_empty())
            .map(Into::into))
    }
}

impl Drop for Asker {
    fn drop(&mut self) {
        self.restorer.iter().for_each(AbortHandle::abort);
    }
}

/// For what goes wrong and is not the end.
pub fn warn(error: &anyhow::Error) -> Result<()> {
    format!("{error:#}")
        .lines()
        .try_for_each(|line| output::line(format!("! {line}")))
}
