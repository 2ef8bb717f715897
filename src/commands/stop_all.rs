use std::{pin::pin, time::Duration};

use anyhow::{Context, Result, ensure};
use cordon_console::describe;
use cordon_daemon::admin;
use cordon_proto::v1::{StopAllRequest, StopReport};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    output::{self, Format},
    places::Places,
};

/// After this long, the workers are killed without the daemon.
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST: Duration = Duration::from_secs(60);

pub async fn run(format: Format, places: &Places) -> Result<()> {
    let ask = async {
        anyhow::Ok(
            places
                .connect()
                .await?
                .stop_all(StopAllRequest {})
                .await?
                .into_inner(),
        )
    };
    let mut asked = pin!(async { timeout(LONGEST, ask).await.context("it does not answer")? });
    let (report, alone) = match timeout(PATIENCE, &mut asked).await {
        Ok(Ok(report)) => (report, None),
        early => {
            let by_hand = without_the_daemon(places).await;
            let answer = match early {
                Ok(answer) => answer,
                Err(_) => asked.await,
            };
            match (answer, by_hand) {
                (Ok(report), _) => (report, None),
                (Err(error), Some(report)) => (report?, Some(error)),
                (Err(error), None) => return Err(error.context("nothing was stopped")),
            }
        }
    };
    if format.json {
        let live: Value = report
            .credentials
            .iter()
            .map(|live| json!({ "what": live.what, "to_revoke": live.to_revoke }))
            .collect();
        output::json(
            &json!({ "daemon": alone.is_none(), "jobs": report.jobs, "workers": report.workers, "credentials": live, "failures": report.failures }),
        )?;
    } else {
        if alone.is_some() {
            output::line(
                "The daemon did not answer, so this was done without it. It finishes the stop when it runs again.",
            )?;
        }
        output::lines(&describe::stop_report(&report))?;
    }
    ensure!(
        report.failures.is_empty(),
        "not all could be stopped\nMend what is named above, and run this again."
    );
    Ok(())
}

/// `None` for somebody who may not write to the state directory.
async fn without_the_daemon(places: &Places) -> Option<Result<StopReport>> {
    let state = places.own_state()?;
    let held = admin::hold(&state);
    let killed = admin::kill_workers(&state, &places.config()).await;
    if held.is_err() && killed.is_err() {
        return None;
    }
    Some(killed.map(|mut report| {
        report
            .failures
            .extend(held.err().map(|error| format!("{error:#}")));
        report.into()
    }))
}
