use anyhow::Result;
use cordon_console::describe;
use cordon_proto::{Client, v1::Decision};

use super::OneJob;
use crate::{calls::load, json, output};

pub async fn run(args: OneJob, mut client: Client) -> Result<()> {
    let id = args.job.id(&mut client).await?;
    let (job, detail) = load(&mut client, id).await?;
    if args.format.json {
        return output::json(&json::detail(&detail, &job));
    }
    let id = job.id;
    output::line(format!("Job {id}"))?;
    output::lines(&describe::summary(&detail, &job))?;
    if job.quarantined || detail.mutations.is_some() {
        output::line("")?;
        output::lines(&describe::quarantine(&detail, &job))?;
    }
    if job.verdict.is_some() {
        output::line("")?;
        output::lines(&describe::review(&detail, &job))?;
    }
    if job.plan.is_some() {
        output::line("")?;
        output::lines(&describe::plan(&detail, &job))?;
    }
    if job.run > 0 || !job.decisions.is_empty() {
        output::line("")?;
        output::line("You can")?;
    }
    if job.run > 0 {
        output::line(format!("  cordon logs {id}"))?;
    }
    for step in detail
        .runs
        .last()
        .iter()
        .flat_map(|run| &run.steps)
        .filter(|step| *step != "agent")
    {
        output::line(format!("  cordon logs {id} --step {step}"))?;
    }
    if detail.since_last.is_some() {
        output::line(format!("  cordon diff {id} --since-last"))?;
    }
    job.held.iter().try_for_each(|held| {
        output::line(format!("  cordon answer {id} {} --send | --deny", held.id))
    })?;
    if job.quarantined {
        output::line(format!("  cordon browse {id} [PATH]"))?;
    }
    job.decisions()
        .try_for_each(|decision| match (decision, &job.plan) {
            (Decision::Approve, Some(plan)) => {
                let reason = if job.reason.is_some() {
                    " --override REASON"
                } else {
                    ""
                };
                output::line(format!("  cordon diff {id}"))?;
                output::line(format!(
                    "  cordon approve {id} --plan {}{reason}",
                    plan.digest
                ))
            }
            (Decision::Edit, Some(plan)) => output::line(format!(
                "  cordon edit {id} --plan {} --message TEXT",
                plan.digest
            )),
            (Decision::Retry, _) => output::line(format!("  cordon retry {id} [--note TEXT]")),
            (Decision::Continue, _) => {
                output::line(format!("  cordon retry {id} --continue [--note TEXT]"))
            }
            (Decision::Replan, _) => output::line(format!("  cordon replan {id}")),
            (Decision::Discard, _) => output::line(format!("  cordon discard {id}")),
            (Decision::Kill, _) => output::line(format!("  cordon kill {id}")),
            _ => Ok(()),
        })
}
