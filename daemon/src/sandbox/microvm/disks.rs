//! Makes the files that are a guest's disks. The host only ever writes them, and never reads one.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use cordon_helper::BYTES_PER_FILE;
use tokio::process::Command;

use super::host_programs::HostPrograms;
use crate::os::files::{Owner, blocking};

const BLOCK_BYTES: u64 = 4096;
/// The size of a disk that is filled after its guest has started. It takes no space until then.
const ROOMY: ByteSize = ByteSize::gib(512);

/// Makes an empty file of this size for `owner`, in place of any earlier one.
pub fn make_file(file: &Path, bytes: u64, owner: Owner) -> io::Result<()> {
    let mut options = File::options();
    let made = options
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(file)?;
    made.set_len(bytes)?;
    owner.chown(file)
}

/// Makes the file for a disk that [`write_copy`] fills later.
pub fn reserve(file: &Path, owner: Owner) -> io::Result<()> {
    make_file(file, ROOMY.as_u64(), owner)
}

/// Makes an empty disk whose size is the quota. Its journal lets it be read after a crash.
pub async fn format_quota(
    host: &HostPrograms,
    file: &Path,
    bytes: u64,
    owner: Owner,
) -> Result<()> {
    make_file(file, bytes / BLOCK_BYTES * BLOCK_BYTES, owner)?;
    let journal_mib = (bytes >> 27).clamp(4, 64);
    let options = format!("-i {BYTES_PER_FILE} -J size={journal_mib}");
    format(host, file, &options, &[], None).await
}

/// Makes an empty disk with room for so many files, which have so many bytes.
pub async fn format_for(
    host: &HostPrograms,
    file: &Path,
    contents: Contents,
    owner: Owner,
) -> Result<()> {
    make_file(file, contents.blocks() * BLOCK_BYTES, owner)?;
    format(host, file, &contents.options(), &[], None).await?;
    remove_lost_and_found(host, file).await
}

/// Writes a copy of a directory of the daemon's own into a [reserved](reserve) disk.
pub async fn write_copy(
    host: &HostPrograms,
    file: &Path,
    directory: &Path,
    owner: Owner,
) -> Result<()> {
    let top = directory.to_owned();
    let contents = blocking(move || Contents::of_directory(&top)).await?;

    let owned = format!("root_owner={}:{}", owner.uid, owner.gid);
    let source = ["-d".as_ref(), directory.as_os_str()];
    let size = Some((contents.blocks(), owned));
    format(host, file, &contents.options(), &source, size).await?;
    remove_lost_and_found(host, file).await
}

/// How much a disk that is only read has to hold.
#[derive(Clone, Copy, Default)]
pub struct Contents {
    files: u64,
    bytes: u64,
}

impl Contents {
    /// Counts one more file, link or directory.
    pub fn add(&mut self, bytes: u64) {
        self.files += 1;
        self.bytes += bytes;
    }

    fn of_directory(top: &Path) -> io::Result<Self> {
        let mut contents = Self::default();
        let mut pending = vec![top.to_owned()];
        while let Some(directory) = pending.pop() {
            for entry in fs::read_dir(directory)? {
                let entry = entry?;
                let metadata = entry.metadata()?;
                contents.add(metadata.len());
                if metadata.is_dir() {
                    pending.push(entry.path());
                }
            }
        }
        Ok(contents)
    }

    /// Each file wastes up to a block, and the file system has records of its own.
    fn blocks(self) -> u64 {
        (self.bytes / BLOCK_BYTES + 2 * self.files) * 11 / 10 + 4096
    }

    fn options(self) -> String {
        format!("-N {} -O ^has_journal", self.files * 11 / 10 + 1024)
    }
}

/// `part` has the number of blocks and one more option, if only the start of the file is used.
async fn format(
    host: &HostPrograms,
    file: &Path,
    options: &str,
    source: &[&OsStr],
    part: Option<(u64, String)>,
) -> Result<()> {
    let mut extended = "nodiscard,lazy_itable_init=1,lazy_journal_init=1".to_owned();
    if let Some((_, option)) = &part {
        extended = format!("{extended},{option}");
    }

    let mut command = Command::new(&host.mke2fs);
    command.args("-q -F -t ext4 -b 4096 -I 256 -m 0 -O ^resize_inode,sparse_super2".split(' '));
    command.args(options.split(' ')).args(["-E", &extended]);
    command.args(source).arg(file);
    command.args(part.map(|(blocks, _)| blocks.to_string()));
    run(command).await
}

/// A worker could not read that directory, and `cp -r` or `find` would fail on it.
async fn remove_lost_and_found(host: &HostPrograms, file: &Path) -> Result<()> {
    let mut command = Command::new(&host.debugfs);
    command.args(["-w", "-R", "rmdir lost+found"]).arg(file);
    run(command).await
}

async fn run(mut command: Command) -> Result<()> {
    let output = command.env_clear().kill_on_drop(true).output().await?;
    ensure!(
        output.status.success(),
        "cannot make a disk for the microVM: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}
