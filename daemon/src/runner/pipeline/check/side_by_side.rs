//! Runs the checks of a change at the same time, and stops each as soon as it cannot matter.

use futures_util::{StreamExt, stream::FuturesUnordered};

use super::one_check::{Subject, run_check};
use crate::{
    domain::{
        job::checks::Check,
        proof::{Outcomes, Split, Tree},
    },
    runner::pipeline::{context::RunContext, stage_error::StageResult},
};

/// Runs those of `checks` that `outcomes` still waits for, and adds their outcomes to it.
///
/// Every sandbox is dead when this returns, also after an error.
pub async fn run_side_by_side(
    run: &RunContext<'_>,
    checks: &[(Tree, &Check, Subject<'_>)],
    split: &Split,
    outcomes: &mut Outcomes,
) -> StageResult<()> {
    let most_at_once = run.spec.confinement.steps_at_once(checks.len());

    let mut waiting = checks.iter();
    let mut running = FuturesUnordered::new();
    let mut stops = Vec::new();
    let mut first_error = None;
    loop {
        while running.len() < most_at_once
            && first_error.is_none()
            && let Some(&(tree, check, subject)) =
                waiting.find(|(tree, ..)| outcomes.wait_for(*tree, split))
        {
            let stop = run.child_token();
            stops.push((tree, stop.clone()));
            running.push(async move {
                let outcome = run_check(&run.stopped_by(&stop), check, subject).await;
                (tree, outcome)
            });
        }

        match running.next().await {
            Some((tree, _)) if !outcomes.wait_for(tree, split) => {}
            Some((tree, Ok(outcome))) => outcomes.insert(tree, outcome),
            Some((_, Err(error))) => first_error = first_error.or(Some(error)),
            None => return first_error.map_or(Ok(()), Err),
        }

        for (tree, stop) in &stops {
            if first_error.is_some() || !outcomes.wait_for(*tree, split) {
                stop.cancel();
            }
        }
    }
}
