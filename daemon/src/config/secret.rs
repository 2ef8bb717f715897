//! Where a secret comes from. The config never holds the secret itself.

use std::{
    env,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use secrecy::{ExposeSecret, SecretString};
use tokio::{process::Command, sync::Mutex};
use toml::de::DeValue;

use super::{
    reader::{Fault, Place, Set, Table, fault},
    values,
};

/// Beside the config.
pub const CREDENTIALS: &str = "credentials";
const COMMAND_TIME: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Secret {
    origin: Origin,
    pub(super) place: Place,
    /// Shared by all the repositories that inherit this secret.
    value: Arc<Mutex<Option<SecretString>>>,
    /// All that it has ever been, since a replaced secret may still be valid.
    history: Arc<std::sync::Mutex<Vec<SecretString>>>,
}

#[derive(Clone, Debug, PartialEq)]
enum Origin {
    Env(String),
    File(PathBuf),
    Command {
        words: Vec<String>,
        directory: PathBuf,
    },
    /// One of systemd's, named like this file, from which the packaged unit loads it.
    Credential(PathBuf),
}

/// Where it comes from, and never what it is.
impl std::fmt::Display for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.origin {
            Origin::Env(name) => write!(f, "the variable {name}"),
            Origin::File(path) => write!(f, "the file {}", path.display()),
            Origin::Command { words, .. } => write!(f, "the command {}", words[0]),
            Origin::Credential(source) => write!(f, "the credential {}", source.display()),
        }
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.origin == other.origin
    }
}

impl Origin {
    fn parse(value: &DeValue<'_>, directory: &Path) -> Result<Self, Fault> {
        let remedy = r#"Write { env = "NAME" }, { file = "PATH" }, { command = ["…"] } or { credential = "NAME" }."#;
        let entry = value
            .as_table()
            .filter(|table| table.len() == 1)
            .and_then(|table| table.iter().next());
        match entry.map(|(key, value)| (key.get_ref().as_ref(), value.get_ref())) {
            Some(("env", name)) => {
                let name = values::text(name)?;
                if ["ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "sk-"]
                    .iter()
                    .any(|prefix| name.starts_with(prefix))
                {
                    return Err(fault(
                        "`env` holds a token",
                        "Write the name of the variable that holds it.",
                    ));
                }
                Ok(Self::Env(name))
            }
            Some(("file", path)) => values::path(path, directory).map(Self::File),
            Some(("command", words)) => Ok(Self::Command {
                words: values::command(words)?,
                directory: directory.to_owned(),
            }),
            Some(("credential", name)) => {
                let name = values::text(name)?;
                if name.contains('/') || name.starts_with('.') {
                    return Err(fault(
                        "`credential` is a name, not a path",
                        r#"For a path, write { file = "PATH" }."#,
                    ));
                }
                Ok(Self::Credential(directory.join(CREDENTIALS).join(name)))
            }
            _ if value.is_str() => Err(fault("a secret must not be written in the config", remedy)),
            _ => Err(fault("does not say where the secret is", remedy)),
        }
    }
}

impl Secret {
    pub(super) fn named(table: &mut Table<'_>, key: &'static str) -> Option<Self> {
        let directory = table.directory();
        let Set { value, place } = table.get(key, |value| Origin::parse(value, &directory))?;
        Some(Self {
            origin: value,
            place,
            value: Arc::default(),
            history: Arc::default(),
        })
    }

    pub(super) fn in_variable(name: &str, place: Place) -> Self {
        Self {
            origin: Origin::Env(name.into()),
            place,
            value: Arc::default(),
            history: Arc::default(),
        }
    }

    pub(crate) fn variable(&self) -> Option<&str> {
        match &self.origin {
            Origin::Env(name) => Some(name),
            _ => None,
        }
    }

    pub(crate) async fn get(&self) -> Result<SecretString, Fault> {
        let mut value = self.value.lock().await;
        match &*value {
            Some(known) => Ok(known.clone()),
            None => {
                let fresh = self.read().await?;
                let mut history = self.history.lock().expect("no holder panics");
                if !history
                    .iter()
                    .any(|known| known.expose_secret() == fresh.expose_secret())
                {
                    history.push(fresh.clone());
                }
                Ok(value.insert(fresh).clone())
            }
        }
    }

    /// For one that is yet to be put where the config says.
    pub async fn assume(&self, secret: SecretString) {
        *self.value.lock().await = Some(secret);
    }

    /// For when a server rejects it. The next `get` reads it again, so a replaced secret needs no restart.
    pub(crate) async fn forget(&self) {
        *self.value.lock().await = None;
    }

    pub(crate) fn history(&self) -> Vec<SecretString> {
        self.history.lock().expect("no holder panics").clone()
    }

    async fn read(&self) -> Result<SecretString, Fault> {
        let text = match &self.origin {
            Origin::Env(name) => env::var(name).map_err(|_| {
                fault(
                    format!("the variable {name} is not set"),
                    "Set it, or name another source for this secret.",
                )
            })?,
            Origin::File(path) => content_of(path, "Check the path and its permissions.").await?,
            Origin::Credential(source) => match env::var_os("CREDENTIALS_DIRECTORY") {
                Some(loaded) => {
                    let name = source.file_name().unwrap_or_default().display();
                    // Systemd puts the directory's name in front of each file that it loads from one.
                    let [own, of_the_unit] = [name.to_string(), format!("cordon_{name}")]
                        .map(|name| Path::new(&loaded).join(name));
                    let remedy = format!(
                        "Put the secret in {}, and restart the service.",
                        source.display()
                    );
                    content_of(if own.exists() { &own } else { &of_the_unit }, &remedy).await?
                }
                None => {
                    content_of(
                        source,
                        "Put the secret in that file. For the service's, run this as root.",
                    )
                    .await?
                }
            },
            Origin::Command { words, directory } => {
                output_of(words, directory).await.map_err(|cause| {
                    fault(
                        format!("{} {cause}", words[0]),
                        "Run the command by hand to see why.",
                    )
                })?
            }
        };
        let text = text.trim_start_matches('\u{feff}').trim();
        if self.place.key.ends_with("signing_key") {
            return super::commits::signing_key(text).map(|_| text.into());
        }
        let is_a_key = self.place.key.ends_with("private_key");
        if is_a_key && !text.contains("PRIVATE KEY-----") {
            return Err(fault(
                "is not a private key in PEM form",
                "Use the .pem file that GitHub gave you for the App.",
            ));
        }
        if text.is_empty() || !is_a_key && !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(fault(
                "the secret is empty, or is not one word of ASCII",
                "It must hold the token alone.",
            ));
        }
        Ok(text.into())
    }
}

async fn content_of(path: &Path, remedy: &str) -> Result<String, Fault> {
    tokio::fs::read_to_string(path)
        .await
        .map_err(|error| fault(format!("cannot read {}: {error}", path.display()), remedy))
}

async fn output_of(words: &[String], directory: &Path) -> Result<String, String> {
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .current_dir(directory)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = tokio::time::timeout(COMMAND_TIME, command.output())
        .await
        .map_err(|_| format!("took more than {COMMAND_TIME:?}"))?
        .map_err(|error| format!("cannot be started: {error}"))?;
    if !output.status.success() {
        return Err(format!("failed with {}", output.status));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
