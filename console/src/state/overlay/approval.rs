//! Makes the dialogs that approve one job, or the marked jobs.

use cordon_proto::v1::{Decision, Job, JobDetail, Plan, action::Write};

use super::{
    dialog::{Dialog, sentence},
    field::Field,
};
use crate::{
    describe::{self, Line, Tone},
    request::{Order, Work},
    state::open_job::OpenJob,
};

const STARTS_CI: &str = "A push starts the repository's CI on the worker's code.";

/// Makes the dialog that approves the open job. Returns `None` if the job has no plan.
pub fn confirm_approval(open: &OpenJob) -> Option<Dialog> {
    let detail = open.detail.as_ref()?;
    let job = open.job()?;
    let plan = job.plan.as_ref()?;

    let mut lines = Vec::new();
    if open.plan_has_changed() {
        let text = "This is not the plan that the job had when you opened it.";
        lines.push(Line::warning(text));
    }
    if open.since_last {
        let text = "The Diff tab is set to show only what changed since the attempt before.";
        lines.push(Line::warning(text));
    }
    lines.extend(outline(detail, job, plan));
    lines.extend(starts_ci(job).then(|| sentence(STARTS_CI)));

    let order = Order::Approve {
        job: job.id,
        plan: plan.digest.clone(),
    };
    let mut dialog = Dialog::new("Approve", order, &[job], lines);
    if job.reason.is_some() {
        dialog.field = Some(Field::single_line("Your reason to override (required)", ""));
    }
    Some(dialog)
}

/// Makes the dialog that approves those of the marked jobs that need no override.
///
/// `is_as_marked` says whether a job still has the plan that it was marked with. Returns `None` if
/// every job is left out.
pub fn confirm_approvals(
    details: &[JobDetail],
    is_as_marked: impl Fn(&Job) -> bool,
) -> Option<Dialog> {
    let mut jobs = Vec::new();
    let mut plans = Vec::new();
    let mut lines = Vec::new();
    let mut outlines = Vec::new();

    for detail in details {
        let job = detail.job.as_ref()?;
        let why_not = match &job.plan {
            _ if !job.allows(Decision::Approve) => format!("is {}", job.standing()),
            _ if job.reason.is_some() => "needs an override".into(),
            Some(plan) if is_as_marked(job) => {
                let heading = format!("{}  {}: {}", job.id, job.source(), job.title);
                outlines.push(Line::new(Tone::Heading, heading));
                outlines.extend(outline(detail, job, plan));
                outlines.push(Line::blank());

                jobs.push(job);
                plans.push(Work {
                    job: job.id,
                    digest: plan.digest.clone(),
                });
                continue;
            }
            _ => "has a new plan".into(),
        };
        let text = format!("Job {} {why_not}, and is left as it is.", job.id);
        lines.push(Line::warning(text));
    }
    if jobs.is_empty() {
        return None;
    }

    lines.extend(outlines);
    let any_starts_ci = jobs.iter().copied().any(starts_ci);
    lines.extend(any_starts_ci.then(|| sentence(STARTS_CI)));

    let order = Order::ApproveEach(plans);
    Some(Dialog::with_text("Approve", order, &jobs, lines))
}

/// Lists a plan's cautions, the files that it pushes, and its writes.
fn outline(detail: &JobDetail, job: &Job, plan: &Plan) -> Vec<Line> {
    let mut lines: Vec<_> = job.detail.iter().map(Line::warning).collect();
    lines.extend(describe::cautions(detail));
    if job.verdict.is_some() {
        lines.push(sentence(&format!("The verdict is {}.", job.gist())));
    } else {
        lines.extend(describe::files_in_brief(&detail.files));
    }

    let effect = if plan.actions.is_empty() {
        "publishes nothing. It accepts the result."
    } else {
        "will:"
    };
    lines.push(sentence(&format!("Plan {:.12} {effect}", plan.digest)));
    for action in &plan.actions {
        let headline = describe::action_headline(action);
        lines.push(Line::plain(format!("- {headline}")));
    }
    lines
}

/// A push to a repository on this machine starts nothing.
fn starts_ci(job: &Job) -> bool {
    let mut actions = job.plan.iter().flat_map(|plan| &plan.actions);
    let opens_a_pull = actions.any(|it| matches!(it.write, Some(Write::OpenPullRequest(_))));
    job.pushes() && (job.number.is_some() || opens_a_pull)
}
