//! Makes the socket's file, and removes it again.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::{
        fs::{FileTypeExt, PermissionsExt},
        net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use crate::config::MAX_SOCKET_PATH;

const CHOOSE_ANOTHER_PATH: &str = "Set `socket` in the config to another path.";

/// The daemon's listening socket. Its file is removed when this is dropped.
pub struct Socket {
    path: PathBuf,
    listener: UnixListener,
}

impl Socket {
    /// Listens at `path`. Any user can connect to a `shared` socket, and `access` then decides.
    pub fn bind(path: &Path, shared: bool) -> Result<Self> {
        let shown = path.display();
        ensure!(
            path.as_os_str().len() <= MAX_SOCKET_PATH,
            "{shown} is longer than a socket's {MAX_SOCKET_PATH} bytes\n{CHOOSE_ANOTHER_PATH}"
        );
        remove_abandoned(path)?;
        if shared {
            check_others_can_reach(path)?;
        }

        let mode = if shared { 0o666 } else { 0o600 };
        let listener = listen(path, mode).with_context(|| {
            format!("cannot listen on {shown}. Correct `socket` or its directory's permissions")
        })?;
        Ok(Self {
            path: path.to_owned(),
            listener,
        })
    }

    /// Returns a handle that accepts this socket's connections on the async runtime.
    pub(super) fn listener(&self) -> io::Result<tokio::net::UnixListener> {
        self.listener.try_clone()?.try_into()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_file(&self.path) {
            tracing::warn!("cannot remove {}: {error}", self.path.display());
        }
    }
}

/// Removes the socket that a dead daemon left. It fails if anything else is at `path`.
fn remove_abandoned(path: &Path) -> Result<()> {
    let Ok(metadata) = fs::symlink_metadata(path) else {
        return Ok(());
    };
    let shown = path.display();
    ensure!(
        metadata.file_type().is_socket(),
        "{shown} exists, and is not a socket\n{CHOOSE_ANOTHER_PATH}"
    );

    let is_abandoned = UnixStream::connect(path)
        .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused);
    ensure!(
        is_abandoned,
        "another program is listening on {shown}\n{CHOOSE_ANOTHER_PATH}"
    );
    Ok(fs::remove_file(path)?)
}

fn check_others_can_reach(path: &Path) -> Result<()> {
    for directory in path.ancestors().skip(1) {
        let is_closed = directory
            .metadata()
            .is_ok_and(|metadata| metadata.permissions().mode() & 0o011 == 0);
        if is_closed {
            bail!(
                "`operators` and `viewers` cannot reach {}, since {} is closed to them\n\
                 Set `socket` to a path that they can reach, such as /run/cordon/cordon.sock.",
                path.display(),
                directory.display()
            );
        }
    }
    Ok(())
}

fn listen(path: &Path, mode: u32) -> io::Result<UnixListener> {
    if let Some(directory) = path.parent() {
        fs::create_dir_all(directory)?;
    }
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(mode))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}
