//! Runs `setup`, on a copy of what an earlier `setup` of the base branch left.
//!
//! `setup` always runs, since the code may differ from the base's. The cache only saves it work.

use std::io;

use super::command::{Ran, run_command};
use crate::{
    domain::{
        ids::{Digest, Step},
        job::Kind,
        sandbox::StepSpec,
    },
    os::files::{blocking, remove_tree},
    runner::pipeline::{context::RunContext, remarks, stage_error::StageResult},
    sandbox::Resource,
    state::setup_cache::{Restored, SetupCache, StepFiles},
};

const FAILS_ON_ITS_CACHE: &str = "`setup` failed on a copy of its cache, and worked without it. \
                                  Make `setup` safe to run twice, or remove `setup_cache`.";

/// What the cache had to do with one `setup`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CacheUse {
    /// `setup` started from nothing, and left nothing in the cache.
    None,
    /// What `setup` left is now in the cache. It has so many bytes.
    Filled(u64),
    /// `setup` started from the cache.
    Restored,
    /// `setup` failed on the cache, and was run again without it.
    Abandoned,
}

/// Runs `setup` as `step`, in a volume that holds a fresh checkout.
pub async fn run_cached_setup(
    run: &RunContext<'_>,
    step: Step,
    spec: &StepSpec,
) -> StageResult<(Ran, CacheUse)> {
    let Some((cache, files)) = cache_for(run, step, spec).await? else {
        return Ok((run_command(run, step, spec, None).await?, CacheUse::None));
    };

    // A build tool takes an output for fresh if it is newer than its sources. So a cache is of use
    // only if it is older than the checkout.
    let dirs = run.shared.layout.volume(run.job.run().step(step)).dirs;
    let spare_begun_at = dirs.git_workspace().private_git.spare_begun_at();
    let began_at = run.began_at.min(spare_begun_at.unwrap_or(run.began_at));
    let restore = {
        let cache = cache.clone();
        let files = files.clone();
        move || cache.restore(&files, began_at)
    };
    let restored = blocking(restore).await?;
    let ran = run_command(run, step, spec, None).await?;
    let may_fill = may_fill(run, step).await?;

    match (ran.failure.is_none(), restored) {
        (true, Restored::Nothing | Restored::OnlyTheOutput) if may_fill => {
            let filled = fill(run, step, spec, cache, files).await;
            run.shared.spares.renew(&run.repo.config.name);
            Ok((ran, filled))
        }
        (_, Restored::Nothing) => Ok((ran, CacheUse::None)),
        (true, Restored::OnlyTheOutput | Restored::All) => Ok((ran, CacheUse::Restored)),
        (false, Restored::OnlyTheOutput | Restored::All) => {
            let ran = run_from_nothing(run, step, spec, files).await?;
            // Only the base's own code can show that the cache is at fault.
            if may_fill && ran.failure.is_none() {
                blocking(move || cache.remove()).await?;
            }
            Ok((ran, CacheUse::Abandoned))
        }
    }
}

/// Returns the cache that fits the step, and the step's files, if the step may use a cache.
async fn cache_for(
    run: &RunContext<'_>,
    step: Step,
    spec: &StepSpec,
) -> anyhow::Result<Option<(SetupCache, StepFiles)>> {
    // What was built from a private submodule must not reach a fork.
    let may_hold_too_much = run.job.origin.is_fork() && spec.submodules;
    if spec.setup_cache.is_empty() || may_hold_too_much {
        return Ok(None);
    }

    let dirs = run.shared.layout.volume(run.job.run().step(step)).dirs;
    let workspace = dirs.git_workspace();
    let named_files = workspace.listing_of(&spec.setup_cache).await?;

    // The confinement has the image, and what `setup` can reach. So a fork, which reaches less than
    // others, never gets what was fetched from a private registry.
    let workflow = &run.repo.config.workflow;
    let key = serde_json::json!({
        "files": Digest::of(named_files),
        "setup": [spec.command, spec.setup_cache],
        "confinement": spec.confinement,
        "env": spec.env,
        "checkout": [spec.git, spec.submodules, workflow.submodules, workflow.lfs_bytes],
    });
    let caches = run.shared.layout.setup_caches(&run.repo.config.name);
    let cache = SetupCache::at(caches.join(Digest::of(key.to_string()).as_str()));

    let files = StepFiles {
        checked_out: workspace.checked_out_paths().await?.into(),
        owner: run.executor().capabilities().file_owner,
        dirs,
    };
    Ok(Some((cache, files)))
}

/// Returns true if the step ran nothing but the base branch's code, and reached only what its
/// config lists.
async fn may_fill(run: &RunContext<'_>, step: Step) -> StageResult<bool> {
    let is_on_the_base = match step {
        Step::Setup => run.job.progress.next_run.starts_from.is_none(),
        Step::BaseSetup => true,
        Step::VerifySetup
        | Step::OldTestsSetup
        | Step::OldCodeSetup
        | Step::SecondOpinionSetup
        | Step::ShellSetup
        | Step::Reproduce(_) => false,
        // These run no `setup`.
        Step::Agent
        | Step::Verify
        | Step::BaseVerify
        | Step::OldTests
        | Step::OldCode
        | Step::SecondOpinion
        | Step::Shell => false,
    };
    let base_is_trusted = match run.job.origin.kind {
        Kind::Fix | Kind::Investigate => true,
        // The base of such a job is the head of a pull request.
        Kind::Revise | Kind::Review => false,
    };

    // An operator may have opened a destination while the step ran.
    let job = run.shared.store.job(run.job.id).await?;
    Ok(is_on_the_base && base_is_trusted && job.progress.gateway.allowed.is_empty())
}

/// A run does not need the cache, so a failure here is only a remark.
async fn fill(
    run: &RunContext<'_>,
    step: Step,
    spec: &StepSpec,
    cache: SetupCache,
    files: StepFiles,
) -> CacheUse {
    let draft = run.shared.layout.draft_cache(run.job.run().step(step));
    let sandbox = spec.confinement.sandbox();
    let max_bytes = sandbox.map_or(0, |sandbox| sandbox.limits.disk_bytes);

    let filling = blocking(move || {
        if files.dirs.partial_marker().exists() {
            return Err(io::Error::other(
                "it is larger than `disk`, by apparent size",
            ));
        }
        let filled = cache.fill(&files, &draft, max_bytes);
        remove_tree(&draft)?;
        filled
    });
    match filling.await {
        Ok(bytes) => CacheUse::Filled(bytes),
        Err(error) => {
            let remark = format!("What `setup` left could not be cached: {error}.");
            tracing::warn!("{remark}");
            remarks::add(run, vec![remark]).await.ok();
            CacheUse::None
        }
    }
}

/// Runs `setup` again without the cache, so that a cache never costs a job an attempt.
async fn run_from_nothing(
    run: &RunContext<'_>,
    step: Step,
    spec: &StepSpec,
    files: StepFiles,
) -> StageResult<Ran> {
    let id = run.job.run().step(step);
    run.executor().remove(Resource::Step(id)).await?;
    blocking(move || files.remove_all_but_the_checkout()).await?;

    let ran = run_command(run, step, spec, None).await?;
    if ran.failure.is_none() {
        remarks::add(run, vec![FAILS_ON_ITS_CACHE.into()]).await?;
    }
    Ok(ran)
}
