//! Where things are when the operator does not say.

use std::{
    env,
    path::{Path, PathBuf},
};

use directories::ProjectDirs;

use super::{
    reader::{ConfigError, Reader, Table, read},
    values,
};

const SOCKET: &str = "cordon.sock";
const DOCKER_SOCKET: &str = "/var/run/docker.sock";

/// The packaged service's.
pub const SYSTEM_FILE: &str = "/etc/cordon/config.toml";

/// The user's own, or else the service's if there is one.
pub fn default_file() -> PathBuf {
    let own = own_file();
    if !own.exists() && Path::new(SYSTEM_FILE).exists() {
        SYSTEM_FILE.into()
    } else {
        own
    }
}

pub fn own_file() -> PathBuf {
    project().map_or(SYSTEM_FILE.into(), |dirs| {
        dirs.config_dir().join("config.toml")
    })
}

fn default_state_dir() -> PathBuf {
    project()
        .and_then(|dirs| dirs.state_dir().map(Path::to_owned))
        .unwrap_or("/var/lib/cordon".into())
}

fn project() -> Option<ProjectDirs> {
    ProjectDirs::from("", "", "cordon")
}

/// The socket for a client. It reads two keys only, so that a config that is being edited does not
/// cut the operator off from a running daemon.
pub fn find_socket(config: Option<&Path>) -> Result<PathBuf, ConfigError> {
    if let Some(file) = config {
        return configured_socket(file);
    }
    let file = default_file();
    let own = if file.exists() {
        configured_socket(&file)?
    } else {
        default_state_dir().join(SOCKET)
    };
    let system = Path::new("/run/cordon").join(SOCKET);
    Ok(if !own.exists() && system.exists() {
        system
    } else {
        own
    })
}

fn configured_socket(file: &Path) -> Result<PathBuf, ConfigError> {
    Ok(find_state(file)?.1)
}

/// The state directory and the socket, whatever else is wrong with the config.
pub fn find_state(file: &Path) -> Result<(PathBuf, PathBuf), ConfigError> {
    let mut text = read(file)?;
    if !Reader::new(file, &text).is_toml() {
        // The other lines are blanked, so that an error still has its line's number.
        let top = text
            .lines()
            .take_while(|line| !line.trim_start().starts_with('['));
        let is_needed = |line: &&str| {
            ["state_dir", "socket"].iter().any(|key| {
                line.trim_start_matches([' ', '\t', '"', '\'', '\u{feff}'])
                    .starts_with(key)
            })
        };
        text = top
            .map(|line| format!("{}\n", Some(line).filter(is_needed).unwrap_or_default()))
            .collect();
    }
    let reader = Reader::new(file, &text);
    let document = reader.document()?;
    let found = places(&mut reader.top(&document));
    reader.conclude(found)
}

/// `DOCKER_HOST`, or else the first of the usual sockets that exists.
pub fn default_engine() -> Result<PathBuf, String> {
    if let Some(host) = env::var("DOCKER_HOST").ok().filter(|host| !host.is_empty()) {
        return host
            .strip_prefix("unix://")
            .map(Into::into)
            .ok_or("DOCKER_HOST is not a unix:// socket".into());
    }
    let own = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    let usual = [
        Some(DOCKER_SOCKET.into()),
        own.as_ref().map(|directory| directory.join("docker.sock")),
        own.as_ref()
            .map(|directory| directory.join("podman/podman.sock")),
        Some("/run/podman/podman.sock".into()),
    ];
    Ok(usual
        .into_iter()
        .flatten()
        .find(|socket| socket.exists())
        .unwrap_or(DOCKER_SOCKET.into()))
}

/// The state directory and the socket.
pub(super) fn places(top: &mut Table<'_>) -> (PathBuf, PathBuf) {
    let directory = top.directory();
    let state_dir = top.value("state_dir", |value| values::path(value, &directory));
    let state_dir = state_dir.unwrap_or_else(default_state_dir);
    let socket = top.value("socket", |value| values::path(value, &directory));
    let socket = socket.unwrap_or_else(|| state_dir.join(SOCKET));
    (state_dir, socket)
}
