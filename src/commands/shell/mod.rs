//! `cordon shell` opens a fresh sandbox that holds a job's changes.

mod filter;
mod terminal;

use std::{
    io::{self, Write},
    pin::pin,
};

use anyhow::{Context, Result, bail};
use cordon_console::text::visible;
use cordon_proto::{
    Client,
    v1::{OpenShell, ShellEnd, ShellInput, ShellOutput, shell_input::Input, shell_output::Output},
};
use filter::Filter;
use terminal::RawMode;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use crate::{
    calls::report_new_plan,
    names::JobName,
    output::{self, Format},
    signals,
};

/// Open a shell in a fresh sandbox that holds a job's changes
///
/// The sandbox has the job's dependencies, services and confinement, and no model. Everything in it
/// may be hostile, so type no password there. It can draw on your terminal, and nothing more.
///
/// The sandbox is removed when you exit. If it no longer obeys, press Ctrl-] three times.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cordon shell 12
  cordon shell 12 -- pytest -x
  cordon shell 12 --amend -- cargo fmt")]
pub struct Args {
    /// The job's id, such as 12, or its issue or pull request, such as acme/app#7 or a URL
    job: JobName,
    /// Make a new plan of what you change. With a command, that happens only if it succeeds
    #[arg(long)]
    amend: bool,
    /// The program to run, and its arguments [default: the image's shell]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

/// Runs the shell, and exits with its status.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let job = args.job.id(&mut client).await?;
    let open = OpenShell {
        job,
        command: args.command,
        amend: args.amend,
        terminal: terminal::size(),
    };
    let has_a_terminal = open.terminal.is_some();

    let (input, to_send) = mpsc::channel(64);
    input.send(terminal::message(Input::Open(open))).await?;
    let output = client.shell(ReceiverStream::new(to_send)).await?;

    let mut filter = Filter::default();
    let end = converse(input, output.into_inner(), has_a_terminal, &mut filter).await;
    output::bytes(filter.finish().as_bytes())?;
    let end = end?;

    if let Some(why) = &end.not_amended {
        bail!(
            "your changes did not become a plan: {why}\n{}",
            save(job, &end.patch)?
        );
    }
    if !end.patch.is_empty() {
        let saved = save(job, &end.patch)?;
        writeln!(
            io::stderr(),
            "If the checks are stopped, the plan will lack your changes.\n{saved}"
        )?;
    }
    match end.amended {
        Some(job) => report_new_plan(&mut client, job, false, Format::default()).await?,
        None if args.amend => writeln!(
            io::stderr(),
            "No file was changed, so there is no new plan."
        )?,
        None => {}
    }

    if end.status != 0 {
        std::process::exit(end.status);
    }
    Ok(())
}

/// Shows the shell's output and passes the operator's input on, until the shell ends.
async fn converse(
    input: mpsc::Sender<ShellInput>,
    mut output: Streaming<ShellOutput>,
    has_a_terminal: bool,
    filter: &mut Filter,
) -> Result<ShellEnd> {
    let (escape, escaped) = oneshot::channel();
    let mut escape = Some(escape).filter(|_| has_a_terminal);
    let stop = signals::stop()?;
    let mut leaving = pin!(async {
        tokio::select! {
            Ok(()) = escaped => {}
            () = stop => {}
        }
    });

    let mut raw_mode = None;
    loop {
        let next = tokio::select! {
            next = output.message() => next?.context("the daemon has stopped")?,
            () = &mut leaving => bail!("you left the shell, and its sandbox is removed"),
        };

        match next.output {
            Some(Output::Data(bytes)) => output::bytes(filter.push(&bytes).as_bytes())?,
            Some(Output::Note(text)) => {
                let line_end = if raw_mode.is_some() { "\r\n" } else { "\n" };
                write!(io::stderr(), "cordon: {}{line_end}", visible(&text))?;
            }
            Some(Output::Started(_)) => {
                if has_a_terminal {
                    raw_mode = Some(RawMode::enter()?);
                    terminal::pass_sizes_on(input.clone())?;
                }
                terminal::pass_input_on(input.clone(), escape.take());
            }
            Some(Output::End(end)) => return Ok(*end),
            None => {}
        }
    }
}

/// Saves changes that would otherwise be lost, and returns a sentence that says where.
fn save(job: u64, patch: &[u8]) -> Result<String> {
    if patch.is_empty() {
        return Ok("They were too large to save.".into());
    }

    let mut file = tempfile::Builder::new()
        .prefix(&format!("cordon-{job}-"))
        .suffix(".patch")
        .tempfile()?;
    file.write_all(patch)?;
    let (_, path) = file.keep()?;
    Ok(format!(
        "They are saved for `cordon amend {job} --patch {}`.",
        path.display()
    ))
}
