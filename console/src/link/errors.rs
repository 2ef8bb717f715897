//! Tells what kind of failure a call met, and puts it in words for the screen.

use std::error::Error as _;

use tonic::Status;

/// Returns whether a call failed because the connection broke, and not because it was refused.
pub fn is_broken_connection(error: &anyhow::Error) -> bool {
    // A status that the daemon sent has no source. One that the transport made has.
    error
        .downcast_ref::<Status>()
        .is_some_and(|status| status.source().is_some())
}

/// Returns the first line of an error, which says what happened.
///
/// The daemon's further lines suggest a command to type, which is of no use in the console.
pub fn cause(error: &anyhow::Error) -> String {
    if is_broken_connection(error) {
        return "the connection to the daemon broke".into();
    }

    let message = match error.downcast_ref::<Status>() {
        Some(status) => status.message().into(),
        None => error.to_string(),
    };
    message.lines().next().unwrap_or_default().into()
}
