//! Reads the file, and its top-level keys.

use std::{path::Path, time::Duration};

use bytesize::ByteSize;

use super::{
    Config, ConfigError, Notify, People, Repo, Secret,
    locate::places,
    reader::{
        Problem, Reader, read, {self},
    },
    repo, values,
};

impl Config {
    /// Reads and checks the file. Secrets are named, but not read.
    pub fn load(file: &Path) -> Result<Self, ConfigError> {
        Self::parse(file, &read(file)?)
    }

    /// Like `load` and then `check_secrets`, but with the problems of both at once.
    pub async fn check(file: &Path) -> Result<Self, ConfigError> {
        let mut secrets = Vec::new();
        match Self::parse_noting(file, &read(file)?, &mut secrets) {
            Ok(config) => config.check_secrets().await.map(|()| config),
            Err(error) => Err(error.and(unreadable(&secrets).await)),
        }
    }

    /// `text` is what `file` holds, or is about to.
    pub fn parse(file: &Path, text: &str) -> Result<Self, ConfigError> {
        Self::parse_noting(file, text, &mut Vec::new())
    }

    /// `secrets` gets those in use, even by a repository that has a problem.
    fn parse_noting(
        file: &Path,
        text: &str,
        secrets: &mut Vec<Secret>,
    ) -> Result<Self, ConfigError> {
        let reader = Reader::new(file, text);
        let document = reader.document()?;
        let mut top = reader.top(&document);
        let (state_dir, socket) = places(&mut top);
        let workers = top.value("workers", |value| values::number(value, 1..=256));
        let poll_interval = top.value("poll_interval", |value| {
            values::duration(value, Duration::from_millis(100))
        });
        let retention = top.value("retention", |value| {
            values::days_at_most(value, Duration::from_secs(1), 36_500)
        });
        let min_free = top.value("min_free_disk", |value| {
            values::size(value, ByteSize::mib(1))
        });
        let people = People::read(&mut top);
        let command = top.value("notify", values::command);
        let after = top.value("notify_outage_after", |value| {
            command
                .as_ref()
                .ok_or_else(|| reader::fault("has no effect", "Set `notify` beside it."))?;
            values::duration(value, Duration::from_secs(1))
        });
        let notify = command.map(|command| Notify {
            command,
            directory: top.directory(),
            after: after.unwrap_or(Duration::from_secs(5 * 60)),
        });
        let repos = repo::read_all(&mut top, secrets);
        top.finish();
        reader.conclude(Self {
            file: file.to_owned(),
            state_dir,
            socket,
            workers: workers.unwrap_or(2),
            poll_interval: poll_interval.unwrap_or(Duration::from_secs(30)),
            retention: retention.unwrap_or(Duration::from_hours(30 * 24)),
            min_free_bytes: min_free.unwrap_or(ByteSize::gib(1).as_u64()),
            people,
            notify,
            repos,
        })
    }

    /// Checks that every secret in use can be read.
    pub async fn check_secrets(&self) -> Result<(), ConfigError> {
        let secrets: Vec<_> = self.repos.iter().flat_map(Repo::secrets).cloned().collect();
        ConfigError::unless_empty(&self.file, unreadable(&secrets).await)
    }
}

async fn unreadable(secrets: &[Secret]) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (index, secret) in secrets.iter().enumerate() {
        if !secrets[..index].contains(secret) {
            problems.extend(
                secret
                    .get()
                    .await
                    .err()
                    .map(|fault| fault.at(&secret.place)),
            );
        }
    }
    problems
}

#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(text: &str) {
    match Config::parse(Path::new("/config.toml"), text) {
        Ok(config) => assert!(config.repos.iter().all(|repo| !repo.summary().is_empty())),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
}
