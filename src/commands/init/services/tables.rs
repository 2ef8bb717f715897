//! Writes services as TOML. Whatever text a repository gave, each line here stays one line.

use std::collections::BTreeSet;

use cordon_console::text::{is_unsafe, visible};
use cordon_daemon::admin::PinnedImage;

use super::suggestion::Suggestion;

const VARIABLES_HEADER: &str = "[repo.sandbox.env]";

/// A service that goes into the config.
pub struct Choice {
    pub suggestion: Suggestion,
    /// The image of a service that the operator has accepted. With none, it is only comments.
    pub image: Option<PinnedImage>,
}

/// Returns the sections that end a repository's part of the config: one for each service, and one
/// for the variables that point at them.
pub fn sections(choices: &[Choice]) -> Vec<Vec<String>> {
    let mut sections: Vec<_> = choices.iter().map(service_section).collect();
    sections.push(variables_section(choices));
    sections
}

/// Returns all that accepting a suggestion would put into the config, for the operator to read.
pub fn preview(suggestion: &Suggestion) -> Vec<String> {
    let mut lines = table(suggestion, &suggestion.image);
    if !suggestion.pointers.is_empty() {
        lines.push(VARIABLES_HEADER.into());
        lines.extend(suggestion.pointers.iter().map(assignment));
    }
    lines
}

fn service_section(Choice { suggestion, image }: &Choice) -> Vec<String> {
    let tag = &suggestion.image;
    let mut lines = vec![comment(&format!("{tag}, from {}.", suggestion.source))];
    lines.extend(suggestion.notes.iter().map(|note| comment(note)));

    if let Some(image) = image {
        lines.extend(table(suggestion, &image.to_string()));
        return lines;
    }

    lines.extend([
        comment("To use it, uncomment the table, and set `image` to the id that this prints:"),
        comment(&format!(
            "  docker pull {tag} && docker image inspect --format '{{{{.Id}}}}' {tag}"
        )),
    ]);
    lines.extend(
        table(suggestion, tag)
            .iter()
            .map(|line| commented_out(line)),
    );
    lines
}

fn table<'a>(suggestion: &'a Suggestion, image: &str) -> Vec<String> {
    let mut lines = vec![
        "[[repo.service]]".into(),
        format!("name = {}", quoted(&suggestion.name)),
        format!("image = {}", quoted(image)),
    ];
    let if_any = |words: &'a Vec<String>| Some(words).filter(|words| !words.is_empty());
    let commands = [
        ("entrypoint", suggestion.entrypoint.as_ref()),
        ("command", if_any(&suggestion.command)),
        ("ready", if_any(&suggestion.ready)),
    ];
    for (key, words) in commands {
        if let Some(words) = words {
            let words: Vec<_> = words.iter().map(|word| quoted(word)).collect();
            lines.push(format!("{key} = [{}]", words.join(", ")));
        }
    }

    let variables = suggestion.env.iter().map(assignment);
    lines.extend(variables.map(|line| format!("env.{line}")));
    lines
}

/// A variable is on if its service is, and if no service before has set the same one.
fn variables_section(choices: &[Choice]) -> Vec<String> {
    let mut names_in_use = BTreeSet::new();
    let mut lines = Vec::new();

    for Choice { suggestion, image } in choices {
        if !suggestion.pointers.is_empty() {
            lines.push(comment(&format!("For the service {}.", suggestion.name)));
        }
        for variable @ (name, _) in &suggestion.pointers {
            let line = assignment(variable);
            let is_on = image.is_some() && names_in_use.insert(name);
            lines.push(if is_on { line } else { commented_out(&line) });
        }
    }

    if !names_in_use.is_empty() {
        lines.insert(0, VARIABLES_HEADER.into());
    } else if !lines.is_empty() {
        lines.insert(0, commented_out(VARIABLES_HEADER));
    }
    lines
}

fn assignment((name, value): (&String, &String)) -> String {
    let is_bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let key = if is_bare { name.clone() } else { quoted(name) };
    format!("{key} = {}", quoted(value))
}

/// Returns a TOML string on one line, with nothing in it that an editor would hide.
///
/// The `toml` crate would write a line feed as it is, which would end a comment.
fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '\n' => quoted += "\\n",
            _ if is_unsafe(character) => quoted += &format!("\\U{:08X}", u32::from(character)),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}

/// Returns a comment that is prose. It has two marks, so it stays one when its block loses one.
fn comment(text: &str) -> String {
    format!("## {}", visible(text))
}

fn commented_out(line: &str) -> String {
    format!("# {line}")
}
