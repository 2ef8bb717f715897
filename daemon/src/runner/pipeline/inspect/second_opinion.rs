//! Gets a second opinion on a worker's change. Whatever becomes of the reviewer, the change stays.

use super::{
    change::Change,
    opinion_notes::OpinionNotes,
    reviewer::{ask_reviewer, remove_reviewer},
};
use crate::{
    domain::{
        policy::spend::Spend,
        review::{
            Review,
            opinion::{Answer, Opinion},
        },
    },
    runner::pipeline::{
        check::{Reviewed, reproduce_findings},
        context::RunContext,
        stage_error::StageResult,
    },
    state::layout::PATCH_FILE,
    store,
};

/// Returns the second opinion on `change`, or `None` if the repository asks for none.
pub async fn second_opinion(run: &RunContext<'_>, change: &Change) -> StageResult<Option<Opinion>> {
    // An opinion that was begun is finished, whatever the config says by now.
    let mut notes = match OpinionNotes::load(run).await {
        Some(notes) => notes,
        None if run.repo.config.auto_approval.second_opinion => OpinionNotes {
            spent_before: spend_of_the_run(run).await?,
            controls: None,
            changed_by_setup: None,
            answer: None,
        },
        None => return Ok(None),
    };

    let mut answer = match notes.answer.clone() {
        Some(answer) => answer,
        None => obtain_answer(run, change, &mut notes).await?,
    };
    // The sweeper removes what is left, once the run has ended.
    if let Err(error) = remove_reviewer(run).await {
        tracing::warn!("cannot remove the reviewer's sandbox yet: {error:#}");
    }

    if let Answer::Given { review, .. } = &mut answer {
        add_evidence(run, review, change).await?;
    }
    let spend = spend_of_the_run(run).await?.minus(notes.spent_before);
    Ok(Some(Opinion {
        answer,
        spend: (spend != Spend::default()).then_some(spend),
        changed_by_setup: notes.changed_by_setup,
    }))
}

/// Asks the reviewer, and keeps its answer for any later inspection of this run.
async fn obtain_answer(
    run: &RunContext<'_>,
    change: &Change,
    notes: &mut OpinionNotes,
) -> StageResult<Answer> {
    let mut answer = match ask_reviewer(run, &change.commit, notes).await {
        Ok(answer) => answer,
        Err(error) => Answer::NotGiven(run.give_up_on(error)?),
    };
    // The text can name a path that the reviewer chose, and it is stored for good.
    if let Answer::NotGiven(why) = &mut answer {
        run.scanner().mask(why);
    }

    notes.answer = Some(answer.clone());
    notes.save(run).await?;
    Ok(answer)
}

/// Adds to each finding its code, and what its command shows.
async fn add_evidence(
    run: &RunContext<'_>,
    review: &mut Review,
    change: &Change,
) -> StageResult<()> {
    let git = run.volume.dirs.git_workspace().private_git;
    let patch = change.draft.join(PATCH_FILE);
    let files = &change.changes.files;
    git.locate_findings(&mut review.findings, &change.commit, files, &patch)
        .await?;

    let reviewed = Reviewed {
        head: &change.commit,
        changed_by_a_fork: &[],
    };
    reproduce_findings(run, review, reviewed).await
}

async fn spend_of_the_run(run: &RunContext<'_>) -> store::Result<Spend> {
    let id = run.job.run();
    let spend = run.shared.store.spend_of(id.job, Some(id.number)).await?;
    Ok(spend.unwrap_or_default())
}
