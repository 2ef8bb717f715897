//! Describes why a job is in quarantine, and the entries of its workspace.

use bytesize::ByteSize;
use cordon_proto::{
    JobKind, NodeKind,
    v1::{Job, JobDetail, Mutations, Node},
};

use super::{
    blocks::{field, in_words, push_section},
    diff::diff,
    files::file_list,
    line::{Line, Tone},
    status_line::status_line,
};
use crate::text::{decoded, visible};

/// How the daemon starts a caution about what inspection found. A caution has no kind in the API.
const INSPECTION_CAUTION: &str = "Inspection";

/// Describes the boundary that a job touched, where its workspace is, and what changed there.
///
/// `job` is the job that `detail` holds.
pub fn quarantine(detail: &JobDetail, job: &Job) -> Vec<Line> {
    let mut lines = Vec::new();
    if job.reason.is_some() {
        lines.push(Line::new(Tone::Bad, format!("! {}", status_line(job))));
    }
    for caution in &detail.cautions {
        if caution.starts_with(INSPECTION_CAUTION) {
            lines.push(Line::warning(caution));
        }
    }
    if let Some(path) = &detail.quarantine {
        lines.push(field("Kept in", path));
    }

    if let Some(mutations) = &detail.mutations {
        let heading = "What the reviewer changed, with SHA-256 digests";
        push_section(&mut lines, heading, mutation_list(mutations));
    }
    if job.job_kind() != JobKind::Review && !detail.files.is_empty() {
        let heading = "The change, which the diff shows";
        push_section(&mut lines, heading, file_list(&detail.files));
    }
    lines
}

/// Formats an entry of a quarantined workspace: its size, then its name as `ls -F` shows it.
///
/// The text is safe for a terminal.
pub fn entry(node: &Node) -> String {
    let file_size = ByteSize(node.size).to_string();
    let (size, suffix) = match node.node_kind() {
        NodeKind::Directory => (String::new(), "/".into()),
        NodeKind::Link => (String::new(), format!(" -> {}", decoded(&node.target))),
        NodeKind::Other => (String::new(), "|".into()),
        NodeKind::Executable => (file_size, "*".into()),
        NodeKind::File | NodeKind::Unknown(_) => (file_size, String::new()),
    };
    visible(&format!("{size:>10}  {}{suffix}", decoded(&node.name)))
}

/// Lists each file that a reviewer changed, and then shows the changes as a diff.
fn mutation_list(mutations: &Mutations) -> Vec<Line> {
    let mut lines = Vec::new();
    for file in &mutations.files {
        let change = format!("{}: {}", in_words(&file.how), file.path);
        lines.push(Line::warning(change));
        lines.push(digest_line("expected", file.expected.as_deref()));
        lines.push(digest_line("found", file.found.as_deref()));
    }

    let unlisted = mutations.count.saturating_sub(mutations.files.len() as u64);
    if unlisted > 0 {
        lines.push(Line::warning(format!("and {unlisted} more")));
    }

    lines.push(Line::blank());
    lines.extend(diff(&mutations.diff));
    lines
}

fn digest_line(name: &str, digest: Option<&str>) -> Line {
    Line::plain(format!("  {name:<9}{}", digest.unwrap_or("none")))
}
