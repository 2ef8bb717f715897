//! Adds a repository to a config that is already there.
//!
//! The repository's tables go at the end of the file, so no byte that the operator wrote changes.
//! They set only what differs from the tables at the top of the config.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use cordon_daemon::config::{self, Repo, Source};
use toml::Value;

use super::{
    draft::{Draft, key, paragraphs},
    existing::{Existing, is_same_api},
    project::{Home, Project},
    services,
};

/// Fails if the config has the project already, or can take no more repositories. A repository on
/// disk whose name is only taken by another repository gets a number after its name.
pub fn make_room(project: &mut Project, existing: &Existing) -> Result<()> {
    let repos = &existing.config.repos;
    let is_the_project = |repo: &&Repo| match (&project.home, &repo.source) {
        (Home::Disk(path), Source::Local(other)) => is_same_directory(path, other),
        (Home::Disk(_), Source::Forge { .. }) => false,
        (Home::Forge(_), _) => repo.name.eq_ignore_ascii_case(&project.name),
    };
    if let Some(repo) = repos.iter().find(is_the_project) {
        bail!(
            "{} has {} already, and is left as it is\n\
             Name another repository with --repo. To start again, pass --force.",
            existing.config.file.display(),
            repo.name
        );
    }

    ensure!(
        takes_more_tables(&read(existing)?),
        "the repositories in {} are written as `repo = [...]`, to which nothing can be added\n\
         Write each of them as a [[repo]] table, and run this command again.",
        existing.config.file.display()
    );

    let is_taken = |name: &str| {
        repos
            .iter()
            .any(|repo| repo.name.eq_ignore_ascii_case(name))
    };
    let plain_name = project.name.clone();
    let mut count = 1;
    while is_taken(&project.name) {
        count += 1;
        project.name = format!("{plain_name}-{count}");
    }
    Ok(())
}

fn takes_more_tables(text: &str) -> bool {
    let longer = format!("{}\n[[repo]]", text.trim_start_matches('\u{feff}'));
    longer.parse::<toml::Table>().is_ok()
}

fn is_same_directory(one: &Path, other: &Path) -> bool {
    let real = |path: &Path| path.canonicalize().unwrap_or(path.into());
    real(one) == real(other)
}

/// Returns the text that the file has now, followed by the repository's tables.
///
/// The file is read again each time, because the operator may edit it while an image is built.
pub fn text(draft: &Draft, existing: &Existing, image: &str) -> Result<String> {
    Ok(append(read(existing)?, &tables(draft, existing, image)))
}

fn read(existing: &Existing) -> Result<String> {
    let file = &existing.config.file;
    fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
}

/// Appends lines after a blank line, with the line endings that `text` has.
fn append(mut text: String, lines: &str) -> String {
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    while !text.ends_with(&ending.repeat(2)) && !text.ends_with("\n\n") {
        text += ending;
    }
    text + &lines.replace('\n', ending)
}

fn tables(draft: &Draft, existing: &Existing, image: &str) -> String {
    let mut repo = draft.repo_section();
    let mut sandbox = sandbox_keys(draft, existing, image);

    // An operator who wrote that workers get no network still means that. Only `setup` gets one.
    let registries = draft.project.registries();
    if existing.inherited_text("sandbox", "network") != Some("none") {
        sandbox.extend(network_keys(&registries, existing));
    } else if draft.sets_up() {
        repo.push(key("setup_allow", registries));
    }

    let model = draft.model.iter().flat_map(|model| model.keys.clone());
    let mut sections = vec![
        repo,
        table("github", forge_keys(draft, existing)),
        table("worker", worker_keys(draft, existing)),
        table("model", model.collect()),
        table("sandbox", sandbox),
    ];
    sections.extend(services::sections(&draft.services));
    paragraphs(&sections)
}

fn forge_keys(draft: &Draft, existing: &Existing) -> Vec<String> {
    let (Home::Forge(forge), Some(identity)) = (&draft.project.home, &draft.identity) else {
        return Vec::new();
    };

    let api = forge.api();
    if !is_same_api(&api, &existing.inherited_api()) {
        // The identity is always named too, so that no other forge's secret is sent there.
        return vec![key("api_url", api.as_str()), identity.clone()];
    }
    if *identity != existing.inherited_identity() {
        return vec![identity.clone()];
    }
    Vec::new()
}

fn worker_keys(draft: &Draft, existing: &Existing) -> Vec<String> {
    let mut wanted = vec![("harness", Value::from(draft.agent.harness.to_string()))];
    if let Some(command) = &draft.agent.command {
        wanted.push(("command", command.clone().into()));
    }
    not_inherited(existing, "worker", wanted)
}

fn sandbox_keys(draft: &Draft, existing: &Existing, image: &str) -> Vec<String> {
    let mut wanted = vec![("image", Value::from(image))];

    // `init` never sets a repository up without a sandbox. It leaves an inherited microVM alone.
    if existing.inherited_text("sandbox", "executor") == Some("host") {
        wanted.push(("executor", "oci".into()));
    }
    let is_found_anyway = existing.inherited("sandbox", "engine").is_none()
        && config::default_engine().is_ok_and(|default| default == draft.engine);
    if !is_found_anyway {
        wanted.push(("engine", draft.engine_address().into()));
    }
    not_inherited(existing, "sandbox", wanted)
}

/// Returns the keys that let the repository's workers reach `registries`.
fn network_keys(registries: &[&str], existing: &Existing) -> Vec<String> {
    let network = existing.inherited_text("sandbox", "network");
    if registries.is_empty() || network == Some("unrestricted") {
        return Vec::new();
    }

    // A repository's `allow` replaces the inherited list, so the entries of that list are repeated.
    let inherited = existing.inherited("sandbox", "allow");
    let inherited = inherited.and_then(Value::as_array).into_iter().flatten();
    let mut allow = registries.to_vec();
    for entry in inherited.filter_map(Value::as_str) {
        if !allow.contains(&entry) {
            allow.push(entry);
        }
    }

    let wanted = vec![("network", "allowlist".into()), ("allow", allow.into())];
    not_inherited(existing, "sandbox", wanted)
}

/// Returns a line for each wanted key to which `table`, at the top, gives another value or none.
fn not_inherited(existing: &Existing, table: &str, wanted: Vec<(&str, Value)>) -> Vec<String> {
    wanted
        .into_iter()
        .filter(|(name, value)| existing.inherited(table, name) != Some(value))
        .map(|(name, value)| key(name, value))
        .collect()
}

/// Returns the lines of `[repo.NAME]`, or no lines if that table would be empty.
fn table(name: &str, mut keys: Vec<String>) -> Vec<String> {
    if !keys.is_empty() {
        keys.insert(0, format!("[repo.{name}]"));
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_lines_follow_one_blank_line_and_end_as_the_old_ones_do() {
        for (old, expected) in [
            ("a = 1", "a = 1\n\nb\nc\n"),
            ("a = 1\n", "a = 1\n\nb\nc\n"),
            ("a = 1\n\n", "a = 1\n\nb\nc\n"),
            ("a = 1\r\n# end", "a = 1\r\n# end\r\n\r\nb\r\nc\r\n"),
        ] {
            assert_eq!(append(old.into(), "b\nc\n"), expected);
        }
    }
}
