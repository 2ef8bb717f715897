//! Turns a finished workspace into a git tree that holds what the worker changed, and nothing more.
//!
//! `survey` sorts the workspace's paths by their metadata. `stage` then shows git the chosen files
//! in clean directories, so that git never sees the workspace itself.

mod error;
mod left_out;
mod stage;
mod survey;
#[cfg(test)]
mod tests;

use std::{collections::HashSet, path::PathBuf};

use bytesize::ByteSize;
use tokio::fs;

pub use self::error::CaptureError;
use self::{
    left_out::{LeftOut, remark},
    stage::Stage,
    survey::{Leaf, Survey},
};
use super::{apply::Applying, baseline::Baseline, live::LiveTree, workspace::Workspace};
use crate::{domain::ids::Sha, os::files::blocking};

/// The limit on all changed files together. It counts their apparent size, since git reads every
/// byte of a sparse file.
pub const MAX_BYTES: ByteSize = ByteSize::mib(256);
const MAX_FILES: usize = 20_000;

/// A worker's change, as a tree in the workspace's private git directory.
pub struct Capture {
    /// The id of the tree, or `None` if it is the same as the base's.
    pub tree: Option<Sha>,
    /// What was left out, or went in differently than the worker may have meant.
    pub remarks: Vec<String>,
}

#[derive(PartialEq)]
enum NewFiles {
    Take,
    Leave,
}

impl Workspace {
    /// Builds a tree from what the worker changed in this workspace.
    ///
    /// Every process of the worker must be dead. Calling this again gives the same answer.
    /// `continues` says that the checkout already differed from `base` when the worker started.
    pub async fn capture(&self, base: &Sha, continues: bool) -> Result<Capture, CaptureError> {
        self.capture_from(None, base, continues, NewFiles::Take)
            .await
    }

    /// Builds a tree from the changes to the files that the checkout had, without any new file.
    pub async fn capture_without_new_files(&self, base: &Sha) -> Result<Capture, CaptureError> {
        self.capture_from(None, base, true, NewFiles::Leave).await
    }

    /// Builds a tree from what a worker that is still running has changed in the workspace `live`.
    ///
    /// This workspace must be empty, and be able to read the objects of `live`. It gets a copy of
    /// each file that matters. Nothing in `live` changes, and git sees none of it.
    pub async fn preview(&self, live: &Self, base: &Sha) -> Result<Capture, CaptureError> {
        fs::create_dir(&self.tree).await?;
        fs::copy(live.baseline_file(), self.baseline_file()).await?;
        let index = self.private_git.index_file();
        fs::copy(live.private_git.index_file(), index).await?;

        let live = LiveTree::new(live.tree.clone(), self.tree.clone());
        self.capture_from(Some(live), base, true, NewFiles::Take)
            .await
    }

    /// Returns those of the `new` files that a capture would leave out as ignored.
    ///
    /// They need not be in the workspace. The `ignore_files` must be, and each comes with its size.
    pub async fn ignored_among(
        &self,
        new: Vec<PathBuf>,
        ignore_files: Vec<(PathBuf, u64)>,
    ) -> Result<HashSet<PathBuf>, CaptureError> {
        if new.is_empty() || ignore_files.is_empty() {
            return Ok(HashSet::new());
        }
        let leaf = |(path, size)| Leaf {
            path,
            size,
            is_link: false,
        };
        let new = new.into_iter().map(|path| leaf((path, 0))).collect();
        let ignore_files = ignore_files.into_iter().map(leaf).collect();

        let stage = Stage::of(self);
        let (_, ignored) = stage.split_off_ignored_untouched(new, ignore_files).await?;
        Ok(ignored.into_iter().map(|leaf| leaf.path).collect())
    }

    async fn capture_from(
        &self,
        live: Option<LiveTree>,
        base: &Sha,
        continues: bool,
        new_files: NewFiles,
    ) -> Result<Capture, CaptureError> {
        let stage = Stage::of(self);
        let mut survey = self.clear_and_survey(&stage, live.clone()).await?;
        if new_files == NewFiles::Leave {
            survey.new.clear();
        }
        for leaves in [&mut survey.touched, &mut survey.ignore_files] {
            copy_out_of(live.clone(), leaves).await?;
        }
        let Selection {
            mut written,
            deleted,
            also_altered,
            mut left_out,
        } = select(&stage, survey).await?;

        check_size(&written, deleted.len())?;
        copy_out_of(live, &mut written).await?;
        let changed_nothing = written.is_empty() && deleted.is_empty();
        if changed_nothing && !continues {
            return Ok(Capture {
                tree: None,
                remarks: left_out.remarks(),
            });
        }

        stage.link_all_but_attributes(&written).await?;
        let (outside_lfs, refused) = tokio::try_join!(
            stage.files_outside_lfs(&written),
            stage.update_index(&written, &deleted)
        )?;

        left_out.add_all("git refuses the name", &refused);
        let mut remarks = left_out.remarks();
        remarks.extend(remark(
            "Committed as plain files, not through Git LFS",
            &outside_lfs,
        ));
        remarks.extend(remark(
            "Touched before the worker changed them, as by `setup`",
            &also_altered,
        ));

        let (tree, base_tree) =
            tokio::try_join!(stage.write_tree(), self.private_git.tree_of(base))?;
        Ok(Capture {
            tree: (tree != base_tree).then_some(tree),
            remarks,
        })
    }

    /// Builds a tree from `base` and a patch, for a worker that could only propose its change.
    ///
    /// Git applies the patch to an index, and writes no file of the workspace.
    pub async fn capture_patch(&self, patch: &str, base: &Sha) -> Result<Capture, CaptureError> {
        // Models forget the last line feed.
        let patch = format!("{}\n", patch.trim_end_matches('\n'));
        let git = &self.private_git;
        let tree = git
            .apply_patch(patch.into(), base, Applying::Recounting)
            .await;
        let tree = tree.map_err(CaptureError::from_reading_the_change)?;

        let base_tree = git.tree_of(base).await?;
        Ok(Capture {
            tree: (tree != base_tree).then_some(tree),
            remarks: Vec::new(),
        })
    }

    async fn clear_and_survey(
        &self,
        stage: &Stage,
        live: Option<LiveTree>,
    ) -> Result<Survey, CaptureError> {
        let stage = stage.clone();
        let tree = self.tree.clone();
        let baseline_file = self.baseline_file();
        blocking(move || {
            stage.clear()?;
            Survey::of(&tree, live.as_ref(), Baseline::load(&baseline_file)?)
        })
        .await
    }
}

/// The changes that go into the tree, and those that do not.
struct Selection {
    /// The files that are added or replaced.
    written: Vec<Leaf>,
    deleted: Vec<PathBuf>,
    /// The written files that something else had touched before the worker did.
    also_altered: Vec<PathBuf>,
    left_out: LeftOut,
}

/// Decides what metadata alone could not: which touched files differ, and which new ones count.
async fn select(stage: &Stage, survey: Survey) -> Result<Selection, CaptureError> {
    let provided: HashSet<_> = survey
        .provided
        .iter()
        .map(|leaf| leaf.path.clone())
        .collect();
    let mut untracked = survey.new;
    untracked.extend(survey.provided);

    let (edited, (mut new, ignored)) = tokio::try_join!(
        stage.files_with_new_content(survey.touched),
        stage.split_off_ignored(untracked, survey.ignore_files)
    )?;

    let mut left_out = survey.left_out;
    left_out.add_all("ignored by .gitignore", &ignored);
    let made_by_setup = new.extract_if(.., |leaf| provided.contains(&leaf.path));
    left_out.add_all("`setup` made it", made_by_setup);

    let mut written = survey.changed;
    written.extend(edited);
    written.extend(new);
    Ok(Selection {
        written,
        deleted: survey.deleted,
        also_altered: survey.also_altered,
        left_out,
    })
}

/// Copies `leaves` out of a live tree, if there is one. Those that have gone meanwhile are dropped.
async fn copy_out_of(live: Option<LiveTree>, leaves: &mut Vec<Leaf>) -> Result<(), CaptureError> {
    let Some(live) = live else {
        return Ok(());
    };
    check_size(leaves, 0)?;

    let mut wanted = std::mem::take(leaves);
    *leaves = blocking(move || {
        wanted.retain(|leaf| live.copy(&leaf.path, leaf.is_link, leaf.size).is_ok());
        std::io::Result::Ok(wanted)
    })
    .await?;
    Ok(())
}

fn check_size(written: &[Leaf], deleted: usize) -> Result<(), CaptureError> {
    let sizes = written.iter().map(|leaf| leaf.size);
    let bytes = ByteSize(sizes.fold(0, u64::saturating_add));
    if bytes > MAX_BYTES {
        return Err(CaptureError::TooLarge(format!(
            "the changed files hold {bytes}, which is past the limit of {MAX_BYTES}"
        )));
    }

    let files = written.len() + deleted;
    if files > MAX_FILES {
        return Err(CaptureError::TooLarge(format!(
            "{files} files changed, and the limit is {MAX_FILES}"
        )));
    }
    Ok(())
}
