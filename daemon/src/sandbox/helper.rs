//! The daemon's side of the sandbox helper.

#[path = "../../helper/wire.rs"]
pub mod wire;

use std::{
    fs::{
        File, Permissions, {self},
    },
    io::{
        Write, {self},
    },
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
};

use crate::domain::ids::Digest;

const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/cordon-helper"));

/// Writes the helper under a name of its content, so that an upgrade leaves running sandboxes alone.
pub fn install(directory: &Path) -> io::Result<PathBuf> {
    let path = directory.join(format!("helper-{:.16}", Digest::of(PROGRAM)));
    if fs::read(&path).is_ok_and(|found| found == PROGRAM) {
        return Ok(path);
    }
    fs::create_dir_all(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(PROGRAM)?;
    file.as_file()
        .set_permissions(Permissions::from_mode(0o555))?;
    file.persist(&path)?;
    Ok(path)
}

/// Makes a socket that the worker's user can connect to, in place of any that an earlier daemon left.
pub(super) fn listen(directory: &Path, name: &str) -> io::Result<UnixListener> {
    // A socket's path holds 107 bytes, so the directory is named by its descriptor.
    let handle = File::open(directory)?;
    let socket = PathBuf::from(format!("/proc/self/fd/{}/{name}", handle.as_raw_fd()));
    if socket.exists() {
        fs::remove_file(&socket)?;
    }
    let listener = UnixListener::bind(&socket)?;
    fs::set_permissions(&socket, Permissions::from_mode(0o666))?;
    Ok(listener)
}

/// A step's log, as it arrives.
pub struct Attachment {
    stream: BufReader<UnixStream>,
    frame: Vec<u8>,
    /// The offset of the first byte. It is past the cursor only if the helper no longer has the rest.
    pub from: u64,
}

pub enum Frame<'a> {
    Output(&'a [u8]),
    /// With one of the wire's `END_` values.
    End(u8),
}

impl Attachment {
    /// Waits for the helper whose working directory is `directory`.
    pub(super) async fn accept(directory: &Path, cursor: u64, time: Duration) -> io::Result<Self> {
        let listener = listen(directory, wire::SOCKET)?;
        let (mut stream, _) = listener.accept().await?;
        // Gone before the worker starts, so that it has nothing to connect to.
        drop(listener);
        fs::remove_file(directory.join(wire::SOCKET))?;

        stream
            .write_all(
                &[
                    cursor.to_be_bytes(),
                    (time.as_millis() as u64).to_be_bytes(),
                ]
                .concat(),
            )
            .await?;
        let from = stream.read_u64().await?;
        Ok(Self {
            stream: BufReader::new(stream),
            frame: Vec::new(),
            from,
        })
    }

    pub async fn next(&mut self) -> io::Result<Frame<'_>> {
        match self.stream.read_u32().await? as usize {
            0 => Ok(Frame::End(self.stream.read_u8().await?)),
            length if length > wire::MAX_FRAME => Err(io::ErrorKind::InvalidData.into()),
            length => {
                self.frame.resize(length, 0);
                self.stream.read_exact(&mut self.frame).await?;
                Ok(Frame::Output(&self.frame))
            }
        }
    }

    /// Says that the whole log is stored, which lets the helper exit.
    pub async fn acknowledge(mut self) -> io::Result<()> {
        self.stream.write_u8(0).await
    }
}
