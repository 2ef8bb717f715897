//! Where each secret is, and the files for those that the config could not find again by itself.

use std::{
    env,
    fs::{self, DirBuilder},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use cordon_daemon::config::CREDENTIALS;
use secrecy::{ExposeSecret, SecretString};
use toml::Value;

use super::files;
use crate::output;

#[derive(Clone)]
pub enum Source {
    Variable(String),
    File(PathBuf),
    Typed(SecretString),
}

pub struct Vault {
    directory: PathBuf,
    /// The service has neither the operator's variables nor their files, so it gets a copy of each.
    pub is_the_services: bool,
    unstored: Vec<(&'static str, SecretString)>,
}

impl Source {
    pub fn of_flags(variable: Option<String>, file: Option<String>) -> Result<Option<Self>> {
        Ok(file.map(|file| files::path(&file)).transpose()?.map(Self::File).or(variable.map(Self::Variable)))
    }

    /// The first of these that is set.
    pub fn in_environment(names: &[&str]) -> Option<Self> {
        names.iter().map(|name| Self::Variable((*name).into())).find(|source| source.read().is_ok())
    }

    pub fn read(&self) -> Result<SecretString> {
        let text = match self {
            // The name is not repeated, in case it is the secret itself.
            Self::Variable(name) => env::var(name).ok().context(
                "the variable for a secret is not set\nPass its name, not its value. Under sudo, add --preserve-env=NAME.",
            )?,
            Self::File(path) => fs::read_to_string(path).context("cannot read the file for a secret. Check its path")?,
            Self::Typed(secret) => return Ok(secret.clone()),
        };
        let text = text.trim_start_matches('\u{feff}').trim();
        ensure!(!text.is_empty(), "the secret in {} is empty\nPut it there first.", self.place());
        Ok(text.into())
    }

    pub fn place(&self) -> String {
        match self {
            Self::Variable(name) => format!("${name}"),
            Self::File(path) => path.display().to_string(),
            Self::Typed(_) => "what you typed".into(),
        }
    }
}

impl Vault {
    pub fn beside(config: &Path, is_the_services: bool) -> Self {
        Self { directory: config.with_file_name(CREDENTIALS), is_the_services, unstored: Vec::new() }
    }

    /// What an earlier `init` has stored. It may be for another server, so only a person may choose it.
    pub fn earlier(&self, name: &str) -> Option<Source> {
        Some(self.directory.join(name)).filter(|file| file.is_file()).map(Source::File)
    }

    /// Returns what the config says for it.
    pub fn refer(&mut self, name: &'static str, source: &Source) -> Result<String> {
        let secret = source.read()?;
        let (key, value) = match source {
            _ if self.is_the_services => ("credential", name.into()),
            Source::Typed(_) => ("file", format!("{CREDENTIALS}/{name}")),
            Source::Variable(variable) => return Ok(format!("{{ env = {} }}", Value::from(&**variable))),
            Source::File(path) => {
                return Ok(format!("{{ file = {} }}", Value::from(&*path.to_string_lossy())));
            }
        };
        self.unstored.push((name, secret));
        Ok(format!("{{ {key} = {} }}", Value::from(value)))
    }

    pub fn store(&self) -> Result<()> {
        for (name, secret) in &self.unstored {
            let create = || {
                self.directory.parent().map_or(Ok(()), fs::create_dir_all)?;
                DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)
            };
            create().with_context(|| {
                format!("cannot make {}. Check its parent's permissions", self.directory.display())
            })?;
            let file = self.directory.join(name);
            files::replace(&file, format!("{}\n", secret.expose_secret()).as_bytes(), 0o600)?;
            output::line(format!("Stored a secret in {}.", file.display()))?;
        }
        Ok(())
    }
}
