//! Loads the config file, and reads the keys at its top level.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use bytesize::ByteSize;
use secrecy::ExposeSecret;

use super::{
    error::{ConfigError, Fault, Problem},
    forecast,
    locate::StatePaths,
    people::People,
    reader::{Reader, Table, read_file},
    repo::Repo,
    repo_tables,
    secret::Secret,
    values, variables,
};
use crate::domain::text::secrets::Scanner;

const MAX_RETENTION_DAYS: u64 = 36_500;

/// A config that has passed every check, with all defaults applied.
#[derive(Clone, Debug)]
pub struct Config {
    /// The file that the config came from, as the caller named it.
    pub file: PathBuf,
    /// The directory for the database, mirrors, workspaces, logs and plans.
    pub state_dir: PathBuf,
    /// The Unix socket on which the daemon serves its API.
    pub socket: PathBuf,
    /// The number of runs that may go on at once, over all repositories.
    pub workers: u32,
    /// The pause between two polls of a repository.
    pub poll_interval: Duration,
    /// How long the daemon keeps a finished job's files, and a mirror that no job uses.
    pub retention: Duration,
    /// The space that must stay free on the disk of `state_dir`. No run starts with less, and no
    /// run goes on with less than half of it.
    pub min_free_bytes: u64,
    /// Who may use the daemon, besides its own user and root.
    pub people: People,
    /// How to tell the operator that something needs a person, if the config asks for that.
    pub notify: Option<Notify>,
    /// The repositories, in the file's order. There is at least one, and their names differ.
    pub repos: Vec<Repo>,
}

/// The command that the daemon runs when something needs a person.
#[derive(Clone, Debug)]
pub struct Notify {
    /// The program and its arguments. The list is never empty.
    pub command: Vec<String>,
    /// The directory of the config file, in which the command runs.
    pub directory: PathBuf,
    /// How long a repository's trouble must last before the command runs for it.
    pub after: Duration,
}

impl Config {
    /// Reads and checks the file. The secrets that it names are not read.
    pub fn load(file: &Path) -> Result<Self, ConfigError> {
        Self::parse(file, &read_file(file)?)
    }

    /// Does what [`Config::load`] and [`Config::check_secrets`] do, and reports the problems of
    /// both at once. It also reports the settings that are sure to fail once they are used.
    pub async fn check(file: &Path) -> Result<Self, ConfigError> {
        let text = read_file(file)?;
        let mut secrets = Vec::new();

        match Self::parse_and_list_secrets(file, &text, &mut secrets) {
            Ok(config) => {
                let mut problems = problems_of_secrets(&secrets, &config.repos).await;
                problems.extend(config.foreseen_problems(&text).await?);
                ConfigError::fail_on_any(file, problems)?;
                Ok(config)
            }
            Err(error) => Err(error.with(problems_of_secrets(&secrets, &[]).await)),
        }
    }

    /// Checks `text` as if `file` held it. The file need not exist yet.
    pub fn parse(file: &Path, text: &str) -> Result<Self, ConfigError> {
        Self::parse_and_list_secrets(file, text, &mut Vec::new())
    }

    /// Checks that every secret which a repository uses can be read, and is in no `env`.
    pub async fn check_secrets(&self) -> Result<(), ConfigError> {
        let secrets: Vec<_> = self.repos.iter().flat_map(Repo::secrets).cloned().collect();
        ConfigError::fail_on_any(&self.file, problems_of_secrets(&secrets, &self.repos).await)
    }

    /// Returns each problem that `forecast` finds, once. The config must have come from `text`.
    async fn foreseen_problems(&self, text: &str) -> Result<Vec<Problem>, ConfigError> {
        let mut found = self.problems_of_keys(text)?;
        for repo in &self.repos {
            found.extend(forecast::of_app_key(repo).await);
        }

        // Several repositories may inherit the same mistake.
        let mut problems = Vec::new();
        for problem in found {
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        }
        Ok(problems)
    }

    fn problems_of_keys(&self, text: &str) -> Result<Vec<Problem>, ConfigError> {
        let reader = Reader::new(&self.file, text);
        let document = reader.document()?;
        let mut top = reader.top(&document);

        let notify = self.notify.as_ref().map(|notify| notify.command.as_slice());
        let mut problems = forecast::of_top(&mut top, &self.socket, notify);
        for (mut table, repo) in top.tables("repo").into_iter().zip(&self.repos) {
            problems.extend(forecast::of_repo(&mut top, &mut table, repo));
        }
        Ok(problems)
    }

    /// Parses `text`, and adds each secret in use to `secrets`, even if the config has problems.
    fn parse_and_list_secrets(
        file: &Path,
        text: &str,
        secrets: &mut Vec<Secret>,
    ) -> Result<Self, ConfigError> {
        let reader = Reader::new(file, text);
        let document = reader.document()?;
        let config = Self::read(file, reader.top(&document), secrets);

        reader.finish()?;
        Ok(config)
    }

    /// Reads the whole document. The result is of use only if no problem was reported.
    fn read(file: &Path, mut top: Table<'_>, secrets: &mut Vec<Secret>) -> Self {
        let paths = StatePaths::read(&mut top);
        let workers = top.value("workers", |value| values::number(value, 1..=1024));
        let poll_interval = top.value("poll_interval", |value| {
            values::duration(value, Duration::from_millis(100))
        });
        let retention = top.value("retention", |value| {
            values::duration_up_to_days(value, Duration::from_secs(1), MAX_RETENTION_DAYS)
        });
        let min_free_bytes = top.value("min_free_disk", |value| {
            values::size(value, ByteSize::mib(1))
        });

        let people = People::read(&mut top);
        let notify = Notify::read(&mut top);
        let repos = repo_tables::read_all(&mut top, secrets);
        top.report_unknown_keys();

        Self {
            file: file.to_owned(),
            state_dir: paths.state_dir,
            socket: paths.socket,
            workers: workers.unwrap_or(2),
            poll_interval: poll_interval.unwrap_or(Duration::from_secs(30)),
            retention: retention.unwrap_or(Duration::from_hours(30 * 24)),
            min_free_bytes: min_free_bytes.unwrap_or(ByteSize::gib(1).as_u64()),
            people,
            notify,
            repos,
        }
    }
}

impl Notify {
    fn read(top: &mut Table<'_>) -> Option<Self> {
        let command = top.value("notify", values::command);
        let after = top.value("notify_outage_after", |value| {
            if command.is_none() {
                return Err(values::no_effect_without("notify"));
            }
            values::duration(value, Duration::from_secs(1))
        });

        Some(Self {
            command: command?,
            directory: top.directory(),
            after: after.unwrap_or(Duration::from_mins(5)),
        })
    }
}

/// Reads each distinct secret once, and returns a problem for each that cannot be read, or that
/// one of the `repos` would hand to a sandbox.
async fn problems_of_secrets(secrets: &[Secret], repos: &[Repo]) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (index, secret) in secrets.iter().enumerate() {
        let was_tried = secrets[..index].contains(secret);
        if was_tried {
            continue;
        }

        let fault = match secret.get().await {
            Ok(value) => given_away(value.expose_secret(), repos),
            Err(fault) => Some(fault),
        };
        problems.extend(fault.map(|fault| fault.at(&secret.place)));
    }
    problems
}

fn given_away(secret: &str, repos: &[Repo]) -> Option<Fault> {
    let mut variables = repos.iter().flat_map(Repo::variables).peekable();
    variables.peek()?;

    let scanner = Scanner::new([secret]);
    let (name, _) = variables.find(|(_, value)| !scanner.find(value.as_bytes()).is_empty())?;
    let cause = format!("this secret is also in the variable {name} of an `env`");
    Some(Fault::new(cause, variables::REMEDY))
}

/// Checks that any text gives either a config that can be shown, or an error with a message.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(text: &str) {
    match Config::parse(Path::new("/config.toml"), text) {
        Ok(config) => assert!(config.repos.iter().all(|repo| !repo.summary().is_empty())),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
}
