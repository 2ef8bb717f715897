//! Runs `cordon shell` in the terminal that the console has given up for it.

use std::{
    env,
    io::{self, Write},
    path::Path,
    process::Stdio,
};

use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, Command},
};

use crate::event::Notice;

/// How much of the end of the command's standard error is searched for its error.
const TAIL_BYTES: usize = 4096;

/// Runs this same program's `shell` command for a job, and says how that ended.
pub async fn run(socket: &Path, job: u64, amend: bool) -> Notice {
    match try_run(socket, job, amend).await {
        Ok(notice) => notice,
        Err(error) => Notice::Error(format!("cannot run `cordon shell`: {error}")),
    }
}

async fn try_run(socket: &Path, job: u64, amend: bool) -> io::Result<Notice> {
    let mut child = Command::new(env::current_exe()?)
        .arg("--socket")
        .arg(socket)
        .args(["shell", &job.to_string()])
        .args(amend.then_some("--amend"))
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;

    let tail = match child.stderr.take() {
        Some(errors) => pass_on(errors).await?,
        None => String::new(),
    };
    let status = child.wait().await?;
    if status.success() {
        return Ok(Notice::Info(format!("The shell of job {job} has ended.")));
    }

    // The lines after the first can say where the operator's changes were saved.
    let error = tail.rsplit_once("error: ");
    Ok(Notice::Error(match error {
        Some((_, error)) => error.trim_end().replace('\n', ". "),
        None => format!("The shell of job {job} has ended with {status}."),
    }))
}

/// Copies the command's standard error to the terminal, and returns its end.
///
/// The console's screen will cover that text before the operator can read it.
async fn pass_on(mut errors: ChildStderr) -> io::Result<String> {
    let mut tail = Vec::new();
    let mut buffer = [0; TAIL_BYTES];
    loop {
        let length = errors.read(&mut buffer).await?;
        if length == 0 {
            return Ok(String::from_utf8_lossy(&tail).into());
        }
        io::stderr().write_all(&buffer[..length])?;

        tail.extend(&buffer[..length]);
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
    }
}
