//! Counts the paths that a capture leaves out, and words the remarks that the gate shows.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::domain::plan::inspection::{EXAMPLES, counted};

/// The paths that were left out of a tree, grouped by the reason. Only a few of each are kept.
#[derive(Default)]
pub(super) struct LeftOut(BTreeMap<&'static str, Group>);

#[derive(Default)]
struct Group {
    count: usize,
    /// The first few paths in sorted order, so that the order of the walk makes no difference.
    examples: Vec<PathBuf>,
}

impl LeftOut {
    /// Notes that `path` was left out. The operator will read `why`.
    pub fn add(&mut self, why: &'static str, path: &Path) {
        let Group { count, examples } = self.0.entry(why).or_default();
        *count += 1;

        let position = examples.partition_point(|example| example.as_path() < path);
        if position < EXAMPLES {
            examples.insert(position, path.to_owned());
            examples.truncate(EXAMPLES);
        }
    }

    /// Notes that all of `paths` were left out for one reason. With no paths, nothing is noted.
    pub fn add_all(&mut self, why: &'static str, paths: impl IntoIterator<Item: AsRef<Path>>) {
        for path in paths {
            self.add(why, path.as_ref());
        }
    }

    /// Returns one remark for each reason, which counts its paths and names the first few.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        for (why, group) in &self.0 {
            let examples = group.examples.iter().map(|path| path.to_string_lossy());
            remarks.extend(counted(&format!("Left out ({why})"), group.count, examples));
        }
        remarks
    }
}

/// Returns a remark that says `what` about `paths`, or `None` if there are no paths.
pub(super) fn remark(what: &str, paths: &[PathBuf]) -> Option<String> {
    let examples = paths.iter().map(|path| path.to_string_lossy());
    counted(what, paths.len(), examples)
}
