//! Describes the selected job beside a list.

use cordon_proto::v1::{Job, JobDetail};

use super::{
    blocks::push_section, files::files_in_brief, line::Line, plan::cautions,
    quarantine::quarantine, review::review, summary::summary,
};

/// Describes enough of a job to decide whether to open it: its result, then its summary.
///
/// `diff` is the start of the job's patch.
pub(crate) fn preview(detail: &JobDetail, job: &Job, diff: Vec<Line>) -> Vec<Line> {
    let mut lines = Vec::new();
    if job.quarantined {
        push_section(&mut lines, "Quarantine", quarantine(detail, job));
    } else if job.verdict.is_some() {
        push_section(&mut lines, "Review", review(detail, job));
    } else if let Some(files) = files_in_brief(&detail.files) {
        let heading = match job.plan {
            Some(_) => "The change",
            None => "Unfinished work",
        };
        push_section(
            &mut lines,
            heading,
            [cautions(detail), vec![files]].concat(),
        );
        if !diff.is_empty() {
            push_section(&mut lines, "The start of the diff", diff);
        }
    }

    push_section(&mut lines, &format!("Job {}", job.id), summary(detail, job));
    lines
}
