//! The socket's file.

use std::{
    fs::{
        Permissions, {self},
    },
    io,
    os::unix::{
        fs::{FileTypeExt, PermissionsExt},
        net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

const MAX_PATH: usize = 107;

/// Removes its file when dropped.
pub struct Socket {
    path: PathBuf,
    listener: UnixListener,
}

impl Socket {
    /// A `shared` socket takes any user's connection, and `access` decides.
    pub fn bind(path: &Path, shared: bool) -> Result<Self> {
        let (shown, remedy) = (
            path.display(),
            "Set `socket` in the config to another path.",
        );
        ensure!(
            path.as_os_str().len() <= MAX_PATH,
            "{shown} is longer than a socket's {MAX_PATH} bytes\n{remedy}"
        );
        if let Ok(metadata) = fs::symlink_metadata(path) {
            ensure!(
                metadata.file_type().is_socket(),
                "{shown} exists, and is not a socket\n{remedy}"
            );
            let abandoned = UnixStream::connect(path)
                .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused);
            ensure!(
                abandoned,
                "another program is listening on {shown}\n{remedy}"
            );
            fs::remove_file(path)?;
        }
        let is_closed = |directory: &&Path| {
            directory
                .metadata()
                .is_ok_and(|found| found.permissions().mode() & 0o011 == 0)
        };
        if let Some(closed) = path.ancestors().skip(1).find(is_closed).filter(|_| shared) {
            bail!(
                "`operators` and `viewers` cannot reach {shown}, since {} is closed to them\n\
                 Set `socket` to a path that they can reach, such as /run/cordon/cordon.sock.",
                closed.display()
            );
        }
        let bind = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let listener = UnixListener::bind(path)?;
            fs::set_permissions(
                path,
                Permissions::from_mode(if shared { 0o666 } else { 0o600 }),
            )?;
            listener.set_nonblocking(true)?;
            io::Result::Ok(Self {
                path: path.to_owned(),
                listener,
            })
        };
        bind().with_context(|| {
            format!("cannot listen on {shown}. Correct `socket` or its directory's permissions")
        })
    }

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
