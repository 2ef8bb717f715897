//! Changes the files of a waiting plan, or makes a plan of unfinished work.

use std::{fs::File, os::unix::fs::FileExt};

use anyhow::Context;

use super::{
    common::Decisions,
    current_plan::{CurrentPlan, not_made},
    error::{DecisionError, Result},
    new_commit::NewCommit,
};
use crate::{
    domain::{
        ids::{JobId, Sha},
        job::{Job, gate::Decision},
        plan::{
            Branches, ChangedFile,
            amendment::{
                Amended, Amendment, MAX_PATCH, as_git_wrote_it, files_at, has_separate_hunks,
                hunk_at,
            },
        },
    },
    git::{Applying, PrivateGitDir},
    os::files::blocking,
    runner::shared::{merging::start_of_change, plan_files::TemporaryGit},
    state::layout::PATCH_FILE,
    store::Actor,
};

impl Decisions {
    /// Makes a plan of the changes that a job's last run did not finish.
    pub async fn propose(&self, actor: Actor, id: JobId, plan: Option<&str>) -> Result<Job> {
        let current = self
            .change_to(Decision::Propose, "propose", id, plan)
            .await?;
        let objects = self.objects_of(&current).await?;
        let tree = objects
            .git
            .tree_of(&current.commit)
            .await
            .map_err(not_made)?;

        let what = "An operator made a plan of unfinished work.".into();
        self.replace_files(actor, &current, &objects, &tree, what, "propose")
            .await
    }

    /// Makes a new plan whose commit has the `amendment`. If any part of it fails, nothing changes.
    pub async fn amend(
        &self,
        actor: Actor,
        id: JobId,
        plan: Option<&str>,
        amendment: Amendment,
    ) -> Result<Job> {
        if amendment
            .patch
            .as_ref()
            .is_some_and(|it| it.len() > MAX_PATCH)
        {
            let message = "the patch is larger than 3 MiB\nApply it in parts.";
            return Err(DecisionError::Invalid(message.into()));
        }
        let current = self.change_to(Decision::Amend, "amend", id, plan).await?;
        let objects = self.objects_of(&current).await?;

        let (tree, amended) = self.amended_tree(&current, &objects.git, amendment).await?;
        self.store_amended(actor, current, &objects, &tree, &amended)
            .await
    }

    /// Makes `tree` the job's change, and says in the new plan what was `amended`.
    pub(super) async fn store_amended(
        &self,
        actor: Actor,
        mut current: CurrentPlan,
        objects: &TemporaryGit,
        tree: &Sha,
        amended: &Amended,
    ) -> Result<Job> {
        let id = current.job.id;
        let git = &objects.git;
        let trees = tokio::try_join!(
            git.tree_of(&current.plan.base.commit),
            git.tree_of(&current.commit)
        );
        let (of_the_base, of_the_change) = trees.map_err(not_made)?;
        if *tree == of_the_base {
            return Err(DecisionError::Invalid(format!(
                "that would leave nothing of the change\nRun `cordon discard {id}` instead."
            )));
        }
        if *tree == of_the_change {
            let message = "that changes no file\nThe plan stands as it is.";
            return Err(DecisionError::Invalid(message.into()));
        }

        let mut what = amended.sentence();
        self.shared.config.scanner().mask(&mut what);
        current.texts.add_note(&what);
        self.replace_files(actor, &current, objects, tree, what, "amend")
            .await
    }

    /// Opens the objects of the current change.
    pub(super) async fn objects_of(&self, current: &CurrentPlan) -> Result<TemporaryGit> {
        let objects = current.objects(&self.shared, &current.plan.base.branch);
        objects.await.map_err(not_made)
    }

    async fn replace_files(
        &self,
        actor: Actor,
        current: &CurrentPlan,
        objects: &TemporaryGit,
        tree: &Sha,
        what: String,
        decision: &'static str,
    ) -> Result<Job> {
        // The gate needs no forge. A branch that is in the way of this one is found there.
        let new = NewCommit {
            objects,
            tree,
            base: &current.plan.base,
            branches: &Branches::default(),
            what: Some(what),
        };
        let new = self.plan_new_commit(current, new).await.map_err(not_made)?;
        self.store_new_plan(actor, current, new, decision).await
    }

    async fn amended_tree(
        &self,
        current: &CurrentPlan,
        git: &PrivateGitDir,
        amendment: Amendment,
    ) -> Result<(Sha, Amended)> {
        let id = current.job.id;
        let changes = self.shared.store.changes_of(current.digest.clone()).await?;
        let files = changes.unwrap_or_default().files;
        let mut tree = git.tree_of(&current.commit).await.map_err(not_made)?;
        let mut amended = Amended::default();
        let mut to_drop = Vec::new();

        if let Some(offset) = amendment.drop_hunk_at {
            let file = files.iter().find(|file| file.patch.contains(&offset));
            let file = file.ok_or_else(no_hunk_there)?;
            if has_separate_hunks(file) {
                let hunk = self.read_hunk(current, file, offset).await?;
                let undone = git.apply_patch(hunk, &tree, Applying::InReverse).await;
                tree = undone.map_err(not_made)?;
                amended.lost_a_hunk.push(file.path.clone());
            } else {
                to_drop.push(file);
            }
        }

        for path in &amendment.drop {
            let found = files_at(&files, path);
            if found.is_empty() {
                return Err(DecisionError::Invalid(format!(
                    "job {id} changes nothing at {path:?}\n`cordon show {id}` lists its files."
                )));
            }
            to_drop.extend(found);
        }
        if !to_drop.is_empty() {
            let start = start_of_change(git, &current.job.progress).await;
            let start = start.map_err(not_made)?;
            let without = self.without(git, &start, &tree, &to_drop);
            tree = without.await.map_err(not_made)?;
            amended.dropped = to_drop.iter().map(|file| file.path.clone()).collect();
        }

        if let Some(patch) = amendment.patch {
            let patched = git.apply_patch(as_git_wrote_it(&patch), &tree, Applying::AsWritten);
            let patched = patched.await.map_err(|error| {
                let mut message = format!(
                    "the patch does not apply: {error}\nNothing has changed. Make the patch on top \
                     of what `cordon diff {id}` prints."
                );
                self.shared.config.scanner().mask(&mut message);
                DecisionError::Invalid(message)
            })?;
            amended.patched = paths_between(git, &tree, &patched).await?;
            tree = patched;
        }
        Ok((tree, amended))
    }

    async fn read_hunk(
        &self,
        current: &CurrentPlan,
        file: &ChangedFile,
        offset: u64,
    ) -> Result<Vec<u8>> {
        let patch = self.shared.layout.plan(&current.digest).join(PATCH_FILE);
        let range = file.patch.clone();
        let reading = blocking(move || {
            let mut section = vec![0; (range.end - range.start) as usize];
            File::open(patch)?.read_exact_at(&mut section, range.start)?;
            std::io::Result::Ok(hunk_at(&section, (offset - range.start) as usize))
        });
        let hunk = reading.await.context("cannot read the patch");
        hunk.map_err(not_made)?.ok_or_else(no_hunk_there)
    }

    /// Returns `tree` with each of `files` as `base` has it.
    async fn without(
        &self,
        git: &PrivateGitDir,
        base: &Sha,
        tree: &Sha,
        files: &[&ChangedFile],
    ) -> anyhow::Result<Sha> {
        let scanner = self.shared.config.scanner();
        let is_dropped = |path: &[u8]| {
            // The stored paths are text, and have their secrets masked.
            let mut path = String::from_utf8_lossy(path).into_owned();
            let was_renamed = files.iter().any(|it| it.old_path.as_ref() == Some(&path));
            scanner.mask(&mut path);
            was_renamed || files.iter().any(|file| file.path == path)
        };

        let differences = git.differences(base, tree).await?;
        let kept: Vec<_> = differences
            .iter()
            .filter(|it| !is_dropped(&it.path))
            .collect();
        Ok(git.tree_of(&git.commit_only(base, &kept).await?).await?)
    }
}

/// Lists the paths at which two trees differ.
pub(super) async fn paths_between(
    git: &PrivateGitDir,
    one: &Sha,
    other: &Sha,
) -> Result<Vec<String>> {
    let differences = git.differences(one, other).await.map_err(not_made)?;
    let paths = differences
        .iter()
        .map(|it| String::from_utf8_lossy(&it.path).into());
    Ok(paths.collect())
}

fn no_hunk_there() -> DecisionError {
    DecisionError::Invalid("there is no hunk at that place\nChoose a line within a hunk.".into())
}
