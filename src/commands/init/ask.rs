//! Questions at a terminal. With `--yes`, each has its suggestion for an answer.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};
use cordon_console::text::visible;
use dialoguer::{Confirm, Input, Password};
use secrecy::SecretString;

use crate::output;

pub struct Asker {
    pub is_interactive: bool,
}

impl Asker {
    pub fn new(yes: bool) -> Result<Self> {
        ensure!(
            yes || io::stdin().is_terminal() && io::stderr().is_terminal(),
            "there is no terminal to ask questions at\nPass --yes, with the flags that `cordon init --help` lists."
        );
        Ok(Self { is_interactive: !yes })
    }

    /// `flag` answers it in place of a person. `read` says what is wrong with an answer, and a person is then asked again.
    pub fn text<T>(
        &self,
        (question, flag): (&str, &str),
        given: Option<String>,
        suggestion: Option<String>,
        read: impl Fn(&str) -> Result<T>,
    ) -> Result<T> {
        if given.is_some() || !self.is_interactive {
            let answer = given
                .or(suggestion)
                .with_context(|| format!("{question}: there is nothing to suggest\nPass {flag}."))?;
            return read(answer.trim()).with_context(|| flag.to_owned());
        }
        let shown = suggestion.as_ref().map(|text| format!(" [{}]", visible(text))).unwrap_or_default();
        loop {
            let input = Input::<String>::new().with_prompt(format!("{question}{shown}"));
            let typed = input.allow_empty(suggestion.is_some()).interact_text()?;
            let answer = suggestion.as_ref().filter(|_| typed.trim().is_empty()).unwrap_or(&typed);
            match read(answer.trim()) {
                Ok(value) => return Ok(value),
                Err(error) => {
                    format!("{error:#}").lines().try_for_each(|line| output::line(format!("  {line}")))?
                }
            }
        }
    }

    /// The first choice is the suggestion.
    pub fn choose<T>(&self, question: &str, mut choices: Vec<(String, T)>) -> Result<T> {
        if !self.is_interactive || choices.len() == 1 {
            return Ok(choices.swap_remove(0).1);
        }
        output::line(question)?;
        choices
            .iter()
            .zip(1..)
            .try_for_each(|((text, _), number)| output::line(format!("  {number}. {text}")))?;
        let number = self.text(("Choose", ""), None, Some("1".into()), |answer| {
            let number = answer.parse().ok().filter(|number| (1..=choices.len()).contains(number));
            number.with_context(|| format!("Type a number from 1 to {}.", choices.len()))
        })?;
        Ok(choices.swap_remove(number - 1).1)
    }

    pub fn confirm(&self, question: &str, suggestion: bool) -> Result<bool> {
        if !self.is_interactive {
            return Ok(suggestion);
        }
        Ok(Confirm::new()
            .with_prompt(visible(question))
            .default(suggestion)
            .wait_for_newline(true)
            .interact()?)
    }

    /// `None` if nothing was typed.
    pub fn secret(&self, question: &str) -> Result<Option<SecretString>> {
        let input = Password::new().with_prompt(format!("{question} (not shown)")).report(false);
        let typed = input.allow_empty_password(true).interact()?;
        Ok(Some(typed.trim()).filter(|typed| !typed.is_empty()).map(Into::into))
    }
}
