//! Gathers a report of outcomes and spend.

use cordon_proto::v1;
use jiff::Timestamp;
use tonic::Status;

use crate::{
    runner::Runner,
    store::{Figures, Grouping},
};

/// The name of the row for the jobs that had no model.
const NO_MODEL: &str = "none";

/// Returns the outcomes and the spend of the jobs that `request` asks for.
pub async fn report(
    runner: &Runner,
    request: v1::ReportRequest,
) -> Result<v1::ReportResponse, Status> {
    let grouping = match request.by.as_deref() {
        None => Grouping::Repo,
        Some(name) => name.parse().map_err(|_| {
            Status::invalid_argument("a report cannot be grouped so\nUse repo, model or kind.")
        })?,
    };
    let since = Timestamp::from_millisecond(request.since()).map_err(|_| {
        Status::invalid_argument("`since` is not a time\nGive milliseconds since the Unix epoch.")
    })?;

    let report = runner.shared.store.report(since, grouping).await?;
    Ok(v1::ReportResponse {
        total: Some(row(("total".into(), report.total))),
        rows: report.groups.into_iter().map(row).collect(),
        days: report.days.into_iter().map(row).collect(),
    })
}

fn row((name, figures): (String, Figures)) -> v1::ReportRow {
    let mean = |sum: i64, count: u64| sum.checked_div(count.try_into().ok()?);
    let cost = Some(figures.microdollars).filter(|cost| *cost > 0);

    v1::ReportRow {
        name: if name.is_empty() {
            NO_MODEL.into()
        } else {
            name
        },
        jobs: figures.jobs,
        published: figures.published,
        merged: figures.merged,
        closed_unmerged: figures.closed,
        ended_unknown: figures.ended_unknown,
        milliseconds_to_decision: mean(figures.milliseconds_waited, figures.decided),
        tokens: figures.tokens,
        microdollars: cost,
        cost_is_partial: figures.unpriced > 0,
        microdollars_per_merge: cost.and_then(|cost| mean(cost, figures.merged)),
    }
}
