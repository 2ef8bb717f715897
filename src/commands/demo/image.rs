//! Makes the demo's image from this host's own shell, so that the demo needs no registry.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

/// Every program that the scripted worker runs.
const PROGRAMS: [&str; 4] = ["sh", "sed", "id", "sleep"];

/// Returns a tar archive of a root file system, with the programs and the libraries they load.
pub fn archive() -> Result<Vec<u8>> {
    // Each path in the image, with the file on this host that fills it.
    let mut files = BTreeMap::new();
    for name in PROGRAMS {
        let program = which::which(name)
            .with_context(|| format!("the demo needs the program `{name}`. Install it"))?;
        for library in libraries_of(&program)? {
            files.insert(library.clone(), Path::new("/").join(library));
        }
        files.insert(Path::new("usr/bin").join(name), program);
    }

    let mut archive = tar::Builder::new(Vec::new());
    for (in_image, on_host) in files {
        archive
            .append_path_with_name(&on_host, in_image)
            .with_context(|| format!("cannot read {}", on_host.display()))?;
    }
    Ok(archive.into_inner()?)
}

/// Returns the shared libraries that a program loads, as paths relative to the root.
fn libraries_of(program: &Path) -> Result<Vec<PathBuf>> {
    // `ldd` fails on a static program. That is no error here: such a program needs no library.
    let listing = Command::new("ldd")
        .arg(program)
        .output()
        .context("the demo needs `ldd`. Install it")?
        .stdout;

    Ok(String::from_utf8_lossy(&listing)
        .split_whitespace()
        .filter_map(|word| word.strip_prefix('/'))
        .map(PathBuf::from)
        .collect())
}
