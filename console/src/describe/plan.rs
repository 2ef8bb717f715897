//! Describes a plan: what Cordon publishes if the operator approves.

use cordon_proto::v1::{Action, Job, JobDetail, action::Write};

use super::{
    blocks::{push_section, quote},
    files::file_list,
    line::{Line, Tone},
    post::as_read,
    proof::{passed_check, proof},
};

/// How many tests of each list stand beside a plan. The job's summary has more.
const NAMES_AT_THE_GATE: usize = 3;

/// Describes a job's plan: its digest, its cautions, and every write with its text.
///
/// `job` is the job that `detail` holds.
pub fn plan(detail: &JobDetail, job: &Job) -> Vec<Line> {
    let Some(plan) = &job.plan else {
        return vec![Line::plain("This job has no plan.")];
    };

    let mut lines = vec![Line::new(Tone::Heading, format!("Plan {}", plan.digest))];
    lines.extend(cautions(detail));
    if plan.actions.is_empty() {
        let text = "Nothing is published: the result is for you alone.";
        lines.push(Line::plain(text));
    }

    for (action, number) in plan.actions.iter().zip(1..) {
        let heading = format!("{number}. {}", action_headline(action));
        push_section(&mut lines, &heading, action_text(action, detail));
    }
    lines
}

/// Lists what to know before approving: the proof, the daemon's cautions, and a check that passed.
pub(crate) fn cautions(detail: &JobDetail) -> Vec<Line> {
    let mut lines = proof(detail, NAMES_AT_THE_GATE);
    lines.extend(detail.cautions.iter().map(Line::warning));
    lines.extend(passed_check(detail));
    lines
}

/// Says in one line what an action of a plan does. The text is not yet safe for a terminal.
pub(crate) fn action_headline(action: &Action) -> String {
    let Some(write) = &action.write else {
        return "A write that this client is too old to show. Upgrade it before you approve".into();
    };
    match write {
        Write::Push(push) => match &push.onto {
            Some(tip) => format!(
                "Push {:.10} to {}, on top of {tip:.10}",
                push.commit, push.branch
            ),
            None => format!("Push {:.10} to the new branch {}", push.commit, push.branch),
        },
        Write::OpenPullRequest(pull) => {
            let draft = if pull.draft { "draft " } else { "" };
            format!("Open a {draft}pull request into {}", pull.base)
        }
        Write::AddLabels(labels) => format!("Label it {}", labels.names.join(", ")),
        Write::RequestReviews(reviewers) => {
            format!("Ask {} to review it", reviewers.names.join(", "))
        }
        Write::Comment(comment) => format!("Comment on #{}", comment.number),
        Write::CloseIssue(close) => format!("Close #{}", close.number),
        Write::StickyComment(comment) => {
            format!("Post or update the review comment on #{}", comment.number)
        }
        Write::InlineComments(inline) => {
            let count = inline.comments.len();
            format!("Add inline comments to #{} ({count})", inline.number)
        }
        Write::Reply(reply) => match reply.line {
            Some(line) => format!("Reply in the thread on {}:{line}", reply.path),
            None => format!("Reply in the thread on {}", reply.path),
        },
        Write::SetStatus(status) => {
            let state = if status.passing { "success" } else { "failure" };
            format!("Set cordon/review on {:.10} to {state}", status.commit)
        }
    }
}

/// Quotes the text that an action publishes. A push also lists its files.
fn action_text(action: &Action, detail: &JobDetail) -> Vec<Line> {
    let Some(write) = &action.write else {
        return Vec::new();
    };
    match write {
        Write::Push(push) => [quote(&push.message), file_list(&detail.files)].concat(),
        Write::OpenPullRequest(pull) => {
            quote(&format!("{}\n\n{}", pull.title, as_read(&pull.body)))
        }
        Write::Comment(comment) | Write::StickyComment(comment) => quote(&as_read(&comment.body)),
        Write::InlineComments(inline) => {
            let mut lines = quote(&as_read(&inline.body));
            for comment in &inline.comments {
                lines.push(Line::plain(format!("  {}:{}", comment.path, comment.line)));
                lines.extend(quote(&as_read(&comment.body)));
            }
            lines
        }
        Write::Reply(reply) => quote(&as_read(&reply.body)),
        Write::SetStatus(status) => quote(&status.description),
        Write::CloseIssue(_) | Write::AddLabels(_) | Write::RequestReviews(_) => Vec::new(),
    }
}
