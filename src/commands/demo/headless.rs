//! `cordon demo --headless` plays the operator's part, and prints each step.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use cordon_console::describe;
use cordon_proto::{
    Client,
    v1::{ApproveRequest, Job, Plan, State, action::Write},
};

use super::{
    requests::{self, DISCOUNT, LEADING_ZERO},
    sample::{self, Branch},
};
use crate::{
    calls::{load_job, wait_for_job},
    commands::logs,
    output,
};

/// Takes a proven fix to a branch in `repo`, shows a weakened fix, and runs the sample reviews.
pub async fn run(mut client: Client, repo: &Path, on_host: bool) -> Result<()> {
    output::line(format!(
        "== Submitting \"{}\" for a sample repository",
        DISCOUNT.title
    ))?;
    let id = DISCOUNT.submit(&mut client).await?;

    follow_the_worker(&mut client, id, on_host).await?;
    let plan = show_the_plan(&mut client, id).await?;
    approve(&mut client, id, &plan).await?;
    show_the_branch(repo, &plan)?;

    show_a_weakened_fix(&mut client, on_host).await?;

    // Reviews never run on the host.
    if !on_host {
        for branch in &sample::BRANCHES {
            review(&mut client, branch).await?;
        }
    }
    Ok(())
}

async fn follow_the_worker(client: &mut Client, id: u64, on_host: bool) -> Result<()> {
    let has_been_prepared = |job: &Job| job.run > 0 && job.state() != State::Preparing;
    let job = wait_for_job(client, id, has_been_prepared).await?;
    if let Some(wait) = job.wait {
        bail!("the job cannot run: {}", wait.cause);
    }

    let place = if on_host {
        "UNCONFINED on this host"
    } else {
        "in a container with no network"
    };
    heading(&format!("A scripted worker runs {place}"))?;
    logs::run(logs::Args::follow(id), client.clone()).await
}

async fn show_the_plan(client: &mut Client, id: u64) -> Result<Plan> {
    let (job, detail) = load_job(client, id).await?;
    let Some(plan) = job.plan.clone() else {
        bail!("the job is {}: {}", job.standing(), job.detail());
    };

    heading("The job awaits approval. Nothing has been written yet")?;
    output::lines(&describe::plan(&detail, &job))?;
    Ok(plan)
}

async fn approve(client: &mut Client, id: u64, plan: &Plan) -> Result<()> {
    heading("Approving that plan")?;
    let request = ApproveRequest {
        job: id,
        plan: plan.digest.clone(),
        override_reason: None,
    };
    client.approve(request).await?;

    let has_ended_or_stalled = |job: &Job| job.state() != State::Publishing || job.wait.is_some();
    let job = wait_for_job(client, id, has_ended_or_stalled).await?;
    ensure!(
        job.state() == State::Done,
        "the job is {}: {}",
        job.standing(),
        job.detail()
    );
    Ok(())
}

fn show_the_branch(repo: &Path, plan: &Plan) -> Result<()> {
    for action in &plan.actions {
        if let Some(Write::Push(push)) = &action.write {
            output::line(format!("The repository now has the branch {}", push.branch))?;
            heading(&format!("git diff main {}", push.branch))?;
            output::content(&sample::git(repo, &["diff", "main", &push.branch])?)?;
        }
    }
    Ok(())
}

async fn show_a_weakened_fix(client: &mut Client, on_host: bool) -> Result<()> {
    heading(&format!("Submitting \"{}\"", LEADING_ZERO.title))?;
    let id = LEADING_ZERO.submit(client).await?;

    follow_the_worker(client, id, on_host).await?;
    show_the_plan(client, id).await?;
    heading("Not approving that plan: its tests pass only because one is skipped")
}

async fn review(client: &mut Client, branch: &Branch) -> Result<()> {
    heading(&format!("A scripted review of \"{}\"", branch.title))?;
    let id = requests::submit_review(client, branch).await?;
    wait_for_job(client, id, |job| !job.is_under_way() || job.wait.is_some()).await?;

    let (job, detail) = load_job(client, id).await?;
    output::lines(&describe::review(&detail, &job))?;
    match &job.detail {
        Some(why) => output::line(format!("The job is {}: {why}", job.standing())),
        None => output::line(format!("The job is {}", job.standing())),
    }
}

fn heading(text: &str) -> Result<()> {
    output::blank_line()?;
    output::line(format!("== {text}"))
}
