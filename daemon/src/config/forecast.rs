//! Finds the settings of a valid config that are sure to fail once they are used.
//!
//! `config check` and `doctor` report these. The daemon still starts, because each of them breaks
//! only one part of its work.

use std::path::Path;

use secrecy::ExposeSecret;
use url::Url;

use super::{
    error::{Fault, Place, Problem},
    github::{self, Identity},
    model::Model,
    model_address::{Api, Provider},
    reader::Table,
    repo::Repo,
    source::Source,
};
use crate::{domain::sandbox::Harness, os::jwt};

/// The longest path that Linux lets a socket have.
pub const MAX_SOCKET_PATH: usize = 107;
/// The words that only a shell understands. A lone `|` or `>` may be a program's separator.
const SHELL_OPERATORS: [&str; 3] = ["&&", "||", "2>&1"];

/// Returns the problems of the keys at the top level. `notify` is that key's command, if any.
pub fn of_top(top: &mut Table<'_>, socket: &Path, notify: Option<&[String]>) -> Vec<Problem> {
    let mut problems = Vec::new();

    if socket.as_os_str().len() > MAX_SOCKET_PATH {
        let fault = Fault::new(
            format!("the socket's path is longer than {MAX_SOCKET_PATH} bytes"),
            "Set `socket` to a shorter path.",
        );
        let place = place_of(top, "socket").or_else(|| place_of(top, "state_dir"));
        problems.push(fault.at(&place.unwrap_or_default()));
    }

    if let Some(fault) = notify.and_then(command_fault) {
        problems.push(fault.at(&place_of(top, "notify").unwrap_or_default()));
    }
    problems
}

/// Returns the problems of a repository, which was read from `table`.
pub fn of_repo(top: &mut Table<'_>, table: &mut Table<'_>, repo: &Repo) -> Vec<Problem> {
    let mut faults = Vec::new();

    if repo.worker.harness == Harness::Custom {
        faults.push(("worker.command", command_fault(&repo.worker.command)));
    }
    for (key, step) in [("setup", &repo.setup), ("verify", &repo.verify)] {
        let fault = step.as_ref().and_then(|step| command_fault(&step.command));
        faults.push((key, fault));
    }
    if let Some(model) = &repo.model {
        faults.push(("model.url", model_fault(model)));
        faults.push(("model.name", alias_fault(model)));
    }
    let reviewer = &repo.reviewer.worker;
    if reviewer.harness == Harness::Custom && reviewer.command != repo.worker.command {
        faults.push(("reviewer.command", command_fault(&reviewer.command)));
    }
    if let Some(model) = repo.reviewers_own_model() {
        faults.push(("reviewer.model.url", model_fault(model)));
        faults.push(("reviewer.model.name", alias_fault(model)));
    }
    match &repo.source {
        Source::Forge { api, .. } => {
            faults.push(("github.api_url", api_fault(&api.url)));
            faults.push(("reviewers", team_fault(repo)));
        }
        Source::Local(path) => faults.push(("path", path_fault(path))),
    }

    faults
        .into_iter()
        .filter_map(|(key, fault)| {
            let fault = fault?;
            let place = place_of(table, key).or_else(|| place_of(top, key));
            Some(fault.at(&place.unwrap_or(table.place.clone())))
        })
        .collect()
}

/// Returns a problem if the repository's App has a key with which it cannot sign.
pub async fn of_app_key(repo: &Repo) -> Option<Problem> {
    let Source::Forge { api, .. } = &repo.source else {
        return None;
    };
    let Identity::App { private_key, .. } = &api.identity else {
        return None;
    };

    // A key that cannot be read is reported with the other secrets.
    let pem = private_key.get().await.ok()?;
    if jwt::parse_key(pem.expose_secret()).is_some() {
        return None;
    }
    let remedy = "Use the .pem file that GitHub gave you for the App.";
    Some(Fault::new("is not an RSA key", remedy).at(&private_key.place))
}

/// Returns where `table` sets `key`, which may be in a table below it, as `model.url` is.
fn place_of(table: &mut Table<'_>, key: &'static str) -> Option<Place> {
    match key.split_once('.') {
        Some((inner, key)) => place_of(&mut table.table(inner), key),
        None => Some(table.located(key, |_| Ok(()))?.place),
    }
}

/// Finds a command that was written as if a shell would read it.
fn command_fault(command: &[String]) -> Option<Fault> {
    // A path may have a space in it, but the bare name of a program does not.
    let program = &command[0];
    let is_a_path = program
        .split(' ')
        .next()
        .is_some_and(|word| word.contains('/'));
    if !is_a_path && (program == "cd" || program.contains('=')) {
        return Some(Fault::new(
            "starts with something that only a shell can do",
            r#"Write it like ["sh", "-c", "cd app && CI=1 make test"]."#,
        ));
    }
    if program.contains(' ') && !is_a_path {
        return Some(Fault::new(
            "has a whole command line in place of its program",
            r#"Quote each word on its own, like ["make", "test"], or write ["sh", "-c", "…"]."#,
        ));
    }

    let is_operator = |word: &String| SHELL_OPERATORS.contains(&word.as_str());
    command.iter().any(is_operator).then(|| {
        Fault::new(
            "has a shell's operator, such as &&, but no shell reads this list",
            r#"Write it like ["sh", "-c", "make && make test"]."#,
        )
    })
}

/// Finds a model that Anthropic's or OpenAI's own server would refuse.
fn model_fault(model: &Model) -> Option<Fault> {
    let host = model.server.url.host_str()?;
    if host == "api.openai.com" && model.api == Api::Anthropic {
        return Some(Fault::new(
            "is OpenAI's server, which does not speak Anthropic's API",
            r#"Set api = "openai", or correct `url`."#,
        ));
    }

    let needs_a_key = matches!(host, "api.openai.com" | "api.anthropic.com");
    (needs_a_key && model.server.secrets().next().is_none()).then(|| {
        Fault::new(
            "is a server that needs a key, and none is set for it",
            r#"Set key = { env = "NAME" } beside it."#,
        )
    })
}

/// Finds a name that only Claude Code knows. A server of your own may well have such a name.
fn alias_fault(model: &Model) -> Option<Fault> {
    let server = &model.server;
    let is_anthropics_own = server.url.host_str() == Some("api.anthropic.com");
    let is_a_cloud = matches!(server.provider, Provider::Bedrock | Provider::Vertex);

    let mut names = model.names.iter().map(|name| name.trim_end_matches("[1m]"));
    let alias =
        names.find(|name| ["default", "haiku", "opus", "opusplan", "sonnet"].contains(name))?;
    (is_anthropics_own || is_a_cloud).then(|| {
        Fault::new(
            format!("\"{alias}\" is Claude Code's short form, which the provider does not know"),
            "Write the model's whole name, as the provider lists it.",
        )
    })
}

/// Finds an address that is near a forge's API, but is not its root.
fn api_fault(url: &Url) -> Option<Fault> {
    let host = url.host_str()?;
    let path = url.path().trim_end_matches('/');

    let remedy = if host == "api.github.com" && !path.is_empty() {
        format!("Use \"{}\".", github::GITHUB_API_URL)
    } else if let Some(api) = github::ghe_com_api(url)
        && path.is_empty()
        && api.host_str() != Some(host)
    {
        format!("Use \"{api}\".")
    } else if path.ends_with("/graphql") || path.ends_with("/api") {
        "End it in /api/v3 for GitHub Enterprise Server, or in /api/v1 for Gitea.".into()
    } else {
        return None;
    };
    Some(Fault::new(
        "is not the root of the forge's REST API",
        remedy,
    ))
}

/// Finds a reviewer that is a team of another organisation, which a forge cannot be asked for.
fn team_fault(repo: &Repo) -> Option<Fault> {
    let (owner, _) = repo.name.split_once('/')?;
    let reviewers = &repo.workflow.conventions.reviewers;
    let has_a_foreign_team = reviewers
        .iter()
        .filter_map(|reviewer| reviewer.split_once('/'))
        .any(|(organisation, _)| !organisation.eq_ignore_ascii_case(owner));

    has_a_foreign_team.then(|| {
        Fault::new(
            "has a team of another organisation",
            format!(r#"Only the teams of {owner} can review. Write each as "{owner}/TEAM"."#),
        )
    })
}

fn path_fault(path: &Path) -> Option<Fault> {
    // Another user's directory may be closed to whoever checks the config, and that is no fault.
    let is_absent = path.try_exists().is_ok_and(|exists| !exists);
    is_absent.then(|| {
        Fault::new(
            "does not exist",
            "Correct the path. A relative path starts from the config's directory.",
        )
    })
}
