//! `cordon show` describes one job, and lists the commands that apply to it.

use anyhow::Result;
use cordon_console::describe::{self, Line};
use cordon_proto::{
    Client, JobKind,
    v1::{Decision, Job, JobDetail, StepService},
};

use crate::{
    arguments::OneJob,
    calls::{AGENT_STEP, load_job},
    json, output,
};

/// Show a job, the plan that it would publish, and what you can do next
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cordon show 12\n  cordon show acme/app#7")]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
}

/// Prints the job's summary, and then each further section that the job has.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let id = args.which.job.id(&mut client).await?;
    let (job, detail) = load_job(&mut client, id).await?;
    if args.which.format.json {
        return output::json(&json::job_with_detail(&job, &detail));
    }

    output::line(format!("Job {id}"))?;
    output::lines(&describe::summary(&detail, &job))?;
    if job.quarantined || detail.mutations.is_some() {
        print_section(&describe::quarantine(&detail, &job))?;
    }
    if job.verdict.is_some() || job.second_opinion.is_some() {
        print_section(&describe::review(&detail, &job))?;
    }
    if job.plan.is_some() {
        print_section(&describe::plan(&detail, &job))?;
    }

    let commands = next_commands(&job, &detail);
    if !commands.is_empty() {
        output::blank_line()?;
        output::line("You can")?;
    }
    for command in commands {
        output::line(format!("  cordon {command}"))?;
    }
    Ok(())
}

fn print_section(lines: &[Line]) -> Result<()> {
    output::blank_line()?;
    output::lines(lines)
}

/// Returns the commands that work on the job in its current state, without the leading `cordon`.
fn next_commands(job: &Job, detail: &JobDetail) -> Vec<String> {
    let id = job.id;
    let mut commands = Vec::new();

    if !detail.expired {
        commands.extend(reading_commands(job, detail));
    }
    for held in &job.held {
        commands.push(format!("answer {id} {} --send | --deny", held.id));
    }
    for answer in job.offered_answers() {
        commands.push(format!("retry {id} --answer {}", answer.id));
    }
    if job.quarantined {
        commands.push(format!("browse {id} [PATH]"));
    }

    for decision in job.decisions() {
        commands.extend(decision_commands(job, decision));
    }
    commands
}

/// Returns the commands that print the logs and the changes of the job's latest run.
fn reading_commands(job: &Job, detail: &JobDetail) -> Vec<String> {
    let id = job.id;
    let mut commands = Vec::new();

    // A run whose `setup` failed has no log of the agent's.
    let latest = detail.runs.last().filter(|run| run.number == job.run);
    for step in latest.iter().flat_map(|run| &run.steps) {
        if step == AGENT_STEP {
            commands.insert(0, format!("logs {id}"));
        } else {
            commands.push(format!("logs {id} --step {step}"));
        }
    }
    if let Some(service) = latest.and_then(|run| run.services.last()) {
        let StepService { step, name } = service;
        commands.push(format!("logs {id} --step {step} --service {name}"));
    }
    if commands.is_empty() && job.is_under_way() {
        commands.push(format!("logs {id} --follow"));
    }

    if detail.since_last.is_some() {
        commands.push(format!("diff {id} --since-last"));
    }
    commands
}

/// Returns the commands with which an operator takes a decision that the daemon offers.
fn decision_commands(job: &Job, decision: Decision) -> Vec<String> {
    let id = job.id;
    let digest = job.plan.as_ref().map(|plan| &plan.digest);

    match (decision, digest) {
        (Decision::Approve, Some(digest)) => {
            let mut approve = format!("approve {id} --plan {digest}");
            if job.attention_reason().is_some() {
                approve += " --override REASON";
            }
            vec![format!("diff {id}"), approve]
        }
        (Decision::Edit, Some(digest)) => {
            let what = match job.job_kind() {
                JobKind::Review => "--drop-finding N",
                JobKind::Investigate => "--body TEXT",
                _ if !job.pushes() => "--body TEXT",
                _ => "--message TEXT",
            };
            vec![format!("edit {id} --plan {digest} {what}")]
        }
        (Decision::Amend, _) => vec![
            format!("amend {id} [--drop PATH] [--patch FILE]"),
            format!("shell {id} [--amend]"),
        ],
        (Decision::Ask, _) => {
            let plan = job.asking.iter().flat_map(|asking| &asking.plan);
            plan.map(|plan| format!("ask {id} --plan {}", plan.digest))
                .collect()
        }
        (Decision::Rebase, _) => vec![format!("rebase {id}")],
        (Decision::Propose, _) => vec![format!("diff {id}"), format!("propose {id}")],
        (Decision::Retry, _) => vec![format!("retry {id} [--note TEXT]")],
        (Decision::Continue, _) => vec![format!("retry {id} --continue [--note TEXT]")],
        (Decision::Replan, _) => vec![format!("replan {id}")],
        (Decision::Discard, _) => vec![format!("discard {id}")],
        (Decision::Kill, _) => vec![format!("kill {id}")],
        (Decision::Approve | Decision::Edit, None) | (Decision::Unspecified, _) => Vec::new(),
    }
}
