//! Reads the keys of a `[[repo]]` table that say which repository it is: `name`, `path` and `id`.

use std::path::PathBuf;

use toml::de::DeValue;

use super::{
    address::{Address, repo_name},
    error::Fault,
    github::{Dialect, ForgeApi, GitHubKeys, Identity},
    reader::{Located, Table},
    secret::Secret,
    values,
};

/// The keys that say who Cordon is on a forge.
const IDENTITY_KEYS: [&str; 4] = [
    "github.token",
    "github.app",
    "github.app.id",
    "github.app.private_key",
];

/// Where a repository is.
#[derive(Clone, Debug)]
pub enum Source {
    /// On GitHub, or on a forge whose API is modelled on GitHub's.
    Forge {
        /// How to reach the forge.
        api: ForgeApi,
        /// The forge's id of the repository, if the operator states it.
        id: Option<u64>,
    },
    /// In this directory on the daemon's host.
    Local(PathBuf),
}

/// The keys `name`, `path` and `id`, as they were written.
pub(super) struct SourceKeys {
    name: Option<Located<Name>>,
    path: Option<Located<PathBuf>>,
    id: Option<u64>,
}

/// The value of the key `name`.
struct Name {
    repo: String,
    /// The forge's host, if the name was written as an address.
    host: Option<String>,
}

impl SourceKeys {
    /// Reads the three keys from a `[[repo]]` table.
    pub(super) fn read(repo: &mut Table<'_>) -> Self {
        let directory = repo.directory();
        let name = repo.located("name", name);
        let path = repo.located("path", |value| values::path(value, &directory));
        let id = repo.value("id", |value| {
            if path.is_some() {
                return Err(not_for_local());
            }
            values::number(value, 1..=i64::MAX as u64)
        });

        Self { name, path, id }
    }

    /// Returns true if the repository has a usable `path`, and so is on no forge.
    pub(super) fn is_local(&self) -> bool {
        self.path.is_some()
    }

    /// Reads `[repo.github]`, which a local repository must not have.
    pub(super) fn read_github(&self, repo: &mut Table<'_>, inherited: &GitHubKeys) -> GitHubKeys {
        let github = repo.table("github");
        if github.is_present() && self.is_local() {
            repo.report(not_for_local().at(&github.place));
        }
        GitHubKeys::read(github, inherited)
    }

    /// Returns the repository's name and source, and adds the forge's secret to `secrets`. Returns
    /// `None`, after a report, if the keys name no repository.
    pub(super) fn resolve(
        self,
        repo: &Table<'_>,
        github: GitHubKeys,
        secrets: &mut Vec<Secret>,
    ) -> Option<(String, Source)> {
        match (self.name, self.path) {
            (Some(name), Some(path)) => Some((name.value.repo, Source::Local(path.value))),
            (None, Some(path)) => {
                let name = name_from_path(repo, &path)?;
                Some((name, Source::Local(path.value)))
            }
            (Some(name), None) => {
                let api = github.resolve(repo);

                // After a refusal the identity is only the default, which nobody asked for.
                let identity_was_refused = IDENTITY_KEYS.iter().any(|key| repo.has_refused(key));
                if !identity_was_refused {
                    secrets.push(api.identity.secret().clone());
                }

                check_on_forge(repo, &name, &api);
                Some((name.value.repo, Source::Forge { api, id: self.id }))
            }
            (None, None) => {
                if !repo.has_refused("repo.path") {
                    repo.report_missing(
                        "repo.name",
                        r#"Set name = "OWNER/NAME", or path = "…" for a local repository."#,
                    );
                }
                None
            }
        }
    }
}

/// Makes the fault for a key that only a repository on a forge can have.
pub(super) fn not_for_local() -> Fault {
    Fault::new(
        "does not apply to a local repository",
        "Remove this key. If the repository is on a forge, remove `path` instead.",
    )
}

fn name(value: &DeValue<'_>) -> Result<Name, Fault> {
    let text = values::text(value)?;
    let Some(address) = Address::parse(text.trim()) else {
        return Ok(Name {
            repo: repo_name(&text)?,
            host: None,
        });
    };

    if address.has_a_credential() {
        return Err(Fault::new(
            "has a credential in it",
            "Remove the user and password from the address, and set `token` under [github].",
        ));
    }
    Ok(Name {
        repo: repo_name(&address.path)?,
        host: Some(address.host),
    })
}

/// Names a local repository after its directory, or reports that this is not possible.
fn name_from_path(repo: &Table<'_>, path: &Located<PathBuf>) -> Option<String> {
    let directory = path.value.canonicalize().unwrap_or(path.value.clone());
    let last_part = directory.file_name().unwrap_or_default().to_string_lossy();

    let Ok(name) = repo_name(&last_part) else {
        let fault = Fault::new(
            "does not end in a name that Cordon can use for the repository",
            r#"Add name = "…" beside it."#,
        );
        repo.report(fault.at(&path.place));
        return None;
    };
    Some(name)
}

/// Reports each way in which a repository's name or Cordon's identity does not fit the forge.
fn check_on_forge(repo: &Table<'_>, name: &Located<Name>, api: &ForgeApi) {
    let has_owner = name.value.repo.contains('/');
    if !has_owner && !repo.has_refused("repo.path") {
        let remedy = r#"Write "OWNER/NAME", or add `path` for a local repository."#;
        repo.report(Fault::new("has no owner", remedy).at(&name.place));
    }

    let api_host = api.url.host_str();
    let forge_host = api_host.map(|host| host.trim_start_matches("api."));
    if let Some(host) = name.value.host.as_deref()
        && Some(host) != forge_host
    {
        let fault = Fault::new(
            "is on another host than `api_url`",
            "Set `api_url` under [github] to the API of this repository's forge.",
        );
        repo.report(fault.at(&name.place));
    }

    if let Identity::App { private_key, .. } = &api.identity
        && api.dialect() == Dialect::Gitea
    {
        let remedy = "Remove `app`, and set `token` instead.";
        repo.report(Fault::new("Gitea and Forgejo have no Apps", remedy).at(&private_key.place));
    }
}
