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

use bytesize::ByteSize;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use secrecy::{ExposeSecret, SecretString};
use tokio::{
    fs::File,
    io::{AsyncReadExt, AsyncWriteExt, BufReader, copy_buf},
    process::{Child, ChildStdin, Command},
    sync::watch,
};

use super::{
    authorities,
    error::{GitError, one_line},
    progress::{Progress, read_stderr},
    proxy::name_the_proxy,
};
use crate::{domain::ids::Sha, os::process::ProcessGroup};

const DEADLINE: Duration = Duration::from_secs(10 * 60);
const DEFAULT_MAX_OUTPUT: u64 = 1 << 30;
const MAX_STDERR: usize = 4 << 20;
/// The memory that a command may use after [`Git::limited_input`].
const LIMITED_MEMORY: u64 = 2 << 30;

/// The only variables that git inherits. They say where its own programs are, and how this host
/// reaches the forge.
const INHERITED_VARIABLES: [&str; 9] = [
    "PATH",
    "https_proxy",
    "HTTPS_PROXY",
    "no_proxy",
    "NO_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

/// The variables that every command gets.
const FIXED_VARIABLES: [(&str, &str); 7] = [
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_ATTR_NOSYSTEM", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("LC_ALL", "C"),
    ("GIT_ALLOW_PROTOCOL", "file:http:https"),
];

/// The config that every command gets.
const FIXED_SETTINGS: [(&str, &str); 8] = [
    ("core.hooksPath", "/dev/null"),
    ("core.attributesFile", "/dev/null"),
    ("core.excludesFile", "/dev/null"),
    ("core.safecrlf", "false"),
    ("gc.autoDetach", "false"),
    ("http.followRedirects", "false"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "120"),
];

/// The path of `git`, which is looked up once. Given a bare name and a changed environment, the
/// standard library would fork the whole daemon to search for the program.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| which::which("git").unwrap_or("git".into()));

/// The variables that tell git which certificate authorities to trust.
static AUTHORITIES: LazyLock<Vec<(&str, PathBuf)>> =
    LazyLock::new(|| authorities::variables(|name| env::var_os(name)));

/// A builder for one git command. Dropping the future that runs the command ends git.
pub(super) struct Git {
    command: Command,
    verb: &'static str,
    settings: Vec<(String, SecretString)>,
    /// These are masked in error messages, in case a server echoes them.
    secrets: Vec<SecretString>,
    input: Option<Vec<u8>>,
    /// If this is set, git's memory is limited too.
    max_file_size: Option<u64>,
    output_file: Option<File>,
    max_output: u64,
    progress: Option<watch::Sender<Option<Progress>>>,
}

impl Git {
    /// Prepares `git VERB` for the git directory `git_dir`. Git never searches for a repository.
    pub fn new(git_dir: &Path, verb: &'static str) -> Self {
        let mut command = Command::new(&*PROGRAM);
        command.arg(verb).env_clear();
        for name in INHERITED_VARIABLES {
            if let Some(value) = env::var_os(name) {
                command.env(name, value);
            }
        }
        command
            .envs(AUTHORITIES.iter().cloned())
            .envs(FIXED_VARIABLES)
            .env("GIT_DIR", git_dir)
            .current_dir("/")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);

        let settings = FIXED_SETTINGS
            .iter()
            .map(|&(key, value)| (key.into(), value.into()))
            .collect();
        Self {
            command,
            verb,
            settings,
            secrets: Vec::new(),
            input: None,
            max_file_size: None,
            output_file: None,
            max_output: DEFAULT_MAX_OUTPUT,
            progress: None,
        }
    }

    /// Appends arguments, which follow the verb.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Appends one argument. Any user of the host can read it, so it must hold no secret.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    /// Runs git in `directory` in place of `/`, without making it a work tree.
    pub fn in_directory(mut self, directory: &Path) -> Self {
        self.command.current_dir(directory);
        self
    }

    /// Runs git in `directory`, as its work tree. No worker may have had the directory.
    pub fn work_tree(mut self, directory: &Path) -> Self {
        self.command.env("GIT_WORK_TREE", directory);
        self.in_directory(directory)
    }

    /// Makes git use `file` in place of the git directory's own index.
    pub fn index_file(mut self, file: &Path) -> Self {
        self.command.env("GIT_INDEX_FILE", file);
        self
    }

    /// Sets a config key. It goes through the environment, so the value may be a credential.
    pub fn setting(mut self, key: impl Into<String>, value: impl Into<SecretString>) -> Self {
        self.settings.push((key.into(), value.into()));
        self
    }

    /// Replaces `secret` with `[secret]` wherever it appears in git's standard error.
    pub fn masking(mut self, secret: SecretString) -> Self {
        self.secrets.push(secret);
        self
    }

    /// Sends `bytes` to git's standard input, which is otherwise empty.
    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self
    }

    /// Like [`Self::input`], but first limits git and all that it starts in memory, and in the size
    /// of each file that they write.
    ///
    /// The limits are set just after git starts, so the command must be one that does nothing
    /// before it has read its input.
    pub fn limited_input(mut self, bytes: impl Into<Vec<u8>>, max_file_size: u64) -> Self {
        self.max_file_size = Some(max_file_size);
        self.input(bytes)
    }

    /// Writes git's standard output to `file`. The output that running returns is then empty.
    pub fn output_to(mut self, file: std::fs::File) -> Self {
        self.output_file = Some(file.into());
        self
    }

    /// Fails with [`GitError::TooMuchOutput`] if git prints more than `bytes`.
    pub fn max_output(mut self, bytes: u64) -> Self {
        self.max_output = bytes;
        self
    }

    /// Appends `--progress`, and sends each of git's reports to `progress`.
    pub fn reporting_to(mut self, progress: watch::Sender<Option<Progress>>) -> Self {
        self.progress = Some(progress);
        self.arg("--progress")
    }

    /// Runs the command and returns its standard output. Any status but 0 is an error.
    pub async fn run(self) -> Result<Vec<u8>, GitError> {
        let output = self.run_accepting(&[0]).await?;
        Ok(output.stdout)
    }

    /// Runs a command that prints one object id, and returns the id.
    pub async fn sha(self) -> Result<Sha, GitError> {
        let verb = self.verb;
        let output = self.run().await?;

        let id = String::from_utf8_lossy(&output).trim().to_owned();
        id.try_into().map_err(|_| GitError::Unreadable(verb))
    }

    /// Runs the command, and fails unless it exits with one of `statuses`.
    pub async fn run_accepting(mut self, statuses: &[i32]) -> Result<Output, GitError> {
        let verb = self.verb;
        let mut child = self.spawn().map_err(GitError::NotRun)?;
        let mut group = ProcessGroup::of(&child);
        if let Some(max_file_size) = self.max_file_size
            && let Some(pid) = group.leader()
        {
            limit_resources(pid, max_file_size)?;
        }

        let Ok(finished) = tokio::time::timeout(DEADLINE, self.communicate(&mut child)).await
        else {
            return Err(GitError::TimedOut {
                verb,
                deadline: DEADLINE,
            });
        };
        let mut output = finished?;
        group.release();

        output.stderr = self.mask_secrets(&output.stderr).into();
        let status = output.status.code();
        let is_accepted = status.is_some_and(|status| statuses.contains(&status));
        if !is_accepted {
            return Err(GitError::Failed {
                verb,
                status,
                message: name_the_proxy(one_line(&output.stderr)),
            });
        }
        Ok(output)
    }

    fn spawn(&mut self) -> io::Result<Child> {
        let command = &mut self.command;
        command.env("GIT_CONFIG_COUNT", self.settings.len().to_string());
        for (index, (key, value)) in self.settings.iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{index}"), key);
            command.env(format!("GIT_CONFIG_VALUE_{index}"), value.expose_secret());
        }

        let stdin = match self.input {
            Some(_) => Stdio::piped(),
            None => Stdio::null(),
        };
        command.stdin(stdin).spawn()
    }

    /// Serves git's three pipes at once, so that none can fill up, and then waits for git to exit.
    async fn communicate(&mut self, child: &mut Child) -> Result<Output, GitError> {
        let unreadable = || GitError::Unreadable(self.verb);
        let stdout_pipe = child.stdout.take().ok_or_else(unreadable)?;
        let stderr_pipe = child.stderr.take().ok_or_else(unreadable)?;

        let writing_input = write_input(child.stdin.take(), self.input.take());
        let reading_stdout = async {
            // One byte more shows that the limit was passed.
            let limited = stdout_pipe.take(self.max_output.saturating_add(1));
            let mut reader = BufReader::with_capacity(64 << 10, limited);
            let mut stdout = Vec::new();
            let length = match &mut self.output_file {
                Some(file) => copy_buf(&mut reader, file).await?,
                None => copy_buf(&mut reader, &mut stdout).await?,
            };
            if length > self.max_output {
                return Err(GitError::TooMuchOutput(
                    self.verb,
                    ByteSize(self.max_output),
                ));
            }
            Ok(stdout)
        };
        let reading_stderr =
            async { Ok(read_stderr(stderr_pipe, MAX_STDERR, self.progress.as_ref()).await?) };
        let ((), stdout, stderr) = tokio::try_join!(writing_input, reading_stdout, reading_stderr)?;

        Ok(Output {
            status: child.wait().await?,
            stdout,
            stderr,
        })
    }

    fn mask_secrets(&self, text: &[u8]) -> String {
        let mut text = String::from_utf8_lossy(text).into_owned();
        for secret in &self.secrets {
            text = text.replace(secret.expose_secret(), "[secret]");
        }
        text
    }
}

/// Writes the input, if there is any, and closes the pipe.
async fn write_input(stdin: Option<ChildStdin>, input: Option<Vec<u8>>) -> Result<(), GitError> {
    let Some((mut stdin, input)) = stdin.zip(input) else {
        return Ok(());
    };
    match stdin.write_all(&input).await {
        Ok(()) => Ok(()),
        // Git's exit status says why it stopped reading.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn limit_resources(pid: Pid, max_file_size: u64) -> io::Result<()> {
    let limits = [
        (Resource::Fsize, max_file_size),
        (Resource::Data, LIMITED_MEMORY),
        (Resource::Core, 0),
    ];
    for (resource, limit) in limits {
        let limit = Rlimit {
            current: Some(limit),
            maximum: Some(limit),
        };
        prlimit(Some(pid), resource, limit)?;
    }
    Ok(())
}
