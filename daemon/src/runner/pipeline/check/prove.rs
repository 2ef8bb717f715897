//! Runs `verify` on a change, on its base and on their mixes, and gives the verdict.

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{base_results::BaseResult, one_check::Subject, side_by_side::run_side_by_side};
use crate::{
    domain::{
        ids::Sha,
        job::{
            Event, Job,
            checks::{checks_of, summarise},
            verification::Verification,
        },
        proof::{Outcomes, Split, TestPaths, Tree},
        sandbox::StepCommand,
    },
    git::PrivateGitDir,
    os::files::{blocking, remove_tree},
    runner::pipeline::{context::RunContext, stage_error::StageResult},
};

/// Runs the checks on `commit`, and returns the job with their result.
///
/// The directory `objects` has the objects of that commit.
pub async fn run_checks(run: &RunContext<'_>, commit: &Sha, objects: &Path) -> StageResult<Job> {
    // An earlier inspection of this run may have got this far.
    if run.job.verification().is_some() {
        return Ok(run.job.clone());
    }

    match check_commit(run, commit, objects).await? {
        Some(verification) => run.apply(Event::Verified { verification }).await,
        None => Ok(run.job.clone()),
    }
}

/// Runs the checks on `commit`, and returns their result, which is not on record yet.
///
/// Returns `None` if the repository has no `verify`.
pub async fn check_commit(
    run: &RunContext<'_>,
    commit: &Sha,
    objects: &Path,
) -> StageResult<Option<Verification>> {
    let Some(verify) = &run.spec.verify else {
        return Ok(None);
    };
    let parts = Parts::of(run, verify, commit, objects).await;
    let parts = parts.context("cannot part the change into tests and code")?;

    let base = run.job.progress.base_of_the_checks();
    let conventions = &run.repo.config.workflow.conventions;
    let new_branch = conventions.branch_for(&run.job, commit);
    let subject_of = |tree| {
        let (commit, branch) = match tree {
            Tree::Commit => (commit, &new_branch),
            Tree::Base => (&base.commit, &base.branch),
            Tree::OldTests => (&parts.only_code, &new_branch),
            Tree::OldCode => (&parts.only_tests, &new_branch),
        };
        Subject {
            commit,
            branch,
            objects: &parts.objects,
        }
    };

    let checks = checks_of(&run.spec, verify);
    let checks: Vec<_> = checks
        .iter()
        .map(|(tree, check)| (*tree, check, subject_of(*tree)))
        .collect();

    let on_base = checks.iter().find(|(tree, ..)| *tree == Tree::Base);
    let base_result = BaseResult::of(run, on_base.context("the base has no check")?.1);
    let mut outcomes = Outcomes::default();
    let recalled = base_result.recall().await;
    let was_recalled = recalled.is_some();
    if let Some(outcome) = recalled {
        outcomes.insert(Tree::Base, outcome);
    }

    run_side_by_side(run, &checks, &parts.split, &mut outcomes).await?;

    if !was_recalled
        && let Some(on_base) = outcomes.get(Tree::Base)
        && let Some(on_commit) = outcomes.get(Tree::Commit)
    {
        base_result.keep(on_base, on_commit).await;
    }

    let verification = summarise(run.job.run(), verify, &parts.split, &outcomes);
    let mut verification = verification.context("a check has no outcome")?;
    // The code under test chose the names, and they are stored for good.
    let scanner = run.scanner();
    for name in verification.proof.iter_mut().flat_map(|it| it.names_mut()) {
        scanner.mask(name);
    }
    Ok(Some(verification))
}

/// A change in two parts, with a commit for each.
struct Parts {
    split: Split,
    /// The base with the change's code.
    only_code: Sha,
    /// The base with the change's tests.
    only_tests: Sha,
    /// A git directory that can read both commits, and the change's own.
    objects: PathBuf,
}

impl Parts {
    async fn of(
        run: &RunContext<'_>,
        verify: &StepCommand,
        commit: &Sha,
        objects: &Path,
    ) -> anyhow::Result<Self> {
        let directory = run.shared.layout.mixes(run.job.run());
        let old = directory.clone();
        blocking(move || remove_tree(&old)).await?;
        let git = PrivateGitDir::create(directory.clone(), &run.repo.mirror, Some(objects))?;

        let base = &run.job.progress.base_of_the_checks().commit;
        let differences = git.differences(base, commit).await?;
        let files = git.texts(&differences).await?;
        let paths = TestPaths::new(&run.repo.config.test_paths, &verify.command)?;
        let split = blocking(move || anyhow::Ok(Split::of(&files, &paths))).await?;

        let commit_of = async |tests: bool| {
            let all = differences.iter().zip(&split.is_a_test);
            let part: Vec<_> = all
                .filter_map(|(difference, is_a_test)| (*is_a_test == tests).then_some(difference))
                .collect();
            match part.len() {
                0 => Ok(base.clone()),
                all if all == differences.len() => Ok(commit.clone()),
                _ => git.commit_only(base, &part).await,
            }
        };
        Ok(Self {
            only_code: commit_of(false).await?,
            only_tests: commit_of(true).await?,
            split,
            objects: directory,
        })
    }
}
