//! The mutation check: it finds what a worker changed although it must only read.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::{
    domain::{ids::Digest, job::Kind, review::mutation::Mutations},
    harness,
    os::files::blocking,
    runner::pipeline::context::RunContext,
};

/// Returns a sentence about the control files and tracked files that were changed, if any were.
///
/// The whole list is stored for the operator.
pub async fn check_mutations(run: &RunContext<'_>) -> Result<Option<String>> {
    let controls = run.job.progress.latest_run.controls.clone();
    let mutations = find_mutations(run, controls).await?;

    let who = match run.job.origin.kind {
        Kind::Review => "the reviewer",
        Kind::Investigate | Kind::Fix | Kind::Revise => "the worker",
    };
    let sentence = mutations.sentence(who);
    if sentence.is_some() {
        run.shared
            .store
            .add_mutations(run.job.run(), mutations)
            .await?;
    }
    Ok(sentence)
}

/// Returns all that a dead agent changed. `expected` has the digests of its control files.
pub async fn find_mutations(
    run: &RunContext<'_>,
    expected: BTreeMap<String, Digest>,
) -> Result<Mutations> {
    let directory = run.volume.dirs.control();
    let controls = blocking(move || harness::changed_control_files(&directory, &expected)).await?;
    let tracked = run.volume.dirs.git_workspace().mutations().await?;
    Ok(Mutations {
        count: controls.len() + tracked.count,
        files: [controls, tracked.files].concat(),
        diff: tracked.diff,
    })
}
