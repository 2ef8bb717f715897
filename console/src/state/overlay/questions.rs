//! Makes the dialog for each kind of order, with the words that explain the order.

use cordon_proto::v1::{Decision, Job, State};

use super::{
    approval::confirm_approval,
    asking::confirm_question,
    dialog::{Dialog, sentence},
    field::Field,
    reworking::{confirm_proposal, confirm_rebase},
};
use crate::{
    describe::{self, Line},
    request::Order,
    state::open_job::OpenJob,
};

/// Makes the dialog for a decision about those of `targets` that allow it.
///
/// Returns `None` if none of them does. An approval also needs its job to be `open`.
pub fn confirm_decision(
    decision: Decision,
    targets: &[&Job],
    open: Option<&OpenJob>,
) -> Option<Dialog> {
    let (jobs, left_out): (Vec<&Job>, Vec<&Job>) =
        targets.iter().partition(|job| job.allows(decision));
    let first = *jobs.first()?;
    let ids = jobs.iter().map(|job| job.id).collect();

    let dialog = |verb, order, text| {
        let mut lines = vec![sentence(text)];
        lines.extend(left_out.iter().copied().map(left_out_warning));
        Dialog::new(verb, order, &jobs, lines)
    };
    let retry = |verb, continue_work, text| {
        let order = Order::Retry {
            jobs: Vec::clone(&ids),
            continue_work,
        };
        let mut dialog = dialog(verb, order, text);
        dialog.field = Some(Field::single_line("A note for the worker (optional)", ""));
        dialog
    };

    match decision {
        Decision::Approve => confirm_approval(open?),
        Decision::Retry => {
            let text = "The worker starts again, against today's code. \
                        Its earlier work is dropped.";
            Some(retry("Retry", false, text))
        }
        Decision::Continue => {
            let text = "The worker goes on from the last attempt's changes, at the same base.";
            Some(retry("Continue", true, text))
        }
        Decision::Replan => {
            let text = "The same change gets a new plan under the daemon's config, \
                        for you to approve.";
            Some(dialog("Replan", Order::Replan(first.id), text))
        }
        Decision::Ask => confirm_question(first),
        Decision::Rebase if first.state() == State::Done => {
            let text = "A new job merges the base into its pull request. The agent runs only if \
                        that conflicts or fails the checks, and it then costs tokens.";
            Some(dialog("Rebase", Order::BringUpToDate(first.id), text))
        }
        Decision::Rebase => confirm_rebase(first),
        Decision::Propose => confirm_proposal(first),
        Decision::Discard => {
            let text = "Nothing more is published, and a kept workspace is deleted.";
            Some(dialog("Discard", Order::Discard(ids), text))
        }
        Decision::Kill => {
            let text = "The job stops now, and its worker's changes so far are kept.";
            Some(dialog("Kill", Order::Kill(first.id), text))
        }
        Decision::Edit | Decision::Amend | Decision::Unspecified => None,
    }
}

/// Makes the dialog that sends or refuses a job's oldest held write.
///
/// Returns `None` if no write is held, or if its body is not here to be shown.
pub fn confirm_answer(job: &Job, send: bool) -> Option<Dialog> {
    let held = job.held.first().filter(|held| held.body.is_some())?;
    let (verb, effect) = if send {
        ("Send", "It is sent once, and cannot be taken back.")
    } else {
        ("Deny", "The worker is told no, and goes on.")
    };
    let order = Order::Answer {
        job: job.id,
        request: held.id.clone(),
        send,
    };

    let mut lines = vec![sentence(effect)];
    lines.extend(describe::held_write(held));

    let mut dialog = Dialog::new(verb, order, &[job], lines);
    dialog.subject = format!("this request of job {}", job.id);
    Some(dialog)
}

/// Makes the dialog that lets a job reach a destination that it was denied.
pub fn confirm_allow(job: &Job, destination: String) -> Dialog {
    let text = "This job and its retries may then reach that, and could send the repository there.";
    let lines = vec![Line::warning(&destination), sentence(text)];
    let order = Order::Allow {
        job: job.id,
        destination,
    };
    Dialog::new("Allow", order, &[job], lines)
}

/// Makes the dialog for stop-all, which is confirmed only once `stop` has been typed.
pub fn confirm_stop_all() -> Dialog {
    let text = "Every worker is killed, and its work is lost. Publishing stops, minted tokens are \
                revoked, and nothing starts until you resume.";
    let mut dialog = Dialog::new("Stop", Order::StopAll, &[], vec![sentence(text)]);
    dialog.subject = "all".into();
    dialog.field = Some(Field::single_line("Type stop to confirm", ""));
    dialog
}

/// Makes the dialog that pauses or resumes a repository or, with `None`, the whole queue.
pub fn confirm_pause(repo: Option<String>, paused: bool) -> Dialog {
    let (verb, text) = if paused {
        (
            "Pause",
            "No more runs start. Those that have started go on.",
        )
    } else {
        ("Resume", "Queued jobs start again.")
    };
    let subject = repo.clone().unwrap_or("the whole queue".into());

    let order = Order::SetPaused { repo, paused };
    let mut dialog = Dialog::new(verb, order, &[], vec![sentence(text)]);
    dialog.subject = subject;
    dialog
}

fn left_out_warning(job: &Job) -> Line {
    let state = job.standing();
    Line::warning(format!("Job {} is {state}, and is left as it is.", job.id))
}
