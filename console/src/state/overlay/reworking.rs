//! Makes the dialogs for the orders that give a job a new plan with other content.

use std::path::Path;

use cordon_proto::v1::{ChangedFile, Finding, Job, JobDetail};

use super::dialog::{Dialog, sentence};
use crate::{
    describe::{self, Line, Tone},
    request::{Order, Part, Work},
    state::open_job::work_of,
};

const CHECKED_AGAIN: &str = "The result is inspected and checked, and becomes a new plan.";
/// The most lines of a hunk that its dialog repeats.
const MAX_HUNK_LINES: usize = 10;

/// Makes the dialog that moves a job's change onto today's base.
pub(super) fn confirm_rebase(job: &Job) -> Option<Dialog> {
    let work = work_of(job)?;
    let text = format!(
        "The change {:.12} moves onto today's base, with no model. A conflict changes nothing.",
        work.digest
    );
    let order = Order::Rebase {
        work,
        resolve: false,
    };
    let lines = vec![sentence(&text), sentence(CHECKED_AGAIN)];
    Some(Dialog::new("Rebase", order, &[job], lines))
}

/// Makes the dialog that offers a run after a rebase has met a conflict. `cause` names the files.
pub fn confirm_resolution(job: &Job, work: Work, cause: &str) -> Dialog {
    let text = "Nothing has changed. The agent can resolve the conflict in a new run, which \
                costs tokens and makes a new plan.";
    let order = Order::Rebase {
        work,
        resolve: true,
    };
    let lines = vec![Line::warning(cause), sentence(text)];

    let mut dialog = Dialog::new("Resolve", order, &[job], lines);
    dialog.subject = format!("the conflict of job {}", job.id);
    dialog
}

/// Makes the dialog that turns a job's unfinished work into a plan.
pub(super) fn confirm_proposal(job: &Job) -> Option<Dialog> {
    let work = work_of(job)?;
    let text = format!(
        "The unfinished work {:.12} is inspected and checked, and becomes a plan for you to \
         approve. No model runs.",
        work.digest
    );
    let lines = vec![sentence(&text)];
    Some(Dialog::new("Propose", Order::Propose(work), &[job], lines))
}

/// Makes the dialog that takes one file out of a job's change.
///
/// The daemon drops all that is at the file's path. So the dialog also lists a file that was
/// renamed from there, and the files of a directory that took the file's place.
pub fn confirm_drop_file(detail: &JobDetail, file: &ChangedFile) -> Option<Dialog> {
    let is_there = |path: &String| Path::new(path).starts_with(&file.path);
    let mut files = detail.files.clone();
    files.retain(|other| is_there(&other.path) || other.old_path.iter().any(is_there));

    let name = match files.len() {
        0 | 1 => "this file",
        _ => "these files",
    };
    let part = Part::File(file.path.clone());
    confirm_drop(
        detail.job.as_ref()?,
        name,
        part,
        describe::file_list(&files),
    )
}

/// Makes the dialog that takes one hunk out of a job's change. `hunk` starts with its header.
pub fn confirm_drop_hunk(job: &Job, file: &ChangedFile, hunk: &[&Line]) -> Option<Dialog> {
    let (header, body) = hunk.split_first()?;
    let part = Part::Hunk(header.offset?);

    let is_changed = |line: &&&Line| matches!(line.tone, Tone::Added | Tone::Removed);
    let mut changed = body.iter().filter(is_changed).copied();
    let mut lines = vec![Line::new(Tone::File, &file.path), Line::clone(header)];
    lines.extend(changed.by_ref().take(MAX_HUNK_LINES).cloned());
    if changed.next().is_some() {
        lines.push(Line::new(Tone::Faint, "      and the rest of the hunk"));
    }
    confirm_drop(job, "this hunk", part, lines)
}

/// Makes the dialog that takes a finding out of a review. Findings are counted from 1.
pub fn confirm_drop_finding(job: &Job, number: u32, finding: &Finding) -> Option<Dialog> {
    let work = work_of(job)?;
    let text = format!(
        "Plan {:.12} loses this finding. The new plan's verdict follows the findings that remain.",
        work.digest
    );
    let heading = describe::finding_heading(number, finding);
    let lines = vec![Line::plain(heading), sentence(&text)];

    let order = Order::Drop(work, Part::Finding(number));
    let mut dialog = Dialog::new("Drop", order, &[job], lines);
    dialog.subject = format!("finding {number} of job {}", job.id);
    Some(dialog)
}

fn confirm_drop(job: &Job, name: &str, part: Part, mut lines: Vec<Line>) -> Option<Dialog> {
    let work = work_of(job)?;
    let text = format!("It is dropped from the change {:.12}.", work.digest);
    lines.extend([Line::blank(), sentence(&text), sentence(CHECKED_AGAIN)]);

    let mut dialog = Dialog::new("Drop", Order::Drop(work, part), &[job], lines);
    dialog.subject = format!("{name} of job {}", job.id);
    Some(dialog)
}
