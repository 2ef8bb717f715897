//! Where each secret is, and the files for those that the config could not find again by itself.

use std::{
    env,
    fs::{self, DirBuilder},
    io,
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

#[derive(Clone)]
pub struct Vault {
    directory: PathBuf,
    /// The service has neither the operator's variables nor their files, so it gets a copy of each.
    pub is_the_services: bool,
    unstored: Vec<(PathBuf, SecretString)>,
    /// Those that the config names, and so the daemon needs.
    pub variables: Vec<String>,
}

impl Source {
    pub fn of_flags(variable: Option<String>, file: Option<String>) -> Result<Option<Self>> {
        Ok(file
            .map(|file| files::path(&file))
            .transpose()?
            .map(Self::File)
            .or(variable.map(Self::Variable)))
    }

    /// The first of these that is set.
    pub fn in_environment(names: &[&str]) -> Option<Self> {
        names
            .iter()
            .map(|name| Self::Variable((*name).into()))
            .find(|source| source.read().is_ok())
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
        ensure!(
            !text.is_empty(),
            "the secret in {} is empty\nPut it there first.",
            self.place()
        );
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
        Self {
            directory: config.with_file_name(CREDENTIALS),
            is_the_services,
            unstored: Vec::new(),
            variables: Vec::new(),
        }
    }

    /// The latest of its kind that an earlier `init` has stored. It may be for another server, so only a person may choose it.
    pub fn earlier(&self, kind: &str) -> Option<Source> {
        names(kind)
            .map(|name| self.directory.join(name))
            .take_while(|file| file.is_file())
            .last()
            .map(Source::File)
    }

    /// Returns what the config says for it.
    pub fn refer(&mut self, kind: &str, source: &Source) -> Result<String> {
        let secret = source.read()?;
        // Another config may name a file that is there, and would send what replaced it to its own server.
        let is_free = |name: &String| {
            let file = self.directory.join(name);
            !file.exists()
                || Source::File(file)
                    .read()
                    .is_ok_and(|known| known.expose_secret() == secret.expose_secret())
        };
        let name = names(kind).find(is_free).unwrap_or_default();
        let reference = |key: &str, value: &str| format!("{{ {key} = {} }}", Value::from(value));
        let stored = match source {
            _ if self.is_the_services => reference("credential", &name),
            Source::Typed(_) => reference("file", &format!("{CREDENTIALS}/{name}")),
            Source::File(path) => return Ok(reference("file", &path.to_string_lossy())),
            Source::Variable(variable) => {
                self.variables.push(variable.clone());
                return Ok(reference("env", variable));
            }
        };
        self.unstored.push((self.directory.join(name), secret));
        Ok(stored)
    }

    pub fn store(&self) -> Result<()> {
        for (file, secret) in self.unstored.iter().filter(|(file, _)| !file.exists()) {
            self.create().with_context(|| {
                format!(
                    "cannot make {}. Check its parent's permissions",
                    self.directory.display()
                )
            })?;
            files::replace(
                file,
                format!("{}\n", secret.expose_secret()).as_bytes(),
                0o600,
            )?;
            output::line(format!("Stored a secret in {}.", file.display()))?;
        }
        Ok(())
    }

    fn create(&self) -> io::Result<()> {
        if self.directory.exists() {
            return Ok(());
        }
        self.directory.parent().map_or(Ok(()), fs::create_dir_all)?;
        DirBuilder::new().mode(0o700).create(&self.directory)?;
        // A config may be in a checkout, as of somebody's dotfiles. Systemd would take this for a credential.
        if self.is_the_services {
            Ok(())
        } else {
            fs::write(self.directory.join(".gitignore"), "*\n")
        }
    }
}

fn names(kind: &str) -> impl Iterator<Item = String> {
    [kind.to_owned()]
        .into_iter()
        .chain((2..).map(move |count| format!("{kind}-{count}")))
}
