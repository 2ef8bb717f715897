//! The least permissions that each piece of an App's work needs.

use std::collections::BTreeMap;

use crate::{config::Workflow, domain::plan::Action};

/// The level, `read` or `write`, of each permission that GitHub names.
pub type Permissions = BTreeMap<&'static str, &'static str>;

/// Returns the most that any token is given for a repository with this workflow.
pub fn for_workflow(workflow: &Workflow) -> Permissions {
    let mut needs = Permissions::from([
        ("contents", "write"),
        ("issues", "write"),
        ("pull_requests", "write"),
    ]);

    if workflow.revise.on_failed_check {
        needs.insert("checks", "read");
        needs.insert("statuses", "read");
    }
    if workflow.review.enabled {
        needs.insert("statuses", "write");
    }
    needs
}

/// Returns the permissions that fetching a submodule needs.
pub fn for_submodule() -> Permissions {
    Permissions::from([("contents", "read")])
}

/// Returns the permissions that these writes need. `on_a_pull` says where the comments go.
pub fn for_actions(actions: &[Action], on_a_pull: bool) -> Permissions {
    actions
        .iter()
        .map(|action| (permission_for(action, on_a_pull), "write"))
        .collect()
}

fn permission_for(action: &Action, on_a_pull: bool) -> &'static str {
    match action {
        Action::Push { .. } => "contents",
        Action::SetStatus { .. } => "statuses",
        Action::Comment { .. } | Action::CloseIssue { .. } | Action::ReopenIssue { .. } => {
            if on_a_pull {
                "pull_requests"
            } else {
                "issues"
            }
        }
        Action::OpenPullRequest { .. }
        | Action::AddLabels { .. }
        | Action::RequestReviews { .. }
        | Action::StickyComment { .. }
        | Action::InlineComments { .. } => "pull_requests",
    }
}
