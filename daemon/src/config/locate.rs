//! Finds the config file, the state directory, the daemon's socket and the container engine.

use std::{
    env,
    path::{Path, PathBuf},
};

use directories::ProjectDirs;

use super::{
    error::ConfigError,
    reader::{Reader, Table, read_file},
    values,
};

/// The config file of the packaged service.
pub const SYSTEM_FILE: &str = "/etc/cordon/config.toml";
const SYSTEM_STATE_DIR: &str = "/var/lib/cordon";
const SYSTEM_SOCKET_DIR: &str = "/run/cordon";
const SOCKET_NAME: &str = "cordon.sock";
const DOCKER_SOCKET: &str = "/var/run/docker.sock";
const PODMAN_SOCKET: &str = "/run/podman/podman.sock";

/// Where a daemon keeps its state, and where it listens.
pub(super) struct StatePaths {
    pub state_dir: PathBuf,
    pub socket: PathBuf,
}

impl StatePaths {
    /// Reads the keys `state_dir` and `socket`, and applies their defaults.
    pub(super) fn read(top: &mut Table<'_>) -> Self {
        let directory = top.directory();
        let state_dir = top
            .value("state_dir", |value| values::path(value, &directory))
            .unwrap_or_else(default_state_dir);
        let socket = top
            .value("socket", |value| values::path(value, &directory))
            .unwrap_or_else(|| state_dir.join(SOCKET_NAME));

        Self { state_dir, socket }
    }
}

/// Returns the config file to use when the operator names none. That is the user's own file,
/// unless only the service's file exists.
pub fn default_file() -> PathBuf {
    let own = own_file();
    if !own.exists() && Path::new(SYSTEM_FILE).exists() {
        SYSTEM_FILE.into()
    } else {
        own
    }
}

/// Returns the path of the user's own config file, which need not exist. A user with no home
/// directory gets the service's file.
pub fn own_file() -> PathBuf {
    match user_directories() {
        Some(directories) => directories.config_dir().join("config.toml"),
        None => SYSTEM_FILE.into(),
    }
}

/// Returns the socket that a client should connect to.
///
/// If no `config` is named, that is the user's own socket, unless only the service's socket exists.
/// Only two keys are read, so that a config which is being edited does not cut the operator off
/// from a running daemon.
pub fn find_socket(config: Option<&Path>) -> Result<PathBuf, ConfigError> {
    if let Some(file) = config {
        return Ok(read_state_paths(file)?.socket);
    }

    let file = default_file();
    let own = if file.exists() {
        read_state_paths(&file)?.socket
    } else {
        default_state_dir().join(SOCKET_NAME)
    };

    let system = Path::new(SYSTEM_SOCKET_DIR).join(SOCKET_NAME);
    if !own.exists() && system.exists() {
        Ok(system)
    } else {
        Ok(own)
    }
}

/// Returns the state directory and then the socket, whatever else is wrong with the config.
pub fn find_state(file: &Path) -> Result<(PathBuf, PathBuf), ConfigError> {
    let paths = read_state_paths(file)?;
    Ok((paths.state_dir, paths.socket))
}

/// Returns the socket of the container engine: the one that `DOCKER_HOST` names, or else the first
/// of the usual sockets that exists, or else Docker's.
///
/// The error is a cause with no remedy, since the remedy depends on the caller.
pub fn default_engine() -> Result<PathBuf, String> {
    if let Ok(host) = env::var("DOCKER_HOST")
        && !host.is_empty()
    {
        return match host.strip_prefix("unix://") {
            Some(socket) => Ok(socket.into()),
            None => Err("DOCKER_HOST is not a unix:// socket".into()),
        };
    }

    let mut usual = vec![PathBuf::from(DOCKER_SOCKET)];
    if let Some(directory) = env::var_os("XDG_RUNTIME_DIR") {
        usual.push(Path::new(&directory).join("docker.sock"));
        usual.push(Path::new(&directory).join("podman/podman.sock"));
    }
    usual.push(PODMAN_SOCKET.into());

    let found = usual.into_iter().find(|socket| socket.exists());
    Ok(found.unwrap_or(DOCKER_SOCKET.into()))
}

fn read_state_paths(file: &Path) -> Result<StatePaths, ConfigError> {
    let mut text = read_file(file)?;
    if !Reader::new(file, &text).is_toml() {
        text = keep_only_state_paths(&text);
    }

    let reader = Reader::new(file, &text);
    let document = reader.document()?;
    let paths = StatePaths::read(&mut reader.top(&document));

    reader.finish()?;
    Ok(paths)
}

/// Returns the top-level lines that set `state_dir` or `socket`. The lines between them become
/// blank, so that an error still has the right line number.
fn keep_only_state_paths(text: &str) -> String {
    let mut kept = String::new();
    for line in text.lines() {
        let starts_a_table = line.trim_start().starts_with('[');
        if starts_a_table {
            break;
        }

        let from_key = line.trim_start_matches([' ', '\t', '"', '\'', '\u{feff}']);
        if from_key.starts_with("state_dir") || from_key.starts_with("socket") {
            kept += line;
        }
        kept.push('\n');
    }
    kept
}

fn default_state_dir() -> PathBuf {
    let directories = user_directories();
    let own = directories.as_ref().and_then(ProjectDirs::state_dir);
    own.unwrap_or(Path::new(SYSTEM_STATE_DIR)).to_owned()
}

fn user_directories() -> Option<ProjectDirs> {
    ProjectDirs::from("", "", "cordon")
}
