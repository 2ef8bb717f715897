//! Reads the services of a Compose file.

use anyhow::Result;
use serde_json::Value;

use super::{
    suggestion::{MAX_ITEMS, Suggestion, UNKNOWN, resolved, split_variable, variables, words},
    yaml,
};

/// Returns each service of the file that is not the project itself, or why it is left out.
pub fn services(file: &Value, path: &str) -> Vec<Result<Suggestion>> {
    let all = || yaml::entries(&file["services"]).take(MAX_ITEMS);

    // One service often builds an image that others, such as a queue's worker, then run.
    let built_images: Vec<_> = all()
        .filter(|(_, service)| !service["build"].is_null())
        .map(|(_, service)| &service["image"])
        .collect();

    all()
        .filter(|(_, service)| !service["image"].is_null())
        .filter(|(_, service)| !built_images.contains(&&service["image"]))
        .filter(|(_, service)| !mounted_paths(service).any(|path| is_the_checkout(&path)))
        .map(|(name, service)| suggest(name, service, path))
        .collect()
}

fn suggest(name: &str, service: &Value, path: &str) -> Result<Suggestion> {
    let image = resolved(&service["image"], &interpolate);
    let mut suggestion = Suggestion::new(name, &image, path)?;

    read_environment(&service["environment"], &mut suggestion);
    read_health_check(&service["healthcheck"], &mut suggestion);
    suggestion.set_command(&service["command"], &interpolate);
    suggestion.set_entrypoint(&service["entrypoint"], &interpolate);
    for port in yaml::items(&service["ports"]).take(MAX_ITEMS) {
        suggestion.add_port(&port_mapping(port));
    }

    let mounts_files = mounted_paths(service).next().is_some()
        || !service["configs"].is_null()
        || !service["secrets"].is_null();
    if mounts_files {
        suggestion.note_mount();
    }
    for key in ["env_file", "extends"] {
        if !service[key].is_null() {
            suggestion.note(format!("Its `{key}` is not read."));
        }
    }
    Ok(suggestion)
}

/// Reads a map, or a list of `NAME=VALUE`.
fn read_environment(environment: &Value, suggestion: &mut Suggestion) {
    let lines = yaml::items(environment).map(|line| resolved(line, &interpolate));
    let listed = lines.map(|line| split_variable(&line));
    suggestion.add_variables(variables(environment, &interpolate).chain(listed));
}

fn read_health_check(check: &Value, suggestion: &mut Suggestion) {
    if check["disable"] == true {
        return;
    }
    if let Some(script) = check["test"].as_str() {
        return suggestion.set_ready_script(&interpolate(script));
    }

    match words(&check["test"], &interpolate).split_first() {
        Some((kind, script)) if kind == "CMD-SHELL" => {
            suggestion.set_ready_script(&script.join(" "))
        }
        Some((kind, command)) if kind == "CMD" => suggestion.set_ready(command.to_vec()),
        _ => {}
    }
}

/// Returns a port in the short form, whichever form the file uses.
fn port_mapping(port: &Value) -> String {
    if !port.is_object() {
        return resolved(port, &interpolate);
    }
    let outside = resolved(&port["published"], &interpolate);
    let inside = resolved(&port["target"], &interpolate);
    format!("{outside}:{inside}")
}

/// Returns the host's paths that a service mounts. A named volume is no such path.
fn mounted_paths(service: &Value) -> impl Iterator<Item = String> {
    yaml::items(&service["volumes"]).filter_map(|volume| {
        let source = match volume.as_str() {
            Some(short_form) => short_form.split_once(':')?.0,
            None => volume["source"].as_str()?,
        };
        source
            .starts_with(['.', '/', '~', '$'])
            .then(|| source.into())
    })
}

/// A service that mounts the whole checkout runs the project's own code.
fn is_the_checkout(path: &str) -> bool {
    [".", "$PWD", "${PWD}"].contains(&path.trim_end_matches('/'))
}

/// Replaces each `${NAME:-default}` with its default, and `$$` with `$`.
///
/// No variable has a value here. The operator's environment and `.env` are never read, or a
/// repository could have their secrets copied into a service.
fn interpolate(text: &str) -> String {
    let is_in_a_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut result = String::new();
    let mut open_defaults = 0;
    let mut rest = text;

    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];

        if character == '}' && open_defaults > 0 {
            open_defaults -= 1;
        } else if character != '$' {
            result.push(character);
        } else if let Some(after) = rest.strip_prefix('$') {
            result.push('$');
            rest = after;
        } else if let Some(reference) = rest.strip_prefix('{') {
            let operator = reference.trim_start_matches(is_in_a_name);
            let Some(default) = operator.strip_prefix(":-").or(operator.strip_prefix('-')) else {
                result.push(UNKNOWN);
                rest = operator.split_once('}').map_or("", |(_, after)| after);
                continue;
            };
            open_defaults += 1;
            rest = default;
        } else if rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            result.push(UNKNOWN);
            rest = rest.trim_start_matches(is_in_a_name);
        } else {
            result.push('$');
        }
    }

    if open_defaults > 0 {
        result.push(UNKNOWN);
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_gives_its_default_and_never_the_operators_value() {
        for (text, expected) in [
            ("postgres:${VERSION:-16}-alpine", "postgres:16-alpine"),
            ("${PATH-plain}", "plain"),
            ("${A:-${B:-inner}é}}", "inneré}"),
            ("${A:-}", ""),
            ("$$USER and $${USER}", "$USER and ${USER}"),
            ("costs 5$ or $5", "costs 5$ or $5"),
            ("a $PATH b", "a \0 b"),
            ("${PATH}:5432", "\0:5432"),
            ("${PATH:?set it}", "\0"),
            ("${PATH:+other}", "\0"),
            ("${A:-$PATH}", "\0"),
            ("${A:-open", "open\0"),
        ] {
            assert_eq!(interpolate(text), expected, "{text}");
        }
    }
}
