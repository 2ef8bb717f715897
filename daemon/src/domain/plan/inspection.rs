//! What keeps a plan from going out without a person's override.

use std::collections::BTreeSet;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::{Change, ChangedFile};
use crate::domain::{job::Reason, policy::paths::Patterns, text::shorten::shorten};

pub const EXAMPLES: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    pub reason: Reason,
    pub text: String,
}

/// The part of the inspection that the config sets. It is made again before publishing.
#[derive(Clone, Debug)]
pub struct Rules {
    pub protected: Patterns,
    pub allowed: Option<Patterns>,
    pub max_bytes: u64,
}

impl Alarm {
    /// `None` if there are no places.
    pub fn at(
        reason: Reason,
        what: &str,
        places: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Option<Self> {
        listed(what, places).map(|text| Self { reason, text })
    }

    /// The console knows it among the other cautions by its first word.
    pub fn caution(&self) -> String {
        format!("Inspection: {}.", self.text)
    }
}

/// A line that names the first few places, or `None` if there are none.
pub fn listed(what: &str, places: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let places: BTreeSet<_> = places
        .into_iter()
        .map(|place| place.as_ref().to_owned())
        .collect();
    counted(what, places.len(), places)
}

/// Like `listed`, where only the first of `count` places were kept.
pub fn counted(
    what: &str,
    count: usize,
    first: impl IntoIterator<Item = impl AsRef<str>>,
) -> Option<String> {
    let named: Vec<_> = first
        .into_iter()
        .take(EXAMPLES)
        .map(|place| shorten(place.as_ref(), 200))
        .collect();
    let more = if count > named.len() {
        format!(" and {} more", count - named.len())
    } else {
        String::new()
    };
    (count > 0).then(|| format!("{what}: {}{more}", named.join(", ")))
}

impl Rules {
    pub fn alarms(&self, files: &[ChangedFile]) -> Vec<Alarm> {
        let paths = || {
            files
                .iter()
                .flat_map(|file| file.old_path.iter().chain([&file.path]))
        };
        let is_outside = |path: &&String| {
            self.allowed
                .as_ref()
                .is_some_and(|allowed| !allowed.cover(path))
        };
        let is_a_submodule = |file: &&ChangedFile| {
            file.new_mode == "160000"
                || file.path.eq_ignore_ascii_case(".gitmodules") && file.change != Change::Deleted
        };
        let bytes = files.last().map_or(0, |file| file.patch.end);
        let size = (bytes > self.max_bytes).then(|| format!("its patch has {}", ByteSize(bytes)));
        [
            Alarm::at(
                Reason::ProtectedPath,
                "it changes protected paths",
                paths().filter(|path| self.protected.cover(path)),
            ),
            Alarm::at(
                Reason::ProtectedPath,
                "it changes paths outside `allowed_paths`",
                paths().filter(is_outside),
            ),
            Alarm::at(
                Reason::NewSubmodule,
                "it adds or moves a submodule",
                files.iter().filter(is_a_submodule).map(|file| &file.path),
            ),
            Alarm::at(
                Reason::OversizedChange,
                "it is past `max_change_size`",
                size,
            ),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}
