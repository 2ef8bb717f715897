//! A service that a repository's file names, and the rules for what may be copied from that file.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use cordon_daemon::config::{service_variable_problem, variable_problem};
use serde_json::Value;

use super::yaml;

/// Stands for a part of a text that the file does not give, such as a secret. No variable or
/// argument can hold this character, and a text that has it is never copied.
pub const UNKNOWN: char = '\0';
/// The longest text that is copied, in bytes.
pub const MAX_TEXT: usize = 2000;
/// The most variables, words or ports that are read from one list.
pub const MAX_ITEMS: usize = 64;

const MAX_NAME: usize = 32;
const MAX_IMAGE: usize = 255;
const MAX_NOTES: usize = 12;

/// Variables, by name.
pub type Variables = BTreeMap<String, String>;

/// Replaces the references in a text, as the file's own format defines them. It puts [`UNKNOWN`]
/// in place of one that the file does not answer.
pub type Resolve<'a> = &'a dyn Fn(&str) -> String;

/// A service that the operator may accept.
#[derive(Debug, Default, PartialEq)]
pub struct Suggestion {
    /// A name that the config takes.
    pub name: String,
    /// The image as the file names it, which is usually by a tag. It is safe as a shell's word.
    pub image: String,
    /// The file that names the service, with the job if it is a workflow.
    pub source: String,
    /// An empty list takes the image's own entry point away.
    pub entrypoint: Option<Vec<String>>,
    pub command: Vec<String>,
    pub env: Variables,
    pub ready: Vec<String>,
    pub ports: Vec<Port>,
    /// The variables with which the tests find the service. They are for the steps.
    pub pointers: Variables,
    /// Sentences about what was not carried over.
    pub notes: Vec<String>,
}

/// A port that a service listens on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Port {
    pub inside: u16,
    /// The host's port that the file maps to it, if the file fixes one.
    pub outside: Option<u16>,
}

impl Suggestion {
    /// Starts a suggestion. It fails unless `image` is plainly the name of an image.
    pub fn new(name: &str, image: &str, source: &str) -> Result<Self> {
        let name = config_name(name);
        ensure!(
            !image.contains(UNKNOWN),
            "{name} in {source} is left out, because its image depends on a variable"
        );

        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
        let is_an_image = image.starts_with(|c: char| c.is_ascii_alphanumeric())
            && image.chars().all(is_allowed)
            && image.len() <= MAX_IMAGE;
        ensure!(
            is_an_image,
            "{name} in {source} is left out, because its `image` is not the name of an image"
        );

        Ok(Self {
            name,
            image: image.into(),
            source: source.into(),
            ..Self::default()
        })
    }

    /// Returns the image's name without its registry, owner and version, such as `postgres`.
    pub fn program(&self) -> &str {
        let name = self.image.split('@').next().unwrap_or_default();
        let last_part = name.rsplit('/').next().unwrap_or_default();
        last_part.split(':').next().unwrap_or_default()
    }

    /// Adds a sentence for the operator, unless it is there already.
    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if self.notes.contains(&note) || self.notes.len() > MAX_NOTES {
            return;
        }
        if self.notes.len() == MAX_NOTES {
            self.notes.push("There is more: read the file.".into());
        } else {
            self.notes.push(note);
        }
    }

    /// Copies the service's own variables, as far as there are not too many.
    pub fn add_variables(&mut self, mut variables: impl Iterator<Item = (String, String)>) {
        for (name, value) in variables.by_ref().take(MAX_ITEMS) {
            self.add_variable(&name, &value);
        }
        if variables.next().is_some() {
            self.note(format!("Only its first {MAX_ITEMS} variables are read."));
        }
    }

    /// Copies a variable of the service itself, or notes why it is not copied.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        if self.may_copy(name, value, service_variable_problem) {
            self.env.insert(name.into(), value.into());
        }
    }

    /// Copies a variable for the steps, or notes why it is not copied.
    pub fn add_pointer(&mut self, name: &str, value: &str) {
        if self.pointers.len() < MAX_ITEMS && self.may_copy(name, value, variable_problem) {
            self.pointers.insert(name.into(), value.into());
        }
    }

    fn may_copy(
        &mut self,
        name: &str,
        value: &str,
        config_problem: fn(&str, &str) -> Option<String>,
    ) -> bool {
        if name != excerpt(name) || name.contains(UNKNOWN) {
            self.note("A variable is left out, because its name is too long or is not given.");
            return false;
        }
        let Some(problem) = text_problem(value).or_else(|| config_problem(name, value)) else {
            return true;
        };
        self.note(format!("{name} is left out: {problem}."));
        false
    }

    /// Copies the command, which is a list of words or one line to be split as a shell would.
    pub fn set_command(&mut self, command: &Value, resolve: Resolve<'_>) {
        self.command = self
            .command_line("command", command, resolve)
            .unwrap_or_default();
    }

    /// Copies the entry point, if there is one. Call this after [`Self::set_command`].
    pub fn set_entrypoint(&mut self, entrypoint: &Value, resolve: Resolve<'_>) {
        if entrypoint.is_null() {
            return;
        }
        self.entrypoint = self.command_line("entry point", entrypoint, resolve);
        if self.entrypoint.is_none() && !self.command.is_empty() {
            self.command.clear();
            self.note("Its command is left out too, since it is for that entry point.");
        }
    }

    fn command_line(
        &mut self,
        what: &str,
        value: &Value,
        resolve: Resolve<'_>,
    ) -> Option<Vec<String>> {
        let words = match value {
            Value::String(line) => shell_words::split(&resolve(line)),
            list => Ok(words(list, resolve)),
        };
        let Ok(words) = words else {
            self.note(format!("Its {what} is left out: a quote is not closed."));
            return None;
        };
        self.copied(what, words)
    }

    /// Copies a health check that is a list of words.
    pub fn set_ready(&mut self, words: Vec<String>) {
        self.ready = self.copied("health check", words).unwrap_or_default();
    }

    /// Copies a health check that is a line for a shell.
    pub fn set_ready_script(&mut self, script: &str) {
        if !script.trim().is_empty() {
            self.set_ready(vec!["sh".into(), "-c".into(), script.trim().into()]);
        }
    }

    /// Returns all the words of a command, or `None` if any of them may not be copied.
    fn copied(&mut self, what: &str, words: Vec<String>) -> Option<Vec<String>> {
        let word_problem = |word: &String| {
            // The config's check of a variable is the one that recognises a credential.
            let is_refused = || service_variable_problem("WORD", word).is_some();
            text_problem(word).or_else(|| is_refused().then(|| "it may hold a credential".into()))
        };
        let problem = if words.len() > MAX_ITEMS {
            Some(format!("it has more than {MAX_ITEMS} words"))
        } else if words.first().is_some_and(|first| first.trim().is_empty()) {
            Some("its first word is empty".into())
        } else {
            words.iter().find_map(word_problem)
        };

        let Some(problem) = problem else {
            return Some(words);
        };
        self.note(format!("Its {what} is left out: {problem}."));
        None
    }

    /// Notes that the file gives the service files from the host.
    pub fn note_mount(&mut self) {
        self.note("Its mounts are left out: a service gets no file of the host or the checkout.");
    }

    /// Reads a port such as `5432`, `5433:5432` or `127.0.0.1:5433:5432/tcp`. A range is ignored.
    pub fn add_port(&mut self, mapping: &str) {
        let without_protocol = mapping.split('/').next().unwrap_or_default();
        let mut numbers = without_protocol.rsplit(':').map(|part| part.parse().ok());
        let Some(inside) = numbers.next().flatten() else {
            return;
        };
        let outside = numbers.next().flatten();
        self.ports.push(Port { inside, outside });

        if let Some(outside) = outside
            && outside != inside
        {
            self.note(format!(
                "The file maps port {outside} to {inside}. Cordon maps no ports, so use {inside}."
            ));
        }
    }
}

/// Returns the words of a list. It reads one more than may be copied, so that the excess shows.
pub fn words(list: &Value, resolve: Resolve<'_>) -> Vec<String> {
    let items = yaml::items(list).take(MAX_ITEMS + 1);
    items.map(|item| resolved(item, resolve)).collect()
}

/// Returns the names and values of a map of variables.
pub fn variables(map: &Value, resolve: Resolve<'_>) -> impl Iterator<Item = (String, String)> {
    yaml::entries(map).map(move |(name, value)| (name.clone(), resolved(value, resolve)))
}

/// Splits `NAME=VALUE`. A name alone would take the host's value, which is [`UNKNOWN`].
pub fn split_variable(text: &str) -> (String, String) {
    match text.split_once('=') {
        Some((name, value)) => (name.into(), value.into()),
        None => (text.into(), UNKNOWN.into()),
    }
}

/// Returns a value's text with its references replaced. A value with no text is [`UNKNOWN`].
pub fn resolved(value: &Value, resolve: Resolve<'_>) -> String {
    yaml::text(value).map_or(UNKNOWN.into(), |text| resolve(&text))
}

/// Returns as much of a name from the repository as a message should show.
pub fn excerpt(name: &str) -> &str {
    &name[..name.floor_char_boundary(100)]
}

fn text_problem(text: &str) -> Option<String> {
    if text.contains(UNKNOWN) {
        Some("it depends on a secret or a variable".into())
    } else if text.len() > MAX_TEXT {
        Some(format!("it is longer than {MAX_TEXT} bytes"))
    } else {
        None
    }
}

/// Returns the nearest name that the config takes for a service.
fn config_name(name: &str) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut name = excerpt(name)
        .to_ascii_lowercase()
        .replace(|c| !is_allowed(c), "-");
    if !name.starts_with(|c: char| c.is_ascii_lowercase()) {
        name.insert_str(0, "service-");
    }
    name.truncate(MAX_NAME);
    name
}

/// Returns a service's name with a number at its end, and no longer than the config allows.
pub fn numbered(name: &str, number: usize) -> String {
    let ending = format!("-{number}");
    let kept = name.len().min(MAX_NAME - ending.len());
    format!("{}{ending}", &name[..kept])
}
