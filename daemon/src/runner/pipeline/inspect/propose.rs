//! What the inspections of all kinds of job share: they draft a plan, and then store it.

use std::{fs, io, path::PathBuf};

use crate::{
    domain::{
        job::{Event, Job, PlanDestination, Reason},
        plan::{Changes, Plan, inspection::Alarm},
        text::untrusted::Untrusted,
    },
    os::files::{blocking, remove_tree},
    runner::{
        pipeline::{context::RunContext, stage_error::StageResult},
        shared::plan_files,
    },
    state::layout::PATCH_FILE,
    store::Actor,
};

/// A plan that is ready to be stored, with all that is stored beside it.
pub struct Proposal {
    pub plan: Plan,
    /// The directory from [`create_draft`], which holds the plan's files.
    pub draft: PathBuf,
    pub changes: Changes,
    /// What the worker says that it did.
    pub summary: Untrusted,
    pub destination: PlanDestination,
}

/// Makes a fresh directory for the files of the run's plan. It holds only an empty patch.
pub async fn create_draft(run: &RunContext<'_>) -> io::Result<PathBuf> {
    let draft = run.shared.layout.draft_plan(run.job.run());
    blocking(move || {
        remove_tree(&draft)?;
        fs::create_dir(&draft)?;
        fs::write(draft.join(PATCH_FILE), "")?;
        Ok(draft)
    })
    .await
}

/// Stores the plan, and returns the job as it is once the plan has gone to its destination.
pub async fn propose(run: &RunContext<'_>, proposal: Proposal) -> StageResult<Job> {
    let Proposal {
        plan,
        draft,
        changes,
        summary,
        destination,
    } = proposal;
    let only_answers = plan.only_answers();
    let plan = plan_files::seal(run.shared, draft, plan).await?;

    let planned = if only_answers {
        Event::AnswersPlanned {
            plan: plan.digest.clone(),
            summary,
            destination,
        }
    } else {
        Event::Planned {
            plan: plan.digest.clone(),
            summary,
            verdict: changes.review.as_ref().map(|review| review.verdict),
            destination,
            clean: changes.clean,
        }
    };
    Ok(run
        .shared
        .store
        .add_plan(Actor::Daemon, run.job.id, plan, changes, planned)
        .await?)
}

/// Masks any secret in the plan's text, and returns an alarm if the text had a secret.
///
/// `masked_earlier` names a secret that was masked in the worker's result, before the plan was
/// made.
pub fn mask_secrets(
    run: &RunContext<'_>,
    plan: &mut Plan,
    masked_earlier: Option<&str>,
) -> Option<Alarm> {
    let secret = plan.mask(&run.scanner()).or(masked_earlier);
    Alarm::at(
        Reason::SecretFound,
        "its text had a secret, which is now masked",
        secret,
    )
}

/// Returns where the plan of a review or an investigation goes.
pub fn destination_of_report(
    plan: &Plan,
    violation: Option<Alarm>,
    secret: Option<Alarm>,
    is_auto_approved: bool,
) -> PlanDestination {
    let has_writes = !plan.actions.is_empty();
    let mut alarms = Vec::from_iter(violation);
    // A masked secret needs nobody's decision if the text is not posted.
    if has_writes {
        alarms.extend(secret);
    }

    if !alarms.is_empty() {
        PlanDestination::Quarantine { alarms }
    } else if !has_writes {
        PlanDestination::Deliver
    } else if is_auto_approved {
        PlanDestination::Publish
    } else {
        PlanDestination::Gate
    }
}
