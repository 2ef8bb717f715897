//! Finds the kernel that guests boot, and the modules that they need.

use std::{
    collections::HashMap,
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::os::files::names_in;

const PREFIX: &str = "vmlinuz-";
const INSTALL: &str = "Install Debian's package linux-image-cloud-amd64, or set `kernel`";

/// A kernel as Debian installs it: `boot/vmlinuz-VERSION`, beside `lib/modules/VERSION`.
pub struct Kernel {
    pub file: PathBuf,
    modules: PathBuf,
}

impl Kernel {
    /// Returns the `configured` kernel, or else the best of those in the directory `boot`.
    ///
    /// Its `modules` are looked for beside it, unless the config names their directory.
    pub fn find(configured: Option<&Path>, modules: Option<&Path>, boot: &Path) -> Result<Self> {
        let file = match configured {
            Some(file) => file.to_owned(),
            None => best_in(boot)?,
        };
        let opened = File::open(&file).and_then(|_| fs::canonicalize(&file));
        let file = opened
            .with_context(|| format!("cannot read the kernel {}. {INSTALL}", file.display()))?;

        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let top = file.ancestors().nth(2).unwrap_or(Path::new("/"));
        let version = name.trim_start_matches(PREFIX);
        let usual = ["lib/modules", "usr/lib/modules"].map(|it| top.join(it).join(version));
        let candidates = modules.map_or(usual.into(), |directory| vec![directory.to_owned()]);
        let modules = candidates.iter().find(|it| it.join("modules.dep").exists());
        let modules = modules.with_context(|| {
            format!(
                "the kernel {} has no modules.dep in {}. Install the kernel's package, or run \
                 `depmod`",
                file.display(),
                candidates[0].display()
            )
        })?;
        Ok(Self {
            modules: modules.clone(),
            file,
        })
    }

    /// Returns the files of the `needed` and the `useful` modules, each after those that it needs.
    pub fn modules(&self, needed: &[&str], useful: &[&str]) -> Result<Vec<PathBuf>> {
        let built_in = fs::read_to_string(self.modules.join("modules.builtin")).unwrap_or_default();
        let list = fs::read_to_string(self.modules.join("modules.dep"))?;
        let lines = list.lines().filter_map(|line| line.split_once(':'));
        let by_name: HashMap<_, _> = lines.map(|line| (name_of(line.0), line)).collect();

        let mut files = Vec::new();
        for name in needed.iter().chain(useful) {
            let Some((own, others)) = by_name.get(*name) else {
                let is_built_in = built_in.lines().any(|file| name_of(file) == *name);
                ensure!(
                    is_built_in || !needed.contains(name),
                    "the kernel {} lacks the module {name}. {INSTALL}",
                    self.file.display()
                );
                continue;
            };
            for file in others.split_whitespace().rev().chain([*own]) {
                let file = self.modules.join(file);
                if !files.contains(&file) {
                    files.push(file);
                }
            }
        }
        Ok(files)
    }
}

/// A kernel for clouds boots soonest. Among kernels of one kind, the newest has the most fixes.
fn best_in(boot: &Path) -> Result<PathBuf> {
    let rank = |name: &String| {
        let numbers = name.split(|c: char| !c.is_ascii_digit());
        let numbers: Vec<u32> = numbers.flat_map(str::parse).collect();
        (name.contains("cloud"), numbers)
    };
    let names = names_in::<String>(boot)?.into_iter();
    let best = names
        .filter(|name| name.starts_with(PREFIX))
        .max_by_key(rank);
    let best = best.with_context(|| format!("{} has no kernel. {INSTALL}", boot.display()))?;
    Ok(boot.join(best))
}

fn name_of(file: &str) -> String {
    let name = file.rsplit('/').next().unwrap_or_default();
    name.split('.').next().unwrap_or_default().replace('-', "_")
}
