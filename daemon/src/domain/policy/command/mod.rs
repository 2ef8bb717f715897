//! What people ask of Cordon in comments, how Cordon responds, and what a revision is told.

mod failed_check;
mod head;
mod parse;
mod response;
mod revise;

pub use failed_check::describe_check;
pub use head::check_head;
pub use parse::{Command, CommandKind, Source, commands, is_by_a_person, kind_of};
pub use response::{
    ONLY_WRITERS, REPLIES_IN_A_REPOSITORY, REPLIES_IN_ONE_PLACE, REPLY_WINDOW, Response, help,
};
pub use revise::{Feedback, RevisePolicy, check_key, revision, withdrawal};
