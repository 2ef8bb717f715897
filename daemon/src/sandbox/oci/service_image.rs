//! Reads the image of a service from an engine, and keeps what its writable directories start with.

use std::{
    fs::{File, Permissions},
    io::{self, BufReader, BufWriter, Seek, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use bollard::models::ImageConfig;
use bytesize::ByteSize;
use tar::Archive;
use tempfile::NamedTempFile;

use super::{
    image_accounts::read_accounts,
    image_reader::{Download, ImageReader},
    service_needs::{Found, MAX_WORKING_DIRECTORY, Purpose, ServiceNeeds, candidates},
};
use crate::{
    domain::sandbox::Service,
    os::files::{Owner, blocking},
    sandbox::{accounts::Accounts, transfer::record_of},
};

/// The most that the image may have in one writable directory, since all of it goes into memory.
const MAX_DIRECTORY: ByteSize = ByteSize::gib(1);

/// What Cordon knows about the image of a service.
pub struct ServiceImage {
    pub config: ImageConfig,
    pub accounts: Accounts,
    /// The image's own user, if it has one other than root.
    pub user: Option<Owner>,
    /// The directories that each get a file system in memory.
    pub writable: Vec<String>,
    /// The file on the host with what the image has in those directories.
    pub seed: PathBuf,
}

impl ServiceImage {
    /// Reads the image of `service`, and writes its seed to the file `seed`.
    pub async fn read(
        reader: &ImageReader<'_>,
        service: &Service,
        config: ImageConfig,
        seed: PathBuf,
    ) -> Result<Self> {
        let accounts = read_accounts(reader).await?;
        let mut needs = ServiceNeeds::new(&config, &accounts)?;

        let directory = seed.parent().context("the seed has no directory")?;
        let draft = NamedTempFile::new_in(directory)?;
        for (path, purpose) in candidates(service, &config)? {
            if !needs.covers(&path, purpose) {
                let found = add_to_seed(reader, &path, purpose, &draft).await?;
                needs.add(&path, purpose, found, &accounts);
            }
        }

        let file = seed.clone();
        blocking(move || {
            let draft_file = draft.as_file();
            draft_file.set_permissions(Permissions::from_mode(0o444))?;
            io::Result::Ok(draft.persist(file)?)
        })
        .await?;

        Ok(Self {
            writable: needs.writable,
            config,
            accounts,
            user: needs.user,
            seed,
        })
    }
}

async fn add_to_seed(
    reader: &ImageReader<'_>,
    path: &Path,
    purpose: Purpose,
    seed: &NamedTempFile,
) -> Result<Found> {
    let limit = match purpose {
        Purpose::WorkingDirectory => MAX_WORKING_DIRECTORY,
        Purpose::Data | Purpose::Temporary => MAX_DIRECTORY,
    };
    let beside_the_seed = seed.path().with_file_name("");
    let mut archive = tokio::fs::File::from_std(tempfile::tempfile_in(beside_the_seed)?);

    match reader.download(path, limit, &mut archive).await? {
        Download::Whole => {}
        Download::Missing => return Ok(Found::Nothing),
        Download::TooLarge if purpose == Purpose::WorkingDirectory => return Ok(Found::Other),
        Download::TooLarge => bail!(
            "the image has more than {limit} in {}, which would all go into memory. Use an image \
             with less there",
            path.display()
        ),
    }

    let archive = archive.into_std().await;
    let seed = seed.as_file().try_clone()?;
    let directory = path.to_owned();
    let copied = blocking(move || copy_records(archive, &directory, seed)).await;
    copied.with_context(|| format!("cannot read the image's {}", path.display()))
}

/// Appends an archive's entries to the seed, if what it holds is a directory. That is `directory`.
///
/// Nothing is unpacked on the host. The paths mean something only inside the service's sandbox.
fn copy_records(mut archive: File, directory: &Path, seed: File) -> io::Result<Found> {
    archive.rewind()?;
    let mut archive = Archive::new(BufReader::new(archive));
    let mut seed = BufWriter::new(seed);
    let in_the_image = |entry: &Path| {
        let below_the_top = entry.components().skip(1);
        directory.components().chain(below_the_top).collect()
    };

    let mut found = Found::Nothing;
    for entry in archive.entries()? {
        let mut entry = entry?;
        let header = entry.header();
        if let Found::Nothing = found {
            if !header.entry_type().is_dir() {
                return Ok(Found::Other);
            }
            found = Found::Directory(Owner {
                uid: header.uid()? as u32,
                gid: header.gid()? as u32,
            });
        }

        let Some((record, target)) = record_of(&entry, in_the_image)? else {
            continue;
        };
        record.write_to(&mut seed)?;
        seed.write_all(&target)?;
        io::copy(&mut entry, &mut seed)?;
    }

    seed.flush()?;
    Ok(found)
}
