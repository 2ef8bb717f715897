//! Describes the selected job beside a list.

use cordon_proto::v1::{Job, JobDetail};

use super::{
    blocks::push_section, files::file_list, line::Line, plan::cautions, quarantine::quarantine,
    review::review, summary::summary,
};

/// The most changed files that a preview lists.
const MAX_FILES: usize = 20;

/// Describes enough of a job to decide whether to open it: its result, then its summary.
pub(crate) fn preview(detail: &JobDetail, job: &Job) -> Vec<Line> {
    let mut lines = Vec::new();
    if job.quarantined {
        push_section(&mut lines, "Quarantine", quarantine(detail, job));
    } else if job.verdict.is_some() {
        push_section(&mut lines, "Review", review(detail, job));
    } else if job.plan.is_some() {
        let listed = &detail.files[..detail.files.len().min(MAX_FILES)];
        let change = [cautions(detail), file_list(listed)].concat();
        push_section(&mut lines, "The change", change);
    }

    push_section(&mut lines, &format!("Job {}", job.id), summary(detail, job));
    lines
}
