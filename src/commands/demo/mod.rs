//! `cordon demo`: a real daemon and real containers, on a sample repository with a scripted worker.

mod image;
mod sample;

use std::{
    fs,
    io::{self, IsTerminal},
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use cordon_console::{Look, describe};
use cordon_daemon::{
    Daemon,
    admin::Engine,
    config::{self, Config},
};
use cordon_proto::{
    Client,
    v1::{ApproveRequest, State, SubmitRequest, action::Write},
};
use serde_json::json;

use crate::{
    calls::{load, wait_for},
    commands::{diff, logs},
    names::JobName,
    output::{self, Format},
    signals,
};

const WORKER: &str = include_str!("../../../assets/demo/worker.sh");
const DISCOUNT: (&str, &str) = (
    "The total ignores the discount",
    "`sh till.sh 10 250 750` prints 1000. It should be 900.",
);
const SLOW: (&str, &str) = (
    "Check the rounding of 600 baskets",
    "This one is slow: watch its log, or kill it.",
);
/// The last is the newest, so the console opens on it.
const REQUESTS: [(&str, &str); 3] = [
    ("Accept other currencies", "Not everybody pays in cents."),
    ("Typo in the README", "\"recieve\""),
    DISCOUNT,
];

#[derive(clap::Args)]
pub struct Args {
    /// Take a fix from request to branch, run the reviews, and print each step
    #[arg(long)]
    headless: bool,
    /// Run the scripted worker on this host, with no container around it
    #[arg(long)]
    host: bool,
}

pub async fn run(args: Args, look: Look) -> Result<()> {
    ensure!(
        args.headless || io::stdout().is_terminal(),
        "the demo's console needs a terminal\nUse `cordon demo --headless`."
    );
    // Caught from here on, so that an interrupted demo cleans up too.
    let stop = signals::stop()?;
    if args.host {
        return play(&args, look, "executor = 'host'\ntrust_host = true", stop).await;
    }
    let no_engine = |cause| {
        anyhow!(
            "{cause}\nOr run the demo's scripted worker on this host, with no sandbox: `cordon demo --host`."
        )
    };
    let engine = Engine::at(config::default_engine().map_err(no_engine)?);
    engine
        .check()
        .await
        .map_err(|error| no_engine(format!("{error:#}")))?;
    let image = engine.import(image::archive()?).await?;
    let played = play(
        &args,
        look,
        &format!("image = '{image}'\nmemory = '256MiB'"),
        stop,
    )
    .await;
    played.and(engine.remove_image(&image).await)
}

async fn play(
    args: &Args,
    look: Look,
    sandbox: &str,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let directory = tempfile::Builder::new()
        .prefix("cordon-demo-")
        .tempdir()
        .context("cannot make a temporary directory. Check TMPDIR")?;
    let (repo, file) = (
        directory.path().join("till"),
        directory.path().join("config.toml"),
    );
    sample::create(&repo)?;
    let command = json!(["sh", "-c", WORKER]);
    let text = format!(
        "state_dir = 'state'\nworkers = 3\n[worker]\nharness = 'custom'\ncommand = {command}\n[sandbox]\n{sandbox}\n\
         [[repo]]\nname = 'demo/till'\npath = 'till'\n"
    );
    fs::write(&file, text)?;
    let config = Config::load(&file)?;

    let daemon = Daemon::start(config.clone(), None).await?;
    let mut outcome = Ok(());
    let operator = async {
        let session = async {
            let client = cordon_proto::connect(&config.socket).await?;
            if args.headless {
                headless(client, &repo, args.host).await
            } else {
                console(client, &config.socket, args.host, look).await
            }
        };
        tokio::select! {
            ended = session => outcome = ended,
            () = stop => outcome = Err(anyhow!("the demo was interrupted")),
        }
    };
    let ran = daemon.run_for_the_last_time(operator).await;
    outcome.and(ran).and(
        directory
            .close()
            .context("cannot remove the demo's directory"),
    )
}

async fn console(mut client: Client, socket: &Path, on_host: bool, look: Look) -> Result<()> {
    submit(&mut client, SLOW, None).await?;
    // Reviews never run on the host.
    for branch in sample::BRANCHES.iter().filter(|_| !on_host) {
        submit(
            &mut client,
            (branch.title, ""),
            Some(format!("main..{}", branch.name)),
        )
        .await?;
    }
    let mut last = 0;
    for request in REQUESTS {
        last = submit(&mut client, request, None).await?;
    }
    output::line("Starting the sample jobs…")?;
    wait_for(&mut client, last, |job| {
        !job.is_under_way() || job.wait.as_ref().is_some_and(|wait| wait.until.is_some())
    })
    .await?;
    cordon_console::run(socket, look).await
}

async fn headless(mut client: Client, repo: &Path, on_host: bool) -> Result<()> {
    let step = |text: String| output::line("").and_then(|()| output::line(format!("== {text}")));
    output::line(format!(
        "== Submitting \"{}\" for a sample repository",
        DISCOUNT.0
    ))?;
    let id = submit(&mut client, DISCOUNT, None).await?;
    let started = wait_for(&mut client, id, |job| {
        job.run > 0 && job.state() != State::Preparing
    })
    .await?;
    if let Some(wait) = started.wait {
        anyhow::bail!("the job cannot run: {}", wait.cause);
    }

    let place = if on_host {
        "UNCONFINED on this host"
    } else {
        "in a container with no network"
    };
    step(format!("A scripted worker runs {place}"))?;
    logs::run(
        logs::Args {
            job: JobName::Id(id),
            follow: true,
            run: None,
            step: None,
            raw: false,
            format: Format::default(),
        },
        client.clone(),
    )
    .await?;
    let (job, detail) = load(&mut client, id).await?;
    let plan = job
        .plan
        .clone()
        .with_context(|| format!("the job is {}: {}", job.standing(), job.detail()))?;
    step("The job awaits approval. Nothing has been written yet".into())?;
    output::lines(&describe::plan(&detail, &job))?;

    step("Approving that plan".into())?;
    client
        .approve(ApproveRequest {
            job: id,
            plan: plan.digest,
            override_reason: None,
        })
        .await?;
    let job = wait_for(&mut client, id, |job| {
        job.state() != State::Publishing || job.wait.is_some()
    })
    .await?;
    ensure!(
        job.state() == State::Done,
        "the job is {}: {}",
        job.standing(),
        job.detail()
    );
    for action in plan.actions {
        if let Some(Write::Push(push)) = action.write {
            output::line(format!("The repository now has the branch {}", push.branch))?;
            step(format!("git diff main {}", push.branch))?;
            diff::print(&sample::git(repo, &["diff", "main", &push.branch])?)?;
        }
    }

    for branch in sample::BRANCHES.iter().filter(|_| !on_host) {
        step(format!("A scripted review of \"{}\"", branch.title))?;
        let id = submit(
            &mut client,
            (branch.title, ""),
            Some(format!("main..{}", branch.name)),
        )
        .await?;
        wait_for(&mut client, id, |job| {
            !job.is_under_way() || job.wait.is_some()
        })
        .await?;
        let (job, detail) = load(&mut client, id).await?;
        output::lines(&describe::review(&detail, &job))?;
        output::line(format!(
            "The job is {}{}",
            job.standing(),
            job.detail.map(|why| format!(": {why}")).unwrap_or_default()
        ))?;
    }
    Ok(())
}

async fn submit(
    client: &mut Client,
    (title, body): (&str, &str),
    review: Option<String>,
) -> Result<u64> {
    let request = SubmitRequest {
        repo: "demo/till".into(),
        title: title.into(),
        body: body.into(),
        review,
    };
    Ok(client.submit(request).await?.get_ref().id)
}
