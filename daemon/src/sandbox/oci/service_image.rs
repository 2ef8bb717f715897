//! Finds out what a service's image expects: its user, and the directories that it writes to.
//!
//! Stock images start as root, hand their directories to a user of their own, and become that user.
//! They skip all this if they are started as that user, and find the directories writable.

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
    container::place_for_a_tmpfs,
    image_accounts::read_accounts,
    image_reader::{Download, ImageReader},
};
use crate::{
    domain::sandbox::Service,
    os::files::{Owner, blocking},
    sandbox::{accounts::Accounts, transfer::record_of},
};

/// The directories that every service can write. Sockets and files of process ids go there.
const ALWAYS_WRITABLE: [&str; 4] = ["/tmp", "/var/tmp", "/run", "/var/run"];
/// The most that the image may have in one writable directory, since all of it goes into memory.
const MAX_DIRECTORY: ByteSize = ByteSize::gib(1);
/// A working directory with more than this holds the program, and not its data.
const MAX_WORKING_DIRECTORY: ByteSize = ByteSize::mib(1);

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

/// Why a directory is to be writable.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// The image declares it as a volume, or the config lists it.
    Data,
    WorkingDirectory,
    Temporary,
}

/// What the image has at one path.
enum Found {
    Nothing,
    Directory(Owner),
    /// A link, a file or the like.
    Other,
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
        let mut user = declared_user(&config, &accounts)?;

        let directory = seed.parent().context("the seed has no directory")?;
        let draft = NamedTempFile::new_in(directory)?;
        let mut writable: Vec<PathBuf> = Vec::new();
        for (path, purpose) in candidates(service, &config)? {
            // A volume inside a volume still needs a file system of its own.
            let is_covered = |other: &PathBuf| match purpose {
                Purpose::Data => path == *other,
                Purpose::WorkingDirectory | Purpose::Temporary => path.starts_with(other),
            };
            if writable.iter().any(is_covered) {
                continue;
            }

            match (add_to_seed(reader, &path, purpose, &draft).await?, purpose) {
                // `/var/run` is usually a link to `/run`.
                (Found::Other, Purpose::WorkingDirectory | Purpose::Temporary) => continue,
                (Found::Directory(owner), Purpose::Data | Purpose::WorkingDirectory) => {
                    let owner = Some(owner).filter(|owner| owner.uid != 0);
                    user = user.or(owner).or_else(|| accounts.at_home_in(&path));
                }
                (Found::Nothing | Found::Directory(_) | Found::Other, _) => {}
            }
            writable.push(path);
        }

        let file = seed.clone();
        blocking(move || {
            let draft_file = draft.as_file();
            draft_file.set_permissions(Permissions::from_mode(0o444))?;
            io::Result::Ok(draft.persist(file)?)
        })
        .await?;

        let writable = writable.iter().map(|path| path.to_string_lossy().into());
        Ok(Self {
            writable: writable.collect(),
            config,
            accounts,
            user,
            seed,
        })
    }
}

fn declared_user(config: &ImageConfig, accounts: &Accounts) -> Result<Option<Owner>> {
    let name = config.user.as_deref().unwrap_or_default();
    if matches!(name.split(':').next(), Some("" | "root" | "0")) {
        return Ok(None);
    }

    let user = accounts.resolve(name).with_context(|| {
        format!("the image's user {name:?} is not in its /etc/passwd. Use another image")
    })?;
    Ok(Some(user).filter(|user| user.uid != 0))
}

/// Lists the directories that may be writable. Those that tell most about the user come first.
fn candidates(service: &Service, config: &ImageConfig) -> Result<Vec<(PathBuf, Purpose)>> {
    let mut volumes = config.volumes.clone().unwrap_or_default();
    volumes.sort();

    let mut candidates = Vec::new();
    for volume in volumes.iter().chain(&service.writable) {
        let Some(path) = place_for_a_tmpfs(volume) else {
            bail!("{volume} cannot be made writable, since Cordon mounts its own files there");
        };
        candidates.push((path, Purpose::Data));
    }

    let working_directory = config.working_dir.as_deref().and_then(place_for_a_tmpfs);
    candidates.extend(working_directory.map(|path| (path, Purpose::WorkingDirectory)));
    candidates.extend(ALWAYS_WRITABLE.map(|path| (path.into(), Purpose::Temporary)));
    Ok(candidates)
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
