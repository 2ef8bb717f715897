//! The demo's image. It is made of this host's own shell, so it needs no registry.

use std::{collections::BTreeMap, path::PathBuf, process::Command};

use anyhow::{Context, Result};

/// All that the scripted worker runs.
const PROGRAMS: [&str; 4] = ["sh", "sed", "id", "sleep"];

/// A root file system with the programs and the libraries that they load.
pub fn archive() -> Result<Vec<u8>> {
    let mut files = BTreeMap::new();
    for name in PROGRAMS {
        let program = which::which(name)
            .with_context(|| format!("the demo needs the program `{name}`. Install it"))?;
        // It lists nothing for a static program, which needs nothing.
        let listing = Command::new("ldd")
            .arg(&program)
            .output()
            .context("the demo needs `ldd`. Install it")?
            .stdout;
        for library in String::from_utf8_lossy(&listing)
            .split_whitespace()
            .filter_map(|word| word.strip_prefix('/'))
        {
            files.insert(PathBuf::from(library), PathBuf::from("/").join(library));
        }
        files.insert(PathBuf::from("usr/bin").join(name), program);
    }
    let mut archive = tar::Builder::new(Vec::new());
    for (inside, source) in files {
        archive
            .append_path_with_name(&source, inside)
            .with_context(|| format!("cannot read {}", source.display()))?;
    }
    Ok(archive.into_inner()?)
}
