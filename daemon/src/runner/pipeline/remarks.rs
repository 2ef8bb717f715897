//! What the gate should say about a run's workspace, such as a submodule that was left empty.
//!
//! The remarks are kept in a file, since a later daemon may be the one that inspects the run.

use std::{collections::HashSet, io};

use tokio::{
    fs::{self, File},
    io::AsyncWriteExt,
};

use super::context::RunContext;

/// Adds remarks about the run. Any secret in them is masked.
pub async fn add(run: &RunContext<'_>, remarks: Vec<String>) -> io::Result<()> {
    if remarks.is_empty() {
        return Ok(());
    }

    let mut lines = String::new();
    for mut remark in remarks {
        run.scanner().mask(&mut remark);
        lines += &remark.replace('\n', " ");
        lines.push('\n');
    }

    let path = run.shared.layout.remarks(run.job.run());
    let mut file = File::options().append(true).create(true).open(path).await?;
    file.write_all(lines.as_bytes()).await?;
    file.flush().await
}

/// Returns all remarks about the run, oldest first.
pub async fn read(run: &RunContext<'_>) -> Vec<String> {
    let path = run.shared.layout.remarks(run.job.run());
    let lines = fs::read_to_string(path).await.unwrap_or_default();

    // Each check may have made the same remark.
    let mut seen = HashSet::new();
    let distinct = lines.lines().filter(|line| seen.insert(*line));
    distinct.map(Into::into).collect()
}
