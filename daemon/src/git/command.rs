//! The one way that git is run: no system or user config, no hooks, no prompt, and a deadline.

use std::{
    env,
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
    process::{Output, Stdio},
    sync::LazyLock,
    time::Duration,
};

use rustix::process::{Resource, Rlimit, prlimit};
use secrecy::{ExposeSecret, SecretString};
use tokio::{
    fs::File,
    io::{AsyncReadExt, AsyncWriteExt, BufReader, copy_buf},
    process::{Child, Command},
    sync::watch,
};

use super::progress::{
    Progress, {self},
};
use crate::{
    domain::{ids::Sha, text::shorten::shorten},
    os::process::ProcessGroup,
};

const DEADLINE: Duration = Duration::from_secs(10 * 60);
const MAX_OUTPUT: u64 = 1 << 30;
const MAX_COMPLAINT: usize = 4 << 20;
const LIMITED_MEMORY: u64 = 2 << 30;
/// `GIT_CONFIG_GLOBAL` came with this version.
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

/// Given a bare name and an environment of its own, the standard library would fork the whole daemon to search for it.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| which::which("git").unwrap_or("git".into()));

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    /// Git ran, and said no.
    #[error("git {verb} failed: {message}")]
    Failed {
        verb: &'static str,
        status: Option<i32>,
        message: String,
    },
    #[error("git {0} took more than {DEADLINE:?}")]
    TimedOut(&'static str),
    #[error("git {0} printed something that Cordon cannot read")]
    Unreadable(&'static str),
    #[error("the repository has SHA-256 object ids, which Cordon does not support")]
    Sha256,
    #[error("git {0} gives more output than Cordon takes")]
    TooMuchOutput(&'static str),
    #[error("cannot run git: {0}")]
    NotRun(io::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl GitError {
    pub fn says(&self, words: &str) -> bool {
        matches!(self, Self::Failed { message, .. } if message.contains(words))
    }

    /// Returns true if a damaged mirror could have caused this error.
    ///
    /// Checking a mirror reads all of it, which is in vain if the network or the disk is at fault.
    pub fn may_be_from_a_damaged_mirror(&self) -> bool {
        const OTHER_CAUSES: [&str; 5] = [
            "unable to access",
            "could not read Username",
            "RPC failed",
            "early EOF",
            "No space left",
        ];
        matches!(self, Self::Failed { .. }) && !OTHER_CAUSES.iter().any(|words| self.says(words))
    }

    /// Returns true if git found no repository at a remote's path.
    pub fn is_not_a_repository(&self) -> bool {
        self.says("does not appear to be")
    }

    /// For a fetch of one commit.
    pub fn is_missing_commit(&self) -> bool {
        self.says("not our ref") || self.says("unadvertised object")
    }

    /// For a command that uses no network: whether it would fail again on a healthy host.
    pub fn is_about_the_data(&self) -> bool {
        let host = [
            "No space left",
            "quota exceeded",
            "Input/output error",
            "Read-only file system",
            "Too many open",
            "Cannot allocate memory",
        ];
        matches!(self, Self::Io(error) if error.kind() == io::ErrorKind::InvalidFilename)
            || matches!(
                self,
                Self::Failed {
                    status: Some(_),
                    ..
                }
            ) && !host.iter().any(|sign| self.says(sign))
    }
}

pub struct Git {
    command: Command,
    verb: &'static str,
    settings: Vec<(String, SecretString)>,
    /// Masked in error messages, in case a server echoes them.
    secrets: Vec<SecretString>,
    input: Option<Vec<u8>>,
    max_file: Option<u64>,
    output: Option<File>,
    max_output: u64,
    watcher: Option<watch::Sender<Option<Progress>>>,
}

impl Git {
    /// `directory` is a git directory, and is never searched for.
    pub fn new(directory: &Path, verb: &'static str) -> Self {
        let mut command = Command::new(&*PROGRAM);
        command
            .arg(verb)
            .env_clear()
            .envs(
                INHERITED
                    .iter()
                    .filter_map(|name| Some((name, env::var_os(name)?))),
            )
            .envs([
                ("GIT_CONFIG_NOSYSTEM", "1"),
                ("GIT_CONFIG_GLOBAL", "/dev/null"),
                ("GIT_ATTR_NOSYSTEM", "1"),
            ])
            .envs([
                ("GIT_TERMINAL_PROMPT", "0"),
                ("GIT_NO_REPLACE_OBJECTS", "1"),
                ("LC_ALL", "C"),
            ])
            .env("GIT_ALLOW_PROTOCOL", "file:http:https")
            .env("GIT_DIR", directory)
            .current_dir("/")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        let settings = SETTINGS
            .iter()
            .map(|&(key, value)| (key.into(), value.into()))
            .collect();
        Self {
            command,
            verb,
            settings,
            secrets: Vec::new(),
            input: None,
            max_file: None,
            output: None,
            max_output: MAX_OUTPUT,
            watcher: None,
        }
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

    pub fn in_directory(mut self, directory: &Path) -> Self {
        self.command.current_dir(directory);
        self
    }

    pub fn work_tree(self, directory: &Path) -> Self {
        self.in_directory(directory).env("GIT_WORK_TREE", directory)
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

    /// For a command that does nothing before it has read its input. By then it and all that it
    /// starts are limited in memory, and in the size of each file that they write.
    pub fn limited_input(mut self, bytes: impl Into<Vec<u8>>, max_file: u64) -> Self {
        self.max_file = Some(max_file);
        self.input(bytes)
    }

    pub fn output_to(mut self, file: std::fs::File) -> Self {
        self.output = Some(file.into());
        self
    }

    pub fn max_output(mut self, bytes: u64) -> Self {
        self.max_output = bytes;
        self
    }

    pub fn reporting_to(mut self, watcher: watch::Sender<Option<Progress>>) -> Self {
        self.watcher = Some(watcher);
        self.arg("--progress")
    }

    pub async fn run(self) -> Result<Vec<u8>, GitError> {
        self.run_accepting(&[0]).await.map(|output| output.stdout)
    }

    /// For a command that prints one object id.
    pub async fn sha(self) -> Result<Sha, GitError> {
        let verb = self.verb;
        let output = self.run().await?;
        String::from_utf8_lossy(&output)
            .trim()
            .to_owned()
            .try_into()
            .map_err(|_| GitError::Unreadable(verb))
    }

    pub async fn run_accepting(mut self, statuses: &[i32]) -> Result<Output, GitError> {
        self.command
            .env("GIT_CONFIG_COUNT", self.settings.len().to_string());
        for (index, (key, value)) in self.settings.iter().enumerate() {
            self.command.env(format!("GIT_CONFIG_KEY_{index}"), key);
            self.command
                .env(format!("GIT_CONFIG_VALUE_{index}"), value.expose_secret());
        }
        self.command.stdin(if self.input.is_some() {
            Stdio::piped()
        } else {
            Stdio::null()
        });
        let mut child = self.command.spawn().map_err(GitError::NotRun)?;
        let mut group = ProcessGroup::of(&child);
        if let (Some(pid), Some(max_file)) = (group.leader(), self.max_file) {
            for (resource, limit) in [
                (Resource::Fsize, max_file),
                (Resource::Data, LIMITED_MEMORY),
                (Resource::Core, 0),
            ] {
                prlimit(
                    Some(pid),
                    resource,
                    Rlimit {
                        current: Some(limit),
                        maximum: Some(limit),
                    },
                )
                .map_err(io::Error::from)?;
            }
        }
        let verb = self.verb;
        let mut output = tokio::time::timeout(DEADLINE, self.converse(&mut child))
            .await
            .map_err(|_| GitError::TimedOut(verb))??;
        group.release();

        output.stderr = self.masked(&output.stderr).into();
        let status = output.status.code();
        if !status.is_some_and(|status| statuses.contains(&status)) {
            return Err(GitError::Failed {
                verb: self.verb,
                status,
                message: sentence(&output.stderr),
            });
        }
        Ok(output)
    }

    async fn converse(&mut self, child: &mut Child) -> Result<Output, GitError> {
        let pipes = child.stdout.take().zip(child.stderr.take());
        let (out, err) = pipes.ok_or(GitError::Unreadable(self.verb))?;
        let mut stdout = Vec::new();
        let feed = async {
            let Some((mut stdin, bytes)) = child.stdin.take().zip(self.input.take()) else {
                return Ok(());
            };
            match stdin.write_all(&bytes).await {
                // Its exit status says why it stopped reading.
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(GitError::Io(error)),
                _ => Ok(()),
            }
        };
        let read = async {
            let mut out =
                BufReader::with_capacity(64 << 10, out.take(self.max_output.saturating_add(1)));
            let length = match &mut self.output {
                Some(file) => copy_buf(&mut out, file).await?,
                None => copy_buf(&mut out, &mut stdout).await?,
            };
            if length > self.max_output {
                Err(GitError::TooMuchOutput(self.verb))
            } else {
                Ok(())
            }
        };
        let listen =
            async { Ok(progress::listen(err, MAX_COMPLAINT, self.watcher.as_ref()).await?) };
        let (_, _, stderr) = tokio::try_join!(feed, read, listen)?;
        Ok(Output {
            status: child.wait().await?,
            stdout,
            stderr,
        })
    }

    fn masked(&self, text: &[u8]) -> String {
        let text = String::from_utf8_lossy(text).into_owned();
        self.secrets.iter().fold(text, |text, secret| {
            text.replace(secret.expose_secret(), "[secret]")
        })
    }
}

/// Git's complaint on one line.
pub fn sentence(stderr: &[u8]) -> String {
    let text = String::from_utf8_lossy(stderr);
    let lines = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("hint:"));
    let text = lines.collect::<Vec<_>>().join(" ");
    // The reason that git gave up is at the end.
    let end = text.ceil_char_boundary(text.len().saturating_sub(500).max(500).min(text.len()));
    shorten(&text[..end], 500) + &text[end..]
}

pub async fn check_installed() -> anyhow::Result<()> {
    let remedy = format!("Install git {}.{} or later.", OLDEST.0, OLDEST.1);
    let output = Git::new(Path::new("/"), "version")
        .run()
        .await
        .map_err(|error| anyhow::anyhow!("{error}\n{remedy}"))?;
    let text = String::from_utf8_lossy(&output);
    let mut numbers = text
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|number| number.parse().ok());
    anyhow::ensure!(
        numbers.next().zip(numbers.next()) >= Some(OLDEST),
        "{} is too old\n{remedy}",
        text.trim()
    );
    Ok(())
}
