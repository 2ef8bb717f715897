//! `cordon stop-all` is the emergency stop. It works whether or not the daemon answers.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result, ensure};
use cordon_console::describe;
use cordon_daemon::admin;
use cordon_proto::v1::{StopAllRequest, StopReport};
use serde_json::json;
use tokio::time::timeout;

use crate::{
    json,
    locations::Locations,
    output::{self, Format},
};

/// If the daemon has not answered after this long, the workers are killed without it.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// After this long, the daemon's answer is no longer awaited.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

/// Stop everything in an emergency, even if the daemon is dead
///
/// This kills every run and revokes the tokens that Cordon has minted. It then lists the
/// credentials that are still valid, with how to revoke each. Nothing runs or is published until
/// you run `cordon resume`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: Format,
}

/// The result of a stop, and who carried it out.
struct Stop {
    report: StopReport,
    by_the_daemon: bool,
}

/// Stops everything and prints the report. It fails if anything could not be stopped.
pub async fn run(args: Args, locations: &Locations) -> Result<()> {
    let stop = stop_everything(locations).await?;

    if args.format.json {
        print_json(&stop)?;
    } else {
        print_text(&stop)?;
    }
    ensure!(
        stop.report.failures.is_empty(),
        "not all could be stopped\n\
         Fix the failures that are listed above, and run `cordon stop-all` again."
    );
    Ok(())
}

/// Asks the daemon to stop everything, and also acts without the daemon if it is slow or fails.
async fn stop_everything(locations: &Locations) -> Result<Stop> {
    let mut request = pin!(ask_the_daemon(locations));
    let early_failure = match timeout(GRACE_PERIOD, &mut request).await {
        Ok(Ok(stop)) => return Ok(stop),
        Ok(Err(error)) => Some(error),
        Err(_elapsed) => None,
    };

    let direct_stop = stop_without_the_daemon(locations).await;

    // A slow daemon may yet answer, and its report is the more complete one.
    let answer = match early_failure {
        Some(error) => Err(error),
        None => request.await,
    };
    match (answer, direct_stop) {
        (Ok(stop), _) => Ok(stop),
        (Err(_), Some(direct_stop)) => direct_stop,
        (Err(error), None) => Err(error.context("nothing was stopped")),
    }
}

async fn ask_the_daemon(locations: &Locations) -> Result<Stop> {
    let ask = async {
        let mut client = locations.connect().await?;
        anyhow::Ok(client.stop_all(StopAllRequest {}).await?.into_inner())
    };
    let answer = timeout(ANSWER_TIMEOUT, ask)
        .await
        .context("the daemon does not answer")?;

    Ok(Stop {
        report: answer?,
        by_the_daemon: true,
    })
}

/// Writes the stop file and kills the workers.
///
/// Returns `None` if neither can be done, as for a user who may not write to the state directory.
async fn stop_without_the_daemon(locations: &Locations) -> Option<Result<Stop>> {
    let state_dir = locations.state_dir_of_socket()?;
    let stop_file = admin::set_stop_file(&state_dir);
    let killed = admin::kill_workers(&state_dir, &locations.config()).await;

    let mut report = match killed {
        Ok(report) => report,
        Err(_) if stop_file.is_err() => return None,
        Err(error) => return Some(Err(error)),
    };
    if let Err(error) = stop_file {
        report.failures.push(format!("{error:#}"));
    }
    Some(Ok(Stop {
        report: report.into(),
        by_the_daemon: false,
    }))
}

fn print_json(stop: &Stop) -> Result<()> {
    let credentials = json::array(
        &stop.report.credentials,
        |live| json!({ "what": live.what, "to_revoke": live.to_revoke }),
    );
    output::json(&json!({
        "daemon": stop.by_the_daemon,
        "jobs": stop.report.jobs,
        "workers": stop.report.workers,
        "credentials": credentials,
        "failures": stop.report.failures,
    }))
}

fn print_text(stop: &Stop) -> Result<()> {
    if !stop.by_the_daemon {
        output::line(
            "The daemon did not answer, so this was done without it. \
             The daemon finishes the stop when it runs again.",
        )?;
    }
    output::lines(&describe::stop_report(&stop.report))
}
