//! Gives a writer's command its reaction or its reply, once, and keeps the replies few.

use anyhow::Result;
use jiff::Timestamp;

use super::poll::Poll;
use crate::domain::{
    ids::Subject,
    policy::command::{
        self, Command, REPLIES_IN_A_REPOSITORY, REPLIES_IN_ONE_PLACE, REPLY_WINDOW, Response,
    },
};

/// Has `response` posted to the author of `command`, who must be a writer.
///
/// Call this before the command is put on record as judged, since no later poll looks at it then.
pub async fn respond(
    poll: &Poll<'_>,
    subject: Subject,
    command: &Command,
    mut response: Response,
) -> Result<()> {
    let (Subject::Issue(number) | Subject::Pull(number)) = subject;
    let store = poll.store;
    let key = command.key.clone();
    if !poll.repo.config.tier.publishes()
        || store
            .has_responded(poll.key(number), key.clone(), &response)
            .await?
    {
        return Ok(());
    }

    let mut is_over_the_limit = false;
    if response.is_a_comment(command) {
        let since = Timestamp::now() - REPLY_WINDOW;
        let (here, in_all) = store.replies_since(poll.key(number), since).await?;
        is_over_the_limit = here >= REPLIES_IN_ONE_PLACE || in_all >= REPLIES_IN_A_REPOSITORY;
    }

    let shown = if is_over_the_limit {
        &Response::Limited
    } else {
        &response
    };
    let action = shown.action(command, number, &store.installation);
    // A command that is taken stays on record as taken, even if its author cannot be told.
    if is_over_the_limit && !matches!(response, Response::Taken) {
        response = Response::Limited;
    }
    let is_a_pull = matches!(subject, Subject::Pull(_));
    Ok(store
        .respond(poll.key(number), is_a_pull, key, &response, action)
        .await?)
}

/// Returns the reply to `/cordon help` in the poll's repository.
pub fn help(poll: &Poll<'_>) -> Response {
    let workflow = &poll.repo.config.workflow;
    let reviews = workflow.review.enabled;
    command::help(&workflow.fix_label, &workflow.investigate_label, reviews)
}
