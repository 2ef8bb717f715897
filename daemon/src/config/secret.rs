//! Reads secrets from where the config says they are. The config never holds a secret itself.

use std::{
    env, fmt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use secrecy::{ExposeSecret, SecretString};
use ssh_key::{Algorithm, PrivateKey};
use tokio::{process::Command, sync::Mutex};
use toml::de::DeValue;

use super::{
    error::{Fault, Place},
    reader::Table,
    values,
};

/// The name of the directory, beside the config file, that has one file for each credential.
pub const CREDENTIALS: &str = "credentials";
/// A command may print a new token every few minutes, and the oldest have long expired.
const MAX_HISTORY: usize = 256;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
/// How well-known tokens start. A variable's "name" that starts like this is a pasted token.
const TOKEN_PREFIXES: [&str; 6] = ["ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "sk-"];

/// A secret that the config names. Its value is read when it is first needed.
///
/// Clones share the value, so the repositories that inherit a secret read it only once. Two secrets
/// are equal if they come from the same origin. `Display` shows the origin, and never the value.
#[derive(Clone, Debug)]
pub struct Secret {
    origin: Origin,
    format: Format,
    /// The key that names the secret.
    pub(super) place: Place,
    cache: Arc<Cache>,
}

/// What has been read of a secret.
#[derive(Debug, Default)]
struct Cache {
    /// The lock is held during a read, so that two callers never run the same command at once.
    value: Mutex<Option<SecretString>>,
    history: std::sync::Mutex<Vec<SecretString>>,
}

/// What a secret's value must look like.
#[derive(Clone, Copy, Debug)]
pub(super) enum Format {
    /// One word of ASCII, which can go in an HTTP header.
    Token,
    /// One line of ASCII, which is the whole value of an HTTP header.
    Header,
    /// The JSON file that Google gives for a service account.
    GoogleKey,
    /// The private key of a GitHub App, in PEM form.
    AppKey,
    /// A private SSH key that signs commits.
    SigningKey,
}

/// Where a secret's value comes from.
#[derive(Clone, Debug, PartialEq)]
enum Origin {
    Env(String),
    File(PathBuf),
    Command {
        words: Vec<String>,
        directory: PathBuf,
    },
    /// A systemd credential. The packaged unit loads it from this file, whose name it has.
    Credential(PathBuf),
}

impl Secret {
    /// Reads a key that says where a secret is. The secret itself is not read yet.
    pub(super) fn read(table: &mut Table<'_>, key: &'static str, format: Format) -> Option<Self> {
        let directory = table.directory();
        let origin = table.located(key, |value| Origin::parse(value, &directory))?;
        Some(Self::new(origin.value, format, origin.place))
    }

    /// Parses a `value` that says where a secret is, and that stands within the key at `place`.
    pub(super) fn parse(
        value: &DeValue<'_>,
        directory: &Path,
        format: Format,
        place: &Place,
    ) -> Result<Self, Fault> {
        let origin = Origin::parse(value, directory)?;
        Ok(Self::new(origin, format, place.clone()))
    }

    /// Makes the secret for a key whose default is an environment variable.
    pub(super) fn token_in_variable(name: &str, place: Place) -> Self {
        Self::new(Origin::Env(name.into()), Format::Token, place)
    }

    fn new(origin: Origin, format: Format, place: Place) -> Self {
        Self {
            origin,
            format,
            place,
            cache: Arc::default(),
        }
    }

    /// Returns the name of the environment variable that holds the secret, if one does.
    pub(crate) fn variable(&self) -> Option<&str> {
        match &self.origin {
            Origin::Env(name) => Some(name),
            Origin::File(_) | Origin::Command { .. } | Origin::Credential(_) => None,
        }
    }

    /// Returns the value. It is read on the first call, and again after [`Secret::forget`].
    pub(crate) async fn get(&self) -> Result<SecretString, Fault> {
        let mut value = self.cache.value.lock().await;
        if let Some(known) = &*value {
            return Ok(known.clone());
        }

        let text = self.origin.fetch().await?;
        let text = text.trim_start_matches('\u{feff}').trim();
        self.format.check(text)?;

        let fresh = SecretString::from(text);
        self.add_to_history(&fresh);
        *value = Some(fresh.clone());
        Ok(fresh)
    }

    /// Sets the value without reading it, to try a secret that is not stored yet.
    pub async fn set_value(&self, secret: SecretString) {
        *self.cache.value.lock().await = Some(secret);
    }

    /// Drops the value, so that the next [`Secret::get`] reads it again. Call this when a server
    /// rejects the secret: a replaced secret then needs no restart.
    pub(crate) async fn forget(&self) {
        *self.cache.value.lock().await = None;
    }

    /// Returns every value that has been read so far, since a replaced secret may still be valid.
    pub(crate) fn history(&self) -> Vec<SecretString> {
        self.cache.history.lock().expect("no holder panics").clone()
    }

    fn add_to_history(&self, value: &SecretString) {
        let mut history = self.cache.history.lock().expect("no holder panics");
        let is_known = history
            .iter()
            .any(|known| known.expose_secret() == value.expose_secret());
        if !is_known {
            let excess = history.len().saturating_sub(MAX_HISTORY - 1);
            history.drain(..excess);
            history.push(value.clone());
        }
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Origin::Env(name) => write!(f, "the variable {name}"),
            Origin::File(path) => write!(f, "the file {}", path.display()),
            Origin::Command { words, .. } => write!(f, "the command {}", words[0]),
            Origin::Credential(file) => write!(f, "the credential {}", file.display()),
        }
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.origin == other.origin
    }
}

impl Format {
    fn check(self, text: &str) -> Result<(), Fault> {
        match self {
            Self::Token => {
                let is_one_word = text.bytes().all(|byte| byte.is_ascii_graphic());
                if text.is_empty() || !is_one_word {
                    return Err(Fault::new(
                        "the secret is empty, or is not one word of ASCII",
                        "Store the token alone, with no other text around it.",
                    ));
                }
            }
            Self::Header => {
                let is_one_line = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
                if text.is_empty() || !is_one_line {
                    return Err(Fault::new(
                        "the secret is empty, or is not one line of ASCII",
                        "Store the header's value alone.",
                    ));
                }
            }
            Self::GoogleKey => {
                if !text.starts_with('{') {
                    return Err(Fault::new(
                        "is not the key file of a service account",
                        "Use the .json file that Google gave you, with all that is in it.",
                    ));
                }
            }
            Self::AppKey => {
                if !text.contains("PRIVATE KEY-----") {
                    return Err(Fault::new(
                        "is not a private key in PEM form",
                        "Use the .pem file that GitHub gave you for the App.",
                    ));
                }
            }
            Self::SigningKey => {
                parse_signing_key(text)?;
            }
        }
        Ok(())
    }
}

/// Parses the key that signs commits, which must be an Ed25519 SSH key without a passphrase.
pub(super) fn parse_signing_key(text: &str) -> Result<PrivateKey, Fault> {
    match PrivateKey::from_openssh(text) {
        Ok(key) if key.algorithm() == Algorithm::Ed25519 && !key.is_encrypted() => Ok(key),
        _ => Err(Fault::new(
            "is not a private Ed25519 key without a passphrase",
            "Make such a key with: ssh-keygen -t ed25519 -N '' -f FILE",
        )),
    }
}

impl Origin {
    /// Parses a table with one key, such as `{ env = "NAME" }`. `directory` is the config's.
    fn parse(value: &DeValue<'_>, directory: &Path) -> Result<Self, Fault> {
        let remedy = "Write { env = \"NAME\" }, { file = \"PATH\" }, { command = [\"…\"] } \
                      or { credential = \"NAME\" }.";
        if value.is_str() {
            let cause = "a secret must not be written in the config";
            return Err(Fault::new(cause, remedy));
        }

        match only_entry(value) {
            Some(("env", name)) => Ok(Self::Env(variable_name(name)?)),
            Some(("file", path)) => Ok(Self::File(values::path(path, directory)?)),
            Some(("command", words)) => Ok(Self::Command {
                words: values::command(words)?,
                directory: directory.to_owned(),
            }),
            Some(("credential", name)) => {
                let file = directory.join(CREDENTIALS).join(credential_name(name)?);
                Ok(Self::Credential(file))
            }
            _ => Err(Fault::new("does not say where the secret is", remedy)),
        }
    }

    /// Returns the text that the origin holds now, neither trimmed nor checked.
    async fn fetch(&self) -> Result<String, Fault> {
        match self {
            Self::Env(name) => env::var(name).map_err(|_| {
                Fault::new(
                    format!("the variable {name} is not set"),
                    "Set the variable, or name another source for this secret.",
                )
            }),
            Self::File(path) => content_of(path, "Check the path and its permissions.").await,
            Self::Credential(file) => credential(file).await,
            Self::Command { words, directory } => output_of(words, directory).await,
        }
    }
}

/// Returns the key and the value of a table that has exactly one entry.
fn only_entry<'v, 'a>(value: &'v DeValue<'a>) -> Option<(&'v str, &'v DeValue<'a>)> {
    let table = value.as_table()?;
    if table.len() != 1 {
        return None;
    }

    let (key, value) = table.iter().next()?;
    Some((key.get_ref().as_ref(), value.get_ref()))
}

fn variable_name(value: &DeValue<'_>) -> Result<String, Fault> {
    let name = values::text(value)?;
    if TOKEN_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
        return Err(Fault::new(
            "`env` holds a token, not the name of a variable",
            "Put the token in an environment variable, and write that variable's name here.",
        ));
    }
    Ok(name)
}

fn credential_name(value: &DeValue<'_>) -> Result<String, Fault> {
    let name = values::text(value)?;
    if name.contains('/') || name.starts_with('.') {
        return Err(Fault::new(
            "`credential` is a name, not a path",
            r#"For a path, write { file = "PATH" }."#,
        ));
    }
    Ok(name)
}

/// Reads the copy of `file` that systemd gave the service. Outside a service, reads `file` itself.
async fn credential(file: &Path) -> Result<String, Fault> {
    let Some(loaded) = env::var_os("CREDENTIALS_DIRECTORY") else {
        let remedy = "Put the secret in that file. \
                      If the file belongs to the service, run this command as root.";
        return content_of(file, remedy).await;
    };

    let name = file.file_name().unwrap_or_default().display();
    let mut copy = Path::new(&loaded).join(name.to_string());
    if !copy.exists() {
        // When systemd loads a whole directory, it puts a prefix in front of each file's name.
        copy = Path::new(&loaded).join(format!("cordon_{name}"));
    }

    let remedy = format!(
        "Put the secret in {}, and restart the service.",
        file.display()
    );
    content_of(&copy, &remedy).await
}

async fn content_of(path: &Path, remedy: &str) -> Result<String, Fault> {
    tokio::fs::read_to_string(path)
        .await
        .map_err(|error| Fault::new(format!("cannot read {}: {error}", path.display()), remedy))
}

async fn output_of(words: &[String], directory: &Path) -> Result<String, Fault> {
    let program = &words[0];
    let failure = |what: String| {
        let remedy = "Run the command by hand to see why.";
        Fault::new(format!("{program} {what}"), remedy)
    };

    let mut command = Command::new(program);
    command
        .args(&words[1..])
        .current_dir(directory)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = tokio::time::timeout(COMMAND_TIMEOUT, command.output())
        .await
        .map_err(|_| failure(format!("took more than {COMMAND_TIMEOUT:?}")))?
        .map_err(|error| failure(format!("cannot be started: {error}")))?;

    if !output.status.success() {
        return Err(failure(format!("failed with {}", output.status)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
