//! Sorts a finished workspace's paths by what their metadata says happened to them.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use super::CaptureError;
use crate::{
    domain::plan::inspection::{EXAMPLES, counted},
    git::{
        baseline::{Baseline, Stamp, digest},
        walk::{Found, readable, walk},
    },
};

/// Build output counts too, since only git can say what is ignored.
const MAX_NEW_PATHS: usize = 1_000_000;
const MAX_NEW_PATH_BYTES: usize = 128 << 20;

#[derive(Clone)]
pub struct Leaf {
    pub path: PathBuf,
    pub size: u64,
    pub is_link: bool,
}

#[derive(Default)]
pub struct Survey {
    /// Tracked, with another size or mode.
    pub changed: Vec<Leaf>,
    /// Tracked and touched, but perhaps the same.
    pub touched: Vec<Leaf>,
    pub new: Vec<Leaf>,
    pub deleted: Vec<PathBuf>,
    pub ignore_files: Vec<Leaf>,
    pub left_out: LeftOut,
    /// Untracked, there before the worker started, and touched by it.
    pub provided: Vec<Leaf>,
    /// Those of `changed` that something else had touched before the worker did.
    pub shared: Vec<PathBuf>,
}

impl Survey {
    pub fn of(root: &Path, baseline: Baseline) -> Result<Self, CaptureError> {
        let Baseline {
            mut files,
            submodules,
            masked,
            altered,
            provided,
        } = baseline;
        let furnished: HashSet<_> = provided.keys().flat_map(|path| path.ancestors()).collect();
        let submodules: HashSet<_> = submodules.iter().map(PathBuf::as_path).collect();
        let mut survey = Self::default();
        let (mut new_paths, mut new_bytes) = (0, 0);
        walk(root, |path, found| {
            if !files.contains_key(path) && !furnished.contains(path) {
                new_paths += 1;
                new_bytes += path.as_os_str().len();
                if new_paths > MAX_NEW_PATHS || new_bytes > MAX_NEW_PATH_BYTES {
                    return Err(CaptureError::TooLarge(format!(
                        "the worker left more than {} new paths",
                        new_paths - 1
                    )));
                }
            }
            if masked.iter().any(|masked| masked == path) {
                survey.left_out.add(
                    "the harness masks it, so the worker never saw the real one",
                    path,
                );
                return Ok(false);
            }
            let is_as_provided = matches!(&found, Found::Leaf(metadata) if provided.get(path) == Some(&Stamp::of(metadata)));
            let is_a_directory = matches!(found, Found::Directory);
            let in_a_submodule = !submodules.is_empty()
                && path
                    .ancestors()
                    .skip(usize::from(is_a_directory))
                    .any(|above| submodules.contains(above));
            if in_a_submodule {
                let is_furnished = is_a_directory && furnished.contains(path);
                if !is_as_provided && !is_furnished {
                    survey.left_out.add("in the place of a submodule", path);
                }
                return Ok(is_furnished);
            }
            match found {
                Found::Directory => {}
                Found::Unfit(why) => survey.left_out.add(why, path),
                Found::Leaf(metadata) => {
                    let leaf = Leaf {
                        path: path.to_owned(),
                        size: metadata.len(),
                        is_link: metadata.is_symlink(),
                    };
                    if leaf.path.ends_with(".gitignore") && !leaf.is_link {
                        survey.ignore_files.push(leaf.clone());
                    }
                    let now = Stamp::of(&metadata);
                    match (files.remove(path), altered.get(path)) {
                        (None, _) if is_as_provided => {}
                        (None, _) if provided.contains_key(path) => survey.provided.push(leaf),
                        (None, _) => survey.new.push(leaf),
                        (Some(before), _) if before == now => {}
                        (Some(before), None) if before.is_like(now) => survey.touched.push(leaf),
                        (Some(before), Some(then))
                            if before.is_like(now)
                                && digest(&readable(root, path)?, leaf.is_link)? == *then => {}
                        (Some(_), then) => {
                            survey.shared.extend(then.map(|_| leaf.path.clone()));
                            survey.changed.push(leaf);
                        }
                    }
                }
            }
            Ok(true)
        })?;
        survey.deleted = files.into_keys().collect();
        Ok(survey)
    }
}

/// For each reason, how many paths were left out and the first few in order.
#[derive(Default)]
pub struct LeftOut(BTreeMap<&'static str, (usize, Vec<PathBuf>)>);

impl LeftOut {
    fn add(&mut self, why: &'static str, path: &Path) {
        let (count, examples) = self.0.entry(why).or_default();
        *count += 1;
        let position = examples.partition_point(|example| example.as_path() < path);
        if position < EXAMPLES {
            examples.insert(position, path.to_owned());
            examples.truncate(EXAMPLES);
        }
    }

    pub fn add_all<'a>(&mut self, why: &'static str, paths: impl Iterator<Item = &'a Path>) {
        paths.for_each(|path| self.add(why, path));
    }

    pub fn remarks(&self) -> Vec<String> {
        let each = self.0.iter();
        each.filter_map(|(why, (count, examples))| {
            remark(&format!("Left out ({why})"), *count, examples)
        })
        .collect()
    }
}

pub fn remark(what: &str, count: usize, paths: &[PathBuf]) -> Option<String> {
    counted(what, count, paths.iter().map(|path| path.to_string_lossy()))
}
