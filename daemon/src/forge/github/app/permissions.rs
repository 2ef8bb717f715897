//! The least permissions that each piece of an App's work needs.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{config::Workflow, domain::plan::Action};

/// The level, `read` or `write`, of each permission that GitHub names.
pub type Permissions = BTreeMap<&'static str, &'static str>;

/// An installation's id, and the permissions that its owner has granted.
#[derive(Clone, Deserialize)]
pub struct Grant {
    pub id: u64,
    #[serde(default)]
    permissions: BTreeMap<String, String>,
}

impl Grant {
    /// Returns whether a token may be given the permission `name` at this level.
    pub fn allows(&self, name: &str, level: &str) -> bool {
        let granted = self.permissions.get(name);
        granted.is_some_and(|granted| granted == "write" || granted == level)
    }
}

/// Returns whether the rest of the work can go on without this permission.
///
/// No token can be minted with more than the installation grants, so these are then left out.
pub fn is_dispensable(name: &str) -> bool {
    matches!(name, "actions" | "checks" | "members" | "statuses")
}

/// Returns what an installation should grant for a repository with this workflow.
pub fn for_workflow(workflow: &Workflow) -> Permissions {
    let mut needs = Permissions::from([
        ("contents", "write"),
        ("issues", "write"),
        ("pull_requests", "write"),
    ]);

    // A reviser is shown the checks that failed, and their logs.
    if workflow.revise.rounds > 0 {
        needs.insert("actions", "read");
        needs.insert("checks", "read");
        needs.insert("statuses", "read");
    }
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
    let mut needs = Permissions::new();
    for action in actions {
        needs.insert(permission_for(action, on_a_pull), "write");
        // The address of a comment does not show whether the comment is on a pull request.
        if matches!(action, Action::React { .. }) {
            needs.insert("issues", "write");
        }
        if let Some(name) = read_permission_for(action) {
            needs.entry(name).or_insert("read");
        }
    }
    needs
}

/// Returns the permission with which GitHub looks up what a write refers to, if it needs one.
fn read_permission_for(action: &Action) -> Option<&'static str> {
    let is_a_team = |name: &String| name.contains('/');

    match action {
        Action::OpenPullRequest { .. } => Some("contents"),
        Action::RequestReviews { reviewers, .. } if reviewers.iter().any(is_a_team) => {
            Some("members")
        }
        _ => None,
    }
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
        | Action::Reply { .. }
        | Action::React { .. }
        | Action::InlineComments { .. } => "pull_requests",
    }
}
