//! Makes the dialogs that post a worker's question, and that take a stranger's answer to it.

use cordon_proto::v1::{Job, OfferedAnswer};

use super::{
    dialog::{Dialog, sentence},
    field::Field,
};
use crate::{
    describe,
    request::{Order, Work},
};

/// Makes the dialog that posts a job's question. It shows the whole post.
pub(super) fn confirm_question(job: &Job) -> Option<Dialog> {
    let asking = job.asking.as_ref()?;
    let work = Work {
        job: job.id,
        digest: asking.plan.as_ref()?.digest.clone(),
    };

    let mut lines = vec![sentence(&format!("This is posted on {}:", job.source()))];
    lines.extend(describe::question_post(asking));
    let mut dialog = Dialog::with_text("Post", Order::Ask(work), &[job], lines);
    dialog.subject = format!("the question of job {}", job.id);
    Some(dialog)
}

/// Makes the dialog that lets a job go on with a stranger's answer. It shows the whole answer.
pub fn confirm_offered_answer(job: &Job, answer: &OfferedAnswer) -> Dialog {
    let mut lines = describe::offered_answer(answer);
    lines.push(sentence(
        "The worker gets this, and the job counts as a stranger's from then on.",
    ));

    let order = Order::TakeAnswer {
        job: job.id,
        answer: answer.id.clone(),
    };
    let mut dialog = Dialog::with_text("Take", order, &[job], lines);
    dialog.subject = format!("this answer for job {}", job.id);
    dialog.field = Some(Field::single_line("A note for the worker (optional)", ""));
    dialog
}
