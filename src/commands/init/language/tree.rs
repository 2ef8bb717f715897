//! Reads the files of a checkout that tell how the project is built.

use std::{fs, path::Path};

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

    /// Returns a file's text without its byte order mark, or `None` if it cannot be read.
    pub fn text(self, file: &str) -> Option<String> {
        let text = fs::read_to_string(self.0.join(file)).ok()?;
        Some(text.trim_start_matches('\u{feff}').into())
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
