//! Describes a worker's question as it would be posted, and the answers that strangers have given.

use cordon_proto::v1::{Asking, OfferedAnswer, action::Write};

use super::{
    blocks::{push_section, quote},
    line::Line,
    post::as_read,
};

/// Describes the post, and then each answer that is on offer.
pub(super) fn asking(asking: &Asking) -> Vec<Line> {
    let mut lines = Vec::new();
    let heading = if asking.approved {
        "The question as it is posted"
    } else {
        "The question as it would be posted"
    };
    push_section(&mut lines, heading, question_post(asking));

    for answer in &asking.answers {
        let heading = format!("Answer {}", answer.id);
        push_section(&mut lines, &heading, offered_answer(answer));
    }
    lines
}

/// Quotes the comment that posts a question.
pub(crate) fn question_post(asking: &Asking) -> Vec<Line> {
    let actions = asking.plan.iter().flat_map(|plan| &plan.actions);
    let quoted = actions.map(|action| match &action.write {
        Some(Write::Comment(comment)) => quote(&as_read(&comment.body)),
        _ => Vec::new(),
    });
    quoted.flatten().collect()
}

/// Quotes a stranger's answer, below a warning.
pub(crate) fn offered_answer(answer: &OfferedAnswer) -> Vec<Line> {
    let warning = format!("{} has no write access, and answers:", answer.author);
    [vec![Line::warning(warning)], quote(&answer.body)].concat()
}
