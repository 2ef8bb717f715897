//! Which comments on the forge answer a worker's question.

use super::command::{CommandKind, is_by_a_person, kind_of};
use crate::domain::{
    facts::{Comment, name_of},
    job::{question::MAX_ANSWER_BYTES, request::RequestComment},
    text::{hidden::visible_text, secrets::scanner::Scanner, shorten::shorten},
};

/// Returns true if a comment that follows a question counts as an answer to it.
pub fn is_an_answer(comment: &Comment) -> bool {
    let command = kind_of(comment.body.raw());
    let is_another_command = command.is_some_and(|kind| kind != CommandKind::Revise);
    let is_blank = visible_text(&comment.body).raw().trim().is_empty();
    is_by_a_person(comment) && !is_another_command && !is_blank
}

/// Returns an answer as a job keeps it: what a reader sees of it, masked and cut to size.
pub fn as_kept(comment: &Comment, scanner: &Scanner) -> RequestComment {
    let mut text = visible_text(&comment.body);
    text.mask(scanner);

    let text = shorten(text.raw(), MAX_ANSWER_BYTES);
    RequestComment::new(name_of(&comment.author), text.into())
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn an_answer_is_cut_past_8_kib() {
        let kept_of = |bytes| {
            let comment = Comment {
                id: 1,
                by_a_bot: false,
                author: Some("writer".into()),
                body: "x".repeat(bytes).into(),
                written_at: Timestamp::UNIX_EPOCH,
            };
            as_kept(&comment, &Scanner::new([])).body
        };

        assert_eq!(kept_of(8192).raw(), "x".repeat(8192));
        assert_eq!(kept_of(8193).raw(), "x".repeat(8192 - "…".len()) + "…");
    }
}
