//! Tracks where each secret is, and stores those that the daemon could not otherwise find.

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

const BYTE_ORDER_MARK: char = '\u{feff}';

/// The place from which `init` can read a secret.
#[derive(Clone)]
pub enum Source {
    /// The environment variable with this name.
    Variable(String),
    /// The file at this absolute path.
    File(PathBuf),
    /// What a person pasted at the terminal, which exists nowhere else.
    Typed(SecretString),
}

impl Source {
    /// Returns the source that a pair of flags such as `--token-env` and `--token-file` names.
    pub fn from_flags(variable: Option<String>, file: Option<String>) -> Result<Option<Self>> {
        match file {
            Some(file) => Ok(Some(Self::File(files::absolute_path(&file)?))),
            None => Ok(variable.map(Self::Variable)),
        }
    }

    /// Returns the first of these variables that is set and not empty.
    pub fn in_environment(names: &[&str]) -> Option<Self> {
        names
            .iter()
            .map(|name| Self::Variable((*name).into()))
            .find(|source| source.read().is_ok())
    }

    /// Returns the secret, without the white space around it. An empty secret is an error.
    pub fn read(&self) -> Result<SecretString> {
        // These errors do not repeat the name or the path, in case that is the secret itself.
        let text = match self {
            Self::Variable(name) => env::var(name).ok().context(
                "the variable for a secret is not set\n\
                 Pass its name, not its value. Under sudo, add --preserve-env=NAME.",
            )?,
            Self::File(path) => fs::read_to_string(path)
                .context("cannot read the file for a secret. Check its path")?,
            Self::Typed(secret) => return Ok(secret.clone()),
        };

        let secret = text.trim_start_matches(BYTE_ORDER_MARK).trim();
        ensure!(
            !secret.is_empty(),
            "the secret in {} is empty\nPut the secret there first.",
            self.place()
        );
        Ok(secret.into())
    }

    /// Returns where the secret is, in words that can follow "in" in a message.
    pub fn place(&self) -> String {
        match self {
            Self::Variable(name) => format!("${name}"),
            Self::File(path) => path.display().to_string(),
            Self::Typed(_) => "what you typed".into(),
        }
    }
}

/// The directory of secrets beside the config, and the secrets that are still to be written there.
#[derive(Clone)]
pub struct Vault {
    directory: PathBuf,
    /// The config is for the package's service. The service can see neither the operator's
    /// variables nor their files, so it gets a copy of every secret.
    pub is_for_the_service: bool,
    unstored: Vec<(PathBuf, SecretString)>,
    /// The environment variables that the config names, which the daemon must be started with.
    pub variables: Vec<String>,
}

impl Vault {
    /// Returns the vault for a config file. Nothing is created until [`Self::store`].
    pub fn beside(config: &Path, is_for_the_service: bool) -> Self {
        Self {
            directory: config.with_file_name(CREDENTIALS),
            is_for_the_service,
            unstored: Vec::new(),
            variables: Vec::new(),
        }
    }

    /// Returns the latest secret of this kind that an earlier `init` has stored.
    ///
    /// That secret may be meant for another server, so only a person may choose to use it.
    pub fn stored_earlier(&self, kind: &str) -> Option<Source> {
        file_names(kind)
            .map(|name| self.directory.join(name))
            .take_while(|file| file.is_file())
            .last()
            .map(Source::File)
    }

    /// Returns the TOML with which the config refers to a secret, such as `{ env = "NAME" }`.
    ///
    /// If the daemon could not read the secret where it is, [`Self::store`] will write a copy.
    pub fn reference(&mut self, kind: &str, source: &Source) -> Result<String> {
        let secret = source.read()?;
        if self.is_for_the_service {
            let name = self.plan_copy(kind, secret);
            return Ok(inline_table("credential", &name));
        }

        match source {
            Source::Typed(_) => {
                let name = self.plan_copy(kind, secret);
                Ok(inline_table("file", &format!("{CREDENTIALS}/{name}")))
            }
            Source::File(path) => Ok(inline_table("file", &path.to_string_lossy())),
            Source::Variable(variable) => {
                self.variables.push(variable.clone());
                Ok(inline_table("env", variable))
            }
        }
    }

    /// Returns true if the config names a copy that this vault has made.
    pub fn has_copies(&self) -> bool {
        !self.unstored.is_empty()
    }

    /// Writes each secret that needs a copy to a file that only its owner can read.
    pub fn store(&self) -> Result<()> {
        for (file, secret) in &self.unstored {
            if file.exists() {
                continue;
            }

            self.create_directory().with_context(|| {
                format!(
                    "cannot make {}. Check its parent's permissions",
                    self.directory.display()
                )
            })?;
            let content = format!("{}\n", secret.expose_secret());
            files::replace(file, content.as_bytes(), 0o600)?;
            output::line(format!("Stored a secret in {}.", file.display()))?;
        }
        Ok(())
    }

    /// Picks the file that will hold a copy of a secret, and returns that file's name.
    ///
    /// A file with a different secret is never reused. Another config may name that file, and
    /// would then send the new secret to its own server.
    fn plan_copy(&mut self, kind: &str, secret: SecretString) -> String {
        let is_usable = |name: &String| {
            let file = self.directory.join(name);
            !file.exists() || holds_secret(file, &secret)
        };
        let name = file_names(kind).find(is_usable).unwrap_or_default();

        self.unstored.push((self.directory.join(&name), secret));
        name
    }

    fn create_directory(&self) -> io::Result<()> {
        if self.directory.exists() {
            return Ok(());
        }

        if let Some(parent) = self.directory.parent() {
            fs::create_dir_all(parent)?;
        }
        DirBuilder::new().mode(0o700).create(&self.directory)?;

        // A person's config may be in a checkout, such as that of their dotfiles. The service gets
        // no .gitignore, because systemd would take that file for a credential.
        if !self.is_for_the_service {
            fs::write(self.directory.join(".gitignore"), "*\n")?;
        }
        Ok(())
    }
}

fn holds_secret(file: PathBuf, secret: &SecretString) -> bool {
    let stored = Source::File(file).read();
    stored.is_ok_and(|stored| stored.expose_secret() == secret.expose_secret())
}

fn inline_table(key: &str, value: &str) -> String {
    format!("{{ {key} = {} }}", Value::from(value))
}

/// Returns `KIND`, `KIND-2`, `KIND-3` and so on, without end.
fn file_names(kind: &str) -> impl Iterator<Item = String> {
    let numbered = (2..).map(move |count| format!("{kind}-{count}"));
    std::iter::once(kind.to_owned()).chain(numbered)
}
