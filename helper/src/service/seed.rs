//! Fills a service's writable directories with what its image has there.
//!
//! Those directories are empty file systems in memory, which hide the image's own files.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File, Permissions},
    io::{self, BufRead, BufReader, Read},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{PermissionsExt, symlink},
    },
    path::Path,
};

use cordon_helper::{
    services::SEED_FILE,
    transfer::{FileKind, FileRecord},
};

/// Makes everything that the seed lists. It all belongs to the service's user.
pub fn unpack() -> io::Result<()> {
    let mut seed = BufReader::new(File::open(SEED_FILE)?);
    while !seed.fill_buf()?.is_empty() {
        let record = FileRecord::read_from(&mut seed)?;
        let path = Path::new(OsStr::from_bytes(&record.path));

        match make(&record, path, (&mut seed).take(record.length)) {
            // One writable directory may be inside another, and is then listed twice.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(io::Error::other(format!("{}: {error}", path.display()))),
            Ok(()) => {}
        }
    }
    Ok(())
}

fn make(record: &FileRecord, path: &Path, mut content: impl Read) -> io::Result<()> {
    let permissions = |at_least: u32| Permissions::from_mode((record.mode & 0o777) | at_least);
    match record.kind {
        FileKind::Directory => {
            fs::create_dir_all(path)?;
            fs::set_permissions(path, permissions(0o700))
        }
        FileKind::File => {
            let mut file = File::create(path)?;
            io::copy(&mut content, &mut file)?;
            file.set_permissions(permissions(0o600))
        }
        FileKind::Link => symlink(target(content)?, path),
        FileKind::HardLink => fs::hard_link(target(content)?, path),
    }
}

fn target(mut content: impl Read) -> io::Result<OsString> {
    let mut bytes = Vec::new();
    content.read_to_end(&mut bytes)?;
    Ok(OsString::from_vec(bytes))
}
