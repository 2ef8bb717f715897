//! Reads an image from inside a container, since a cluster gives no other way to read one.

use std::{
    env,
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::Path,
};

use cordon_helper::{
    EXIT_BROKEN,
    pod::{Place, SEEDS, Survey},
};

/// What is mounted at or below these paths is not the image's.
const NO_VOLUMES: [&str; 4] = ["/proc", "/sys", "/dev", "/.cordon"];

/// Prints the survey of this container. It also describes what is at `paths`.
pub fn survey(paths: &[String]) -> io::Result<i32> {
    let process = fs::metadata("/proc/self")?;
    let directory = env::current_dir()?.to_string_lossy().into_owned();
    let volumes = volumes()?;
    let to_describe = volumes.iter().chain([&directory]).chain(paths);
    let variables = env::vars_os()
        .map(|(name, value)| format!("{}={}", name.to_string_lossy(), value.to_string_lossy()));

    let survey = Survey {
        user: format!("{}:{}", process.uid(), process.gid()),
        environment: variables.collect(),
        passwd: fs::read("/etc/passwd").unwrap_or_default(),
        group: fs::read("/etc/group").unwrap_or_default(),
        places: to_describe.filter_map(|path| describe(path)).collect(),
        directory,
        volumes,
    };
    let mut output = io::stdout().lock();
    survey.write_to(&mut output)?;
    output.flush()?;
    Ok(0)
}

fn volumes() -> io::Result<Vec<String>> {
    let mounts = fs::read_to_string("/proc/mounts")?;
    let places = mounts.lines().filter_map(|line| line.split(' ').nth(1));
    let is_a_volume = |place: &String| {
        let path = Path::new(place);
        place != "/" && !NO_VOLUMES.iter().any(|it| path.starts_with(it)) && path.is_dir()
    };
    let places = places.map(|place| place.replace("\\040", " "));
    Ok(places.filter(is_a_volume).collect())
}

fn describe(path: &str) -> Option<Place> {
    let found = fs::symlink_metadata(path).ok()?;
    let is_worth_counting = found.is_dir() && path != "/";
    let mut pending = Vec::from_iter(is_worth_counting.then(|| Path::new(path).to_owned()));

    let mut bytes = 0;
    while let Some(directory) = pending.pop().filter(|_| bytes <= Place::MOST_COUNTED) {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            match entry.metadata() {
                Ok(inner) if inner.is_dir() => pending.push(entry.path()),
                Ok(inner) => bytes += inner.len(),
                Err(_) => {}
            }
        }
    }
    Some(Place {
        path: path.into(),
        is_a_directory: found.is_dir(),
        uid: found.uid(),
        gid: found.gid(),
        bytes,
    })
}

/// Copies the directories that a service will write. Returns the status to exit with.
pub fn seed(directories: &[String]) -> i32 {
    for (number, directory) in directories.iter().enumerate() {
        let copy = Path::new(SEEDS).join(number.to_string());
        // This follows a link at the top, as the mount on that path will.
        let source = Path::new(directory).join(".");
        if let Err(error) = fs::create_dir(&copy).and_then(|()| copy_any(&source, &copy)) {
            eprintln!("cannot copy the image's {directory}: {error}");
            return EXIT_BROKEN;
        }
    }
    0
}

/// What is missing is left out, and so is what the service's user cannot read.
fn copy_any(source: &Path, copy: &Path) -> io::Result<()> {
    let copying = || {
        let found = fs::symlink_metadata(source)?;
        if found.is_symlink() {
            return symlink(fs::read_link(source)?, copy);
        }
        let set_mode = |at_least| {
            let mode = found.mode() & 0o777 | at_least;
            fs::set_permissions(copy, Permissions::from_mode(mode))
        };

        if found.is_file() {
            fs::copy(source, copy)?;
            set_mode(0o600)?;
        } else if found.is_dir() {
            fs::create_dir_all(copy)?;
            set_mode(0o700)?;
            for entry in fs::read_dir(source)? {
                let name = entry?.file_name();
                copy_any(&source.join(&name), &copy.join(&name))?;
            }
        }
        Ok(())
    };

    copying().or_else(|error: io::Error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => Ok(()),
        _ => Err(error),
    })
}
