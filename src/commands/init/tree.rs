//! Reads the files of a checkout that tell how the project is built.

use std::{
    fs::{self, File},
    io::Read,
    path::Path,
};

use anyhow::{Context, Result, ensure};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The files of a checkout, from its top directory.
#[derive(Clone, Copy)]
pub struct Tree<'a>(pub &'a Path);

impl Tree<'_> {
    /// Returns true if the checkout has this file.
    pub fn has(self, file: &str) -> bool {
        self.0.join(file).is_file()
    }

    /// Returns true if the checkout has any of these files.
    pub fn has_any(self, files: &[&str]) -> bool {
        files.iter().any(|file| self.has(file))
    }

    /// Returns those of these files that the checkout has.
    pub fn existing(self, files: &[&'static str]) -> Vec<&'static str> {
        files
            .iter()
            .copied()
            .filter(|file| self.has(file))
            .collect()
    }

    /// Returns the paths of the files in a directory, in the order of their names.
    pub fn files_in(self, directory: &str) -> Vec<String> {
        let entries = fs::read_dir(self.0.join(directory)).into_iter().flatten();
        let mut files: Vec<_> = entries
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .map(|name| format!("{directory}/{name}"))
            .filter(|file| self.has(file))
            .collect();
        files.sort();
        files
    }

    /// Returns a file's text without its byte order mark.
    ///
    /// The repository is not trusted, so this refuses a huge file and a link out of the checkout.
    pub fn read(self, file: &str) -> Result<String> {
        let path = self.0.join(file).canonicalize()?;
        ensure!(
            path.starts_with(self.0.canonicalize()?) && path.is_file(),
            "it is not a file inside the checkout"
        );

        let mut bytes = Vec::new();
        let mut limited = File::open(path)?.take(MAX_FILE_BYTES + 1);
        limited.read_to_end(&mut bytes)?;
        ensure!(limited.limit() > 0, "it is larger than 1 MiB");

        let text = str::from_utf8(&bytes).ok().context("it is not UTF-8")?;
        Ok(text.trim_start_matches('\u{feff}').into())
    }

    /// Returns a file's text, or `None` if it cannot be [read](Self::read).
    pub fn text(self, file: &str) -> Option<String> {
        self.read(file).ok()
    }

    /// Returns what a TOML file holds. A file that is absent or broken holds nothing.
    pub fn toml(self, file: &str) -> toml::Value {
        let table = self.text(file).and_then(|text| text.parse().ok());
        toml::Value::Table(table.unwrap_or_default())
    }

    /// Returns the first `parts` numbers of the version in a file such as `.nvmrc`.
    pub fn version_in(self, file: &str, parts: usize) -> Option<String> {
        let text = self.text(file)?;
        let first_word = text.split_whitespace().next()?;
        version(first_word.trim_start_matches('v'), parts)
    }
}

/// Returns the first `parts` numbers of a version, or `None` if it is not made only of numbers.
pub fn version(text: &str, parts: usize) -> Option<String> {
    let mut numbers: Vec<_> = text.split('.').collect();
    if numbers.iter().any(|number| number.parse::<u32>().is_err()) {
        return None;
    }
    numbers.truncate(parts);
    Some(numbers.join("."))
}
