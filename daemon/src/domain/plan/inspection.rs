//! What keeps a plan from being published without an operator's override.

use std::collections::BTreeSet;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::changes::ChangedFile;
use crate::domain::{
    job::state::Reason, policy::paths::patterns::Patterns, text::shorten::shorten,
};

/// How many places a message names. The message only counts the others.
pub const EXAMPLES: usize = 5;
const MAX_PLACE: usize = 200;

/// Something that inspection found in a plan, and that an approval must override.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    pub reason: Reason,
    /// What was found, and where.
    pub text: String,
}

/// The part of the inspection that the config sets. It is applied again before publishing.
#[derive(Clone, Debug)]
pub struct Rules {
    /// The paths that a change must not touch.
    pub protected: Patterns,
    /// The only paths that a change may touch, if the config limits them.
    pub allowed: Option<Patterns>,
    /// The size of the largest patch that raises no alarm.
    pub max_bytes: u64,
}

impl Alarm {
    /// Returns an alarm that names the first few `places`, or `None` if there are no places.
    pub fn at(
        reason: Reason,
        what: &str,
        places: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Option<Self> {
        let text = listed(what, places)?;
        Some(Self { reason, text })
    }

    /// Returns the alarm as a caution. The console tells it from other cautions by its first word.
    pub fn caution(&self) -> String {
        format!("Inspection: {}.", self.text)
    }
}

impl Rules {
    /// Returns the alarms that a change to `files` raises, most serious first.
    pub fn alarms(&self, files: &[ChangedFile]) -> Vec<Alarm> {
        // A rename touches the old path as well as the new one.
        let paths = files
            .iter()
            .flat_map(|file| file.old_path.iter().chain([&file.path]));
        let mut alarms = Vec::new();

        let protected = paths.clone().filter(|path| self.protected.cover(path));
        let what = "it changes protected paths";
        alarms.extend(Alarm::at(Reason::ProtectedPath, what, protected));

        if let Some(allowed) = &self.allowed {
            let outside = paths.filter(|path| !allowed.cover(path));
            let what = "it changes paths outside `allowed_paths`";
            alarms.extend(Alarm::at(Reason::ProtectedPath, what, outside));
        }

        let submodules = files
            .iter()
            .filter(|file| file.sets_a_submodule())
            .map(|file| &file.path);
        let what = "it adds or moves a submodule";
        alarms.extend(Alarm::at(Reason::NewSubmodule, what, submodules));

        let bytes = files.last().map_or(0, |file| file.patch.end);
        if bytes > self.max_bytes {
            let size = format!("its patch has {}", ByteSize(bytes));
            let what = "it is past `max_change_size`";
            alarms.extend(Alarm::at(Reason::OversizedChange, what, [size]));
        }
        alarms
    }
}

/// Returns a line that names the first few `places`, sorted, or `None` if there are no places.
pub fn listed(what: &str, places: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let places: BTreeSet<_> = places
        .into_iter()
        .map(|place| place.as_ref().to_owned())
        .collect();
    counted(what, places.len(), places)
}

/// Returns a line like that of `listed`, for a caller that kept only the `first` of `count` places.
pub fn counted(
    what: &str,
    count: usize,
    first: impl IntoIterator<Item = impl AsRef<str>>,
) -> Option<String> {
    if count == 0 {
        return None;
    }

    let named: Vec<_> = first
        .into_iter()
        .take(EXAMPLES)
        .map(|place| shorten(place.as_ref(), MAX_PLACE))
        .collect();
    let mut line = format!("{what}: {}", named.join(", "));
    if count > named.len() {
        line += &format!(" and {} more", count - named.len());
    }
    Some(line)
}
