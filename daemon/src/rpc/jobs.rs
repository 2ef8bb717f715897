//! Gathers what a client is shown of one job, or of a page of jobs.

use cordon_proto::v1;
use prost::Message;
use tonic::Status;

use super::{convert, masks};
use crate::{
    domain::job::{Job, State},
    runner::{Runner, plan_of_question},
    store::{Extras, Selection},
};

const MAX_PAGE: u32 = 200;
/// Keeps a page within the 4 MiB that gRPC clients take by default.
const MAX_PAGE_BYTES: usize = 2 << 20;

/// Returns a job with its plan and the reason that it waits. Secrets are masked.
pub async fn view(runner: &Runner, job: Job) -> Result<v1::Job, Status> {
    let extras = runner.shared.store.extras_of(job.clone()).await?;
    whole_view(runner, job, extras).await
}

async fn whole_view(runner: &Runner, job: Job, extras: Extras) -> Result<v1::Job, Status> {
    let plan = match job.progress.gate.plan.clone() {
        Some(digest) => runner.shared.store.plan(digest).await?,
        None => None,
    };
    let wait_reason = match job.progress.state {
        State::Queued => runner.scheduler.wait_reason(&job.origin).await?,
        state if state.is_in_a_run() => runner.shared.executors.hindrance(job.run()),
        _ => None,
    };

    let question = plan_of_question(&runner.shared, &job);
    let asking = question.map(|it| convert::asking(&job.progress.gate.asking, &it.plan));

    let mut job = convert::job(job, extras, plan, wait_reason);
    if asking.as_ref().is_some_and(|asking| !asking.approved) {
        job.decisions.insert(0, v1::Decision::Ask.into());
    }
    job.asking = asking;
    Ok(masks::job(&runner.shared.config.scanner(), job))
}

/// Returns a page of jobs, newest first. A page of large jobs is shorter than the request's limit.
pub async fn page(
    runner: &Runner,
    request: v1::ListJobsRequest,
) -> Result<v1::ListJobsResponse, Status> {
    let limit = match request.limit {
        0 => MAX_PAGE,
        limit => limit.min(MAX_PAGE),
    };
    // One job more than the limit shows whether there is a next page.
    let (found, cursor) = runner
        .shared
        .store
        .page(selection(&request)?, limit + 1)
        .await?;

    let mut jobs: Vec<v1::Job> = Vec::new();
    let mut next = None;
    let mut bytes = 0;
    for (job, extras) in runner.shared.store.with_extras(found).await? {
        let is_full = jobs.len() == limit as usize || bytes > MAX_PAGE_BYTES;
        if is_full {
            next = jobs.last().map(|job| job.id);
            break;
        }

        let job = if request.brief && job.progress.gate.plan.is_some() {
            view_without_actions(runner, job, extras)
        } else {
            whole_view(runner, job, extras).await?
        };
        bytes += job.encoded_len();
        jobs.push(job);
    }

    if request.after.is_some() {
        jobs.reverse();
    }
    Ok(v1::ListJobsResponse { jobs, next, cursor })
}

fn selection(request: &v1::ListJobsRequest) -> Result<Selection, Status> {
    let states = request
        .states()
        .map(|state| state.name().parse())
        .collect::<Result<_, _>>()
        .map_err(|_| Status::invalid_argument("that is not a state"))?;
    Ok(Selection {
        before: request.before,
        after: request.after,
        states,
        search: request.search.clone(),
        conflicting: request.conflicting,
    })
}

/// Returns a job with only the digest of its plan, which saves reading the plan.
fn view_without_actions(runner: &Runner, job: Job, extras: Extras) -> v1::Job {
    let plan = job.progress.gate.plan.as_ref().map(|digest| v1::Plan {
        digest: digest.to_string(),
        actions: Vec::new(),
    });

    let job = convert::job(job, extras, None, None);
    let job = masks::job(&runner.shared.config.scanner(), job);
    v1::Job { plan, ..job }
}
