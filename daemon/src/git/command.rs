//! The one way that git is run: no system or user config, no hooks, no prompt, and a deadline.

use std::{
    env,
    ffi::OsStr,
    io,
    path::Path,
    process::{Output, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use secrecy::{ExposeSecret, SecretString};
use tokio::{io::AsyncWriteExt, process::Command};

use crate::domain::{ids::Sha, request::shorten};

const DEADLINE: Duration = Duration::from_secs(10 * 60);
/// `GIT_CONFIG_COUNT` came with this version, and so did `--no-write-fetch-head` and `GIT_CONFIG_GLOBAL`.
const OLDEST: (u32, u32) = (2, 32);
/// All that git inherits: how to find its helpers, and how this host reaches the forge.
const INHERITED: [&str; 10] = [
    "PATH",
    "https_proxy",
    "HTTPS_PROXY",
    "no_proxy",
    "NO_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "GIT_SSL_CAINFO",
];
const SETTINGS: [(&str, &str); 8] = [
    ("core.hooksPath", "/dev/null"),
    ("core.attributesFile", "/dev/null"),
    ("core.excludesFile", "/dev/null"),
    ("core.safecrlf", "false"),
    ("gc.autoDetach", "false"),
    ("http.followRedirects", "false"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "120"),
];

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    /// Git ran, and said no.
    #[error("git {verb} failed: {message}")]
    Failed { verb: &'static str, status: Option<i32>, message: String },
    #[error("git {0} took more than {DEADLINE:?}")]
    TimedOut(&'static str),
    #[error("git {0} printed something that Cordon cannot read")]
    Unreadable(&'static str),
    #[error("the repository has SHA-256 object ids, which Cordon does not support")]
    Sha256,
    #[error("cannot run git: {0}")]
    NotRun(io::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl GitError {
    /// For a command that uses no network: whether it would fail again on a healthy host.
    pub fn is_about_the_data(&self) -> bool {
        let host = [
            "No space left",
            "quota exceeded",
            "Input/output error",
            "Read-only file system",
            "Too many open",
        ];
        matches!(self, Self::Failed { message, status: Some(_), .. } if !host.iter().any(|sign| message.contains(sign)))
    }
}

pub struct Git {
    command: Command,
    verb: &'static str,
    settings: Vec<(String, SecretString)>,
    /// Masked in error messages, in case a server echoes them.
    secrets: Vec<SecretString>,
    input: Option<Vec<u8>>,
}

impl Git {
    /// `directory` is a git directory, and is never searched for.
    pub fn new(directory: &Path, verb: &'static str) -> Self {
        let mut command = Command::new("git");
        command
            .arg(verb)
            .env_clear()
            .envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))))
            .envs([
                ("GIT_CONFIG_NOSYSTEM", "1"),
                ("GIT_CONFIG_GLOBAL", "/dev/null"),
                ("GIT_ATTR_NOSYSTEM", "1"),
            ])
            .envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_NO_REPLACE_OBJECTS", "1"), ("LC_ALL", "C")])
            .env("GIT_ALLOW_PROTOCOL", "file:http:https")
            .env("GIT_DIR", directory)
            .current_dir("/")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        let settings = SETTINGS.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        Self { command, verb, settings, secrets: Vec::new(), input: None }
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn work_tree(mut self, directory: &Path) -> Self {
        self.command.current_dir(directory);
        self.env("GIT_WORK_TREE", directory)
    }

    /// Settings go through the environment, so that a credential is never in the arguments.
    pub fn setting(mut self, key: impl Into<String>, value: impl Into<SecretString>) -> Self {
        self.settings.push((key.into(), value.into()));
        self
    }

    pub fn masking(mut self, secret: SecretString) -> Self {
        self.secrets.push(secret);
        self
    }

    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self
    }

    pub fn output_to(mut self, file: std::fs::File) -> Self {
        self.command.stdout(file);
        self
    }

    pub async fn run(self) -> Result<Vec<u8>, GitError> {
        self.run_accepting(&[0]).await.map(|output| output.stdout)
    }

    /// For a command that prints one object id.
    pub async fn sha(self) -> Result<Sha, GitError> {
        let verb = self.verb;
        let output = self.run().await?;
        String::from_utf8_lossy(&output).trim().to_owned().try_into().map_err(|_| GitError::Unreadable(verb))
    }

    pub async fn run_accepting(mut self, statuses: &[i32]) -> Result<Output, GitError> {
        self.command.env("GIT_CONFIG_COUNT", self.settings.len().to_string());
        for (index, (key, value)) in self.settings.iter().enumerate() {
            self.command.env(format!("GIT_CONFIG_KEY_{index}"), key);
            self.command.env(format!("GIT_CONFIG_VALUE_{index}"), value.expose_secret());
        }
        self.command.stdin(if self.input.is_some() { Stdio::piped() } else { Stdio::null() });
        let mut child = self.command.spawn().map_err(GitError::NotRun)?;
        let mut group = ProcessGroup(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        let stdin = child.stdin.take().zip(self.input.take());
        let feed = async {
            match stdin {
                Some((mut stdin, bytes)) => stdin.write_all(&bytes).await,
                None => Ok(()),
            }
        };
        let finished = async { tokio::join!(feed, child.wait_with_output()) };
        let (fed, output) =
            tokio::time::timeout(DEADLINE, finished).await.map_err(|_| GitError::TimedOut(self.verb))?;
        group.0 = None;

        let mut output = output?;
        output.stderr = self.masked(&output.stderr).into();
        let status = output.status.code();
        if !status.is_some_and(|status| statuses.contains(&status)) {
            return Err(GitError::Failed { verb: self.verb, status, message: sentence(&output.stderr) });
        }
        fed?;
        Ok(output)
    }

    fn masked(&self, text: &[u8]) -> String {
        let text = String::from_utf8_lossy(text).into_owned();
        self.secrets.iter().fold(text, |text, secret| text.replace(secret.expose_secret(), "[secret]"))
    }
}

/// Git's complaint on one line.
pub fn sentence(stderr: &[u8]) -> String {
    let text = String::from_utf8_lossy(stderr);
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("hint:"));
    shorten(&lines.collect::<Vec<_>>().join(" "), 1000)
}

/// Ends git and its helpers, if the deadline passes or the daemon stops.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // SIGTERM lets git remove its lock files.
        if let Some(Err(error)) = self.0.map(|group| kill_process_group(group, Signal::TERM)) {
            tracing::debug!("git had already ended: {error}");
        }
    }
}

pub async fn check_installed() -> anyhow::Result<()> {
    let remedy = format!("Install git {}.{} or later.", OLDEST.0, OLDEST.1);
    let output = Git::new(Path::new("/"), "version")
        .run()
        .await
        .map_err(|error| anyhow::anyhow!("{error}\n{remedy}"))?;
    let text = String::from_utf8_lossy(&output);
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok());
    anyhow::ensure!(
        numbers.next().zip(numbers.next()) >= Some(OLDEST),
        "{} is too old\n{remedy}",
        text.trim()
    );
    Ok(())
}
