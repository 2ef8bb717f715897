//! Works out whether a person can push to an organisation's repository, from what Gitea shows.
//!
//! A person can be assigned to an issue for one of two reasons: they are a collaborator who can
//! push, or they are in one of the repository's teams. Gitea often hides who is in a team. The
//! answer is still certain if every reason that remains possible leads to the same answer.

use super::teams::{Team, Teams};
use crate::domain::facts::Access;

/// What Gitea says about one person.
pub struct Evidence<'a> {
    pub login: &'a str,
    /// The person's overall permission, which only an administrator may ask for.
    pub permission: Option<String>,
    /// The person can be assigned to an issue.
    pub is_assignable: bool,
    /// The person has been added to the repository itself, at any level.
    pub is_a_collaborator: bool,
    /// Whether the person owns the organisation, if Gitea says.
    pub is_an_owner: Option<bool>,
}

impl Evidence<'_> {
    /// Returns the person's access. It is never `Writer` unless the evidence leaves no doubt.
    pub fn weigh(&self, teams: &Teams) -> Access {
        if self.is_shown_to_push(teams) {
            return Access::Writer;
        }
        if !self.is_assignable {
            return Access::Stranger;
        }

        let possible = teams.listed.iter().filter(|team| self.may_be_in(team));
        let (pushing, others): (Vec<_>, Vec<_>) = possible.partition(|team| team.pushes());
        let may_push_directly = self.is_a_collaborator && self.permission.is_none();
        let may_push = may_push_directly || !pushing.is_empty();

        let has_no_other_reason = others.is_empty() && teams.is_complete;
        let is_accounted_for = !others.is_empty() || teams.is_complete;
        if may_push && has_no_other_reason {
            Access::Writer
        } else if !may_push && is_accounted_for {
            Access::Stranger
        } else {
            Access::Unknown(self.name_the_missing_rights(&pushing))
        }
    }

    fn is_shown_to_push(&self, teams: &Teams) -> bool {
        let is_in_a_pushing_team = teams
            .listed
            .iter()
            .any(|team| team.pushes() && team.has(self.login) == Some(true));

        let has_the_permission = match self.permission.as_deref() {
            Some("owner" | "admin") => true,
            Some("write") => self.is_a_collaborator || teams.write_means_push(),
            _ => false,
        };

        has_the_permission || is_in_a_pushing_team || self.is_an_owner == Some(true)
    }

    fn may_be_in(&self, team: &Team) -> bool {
        // The person's permission would have shown a team of administrators.
        let is_no_administrator = team.administers() && self.permission.is_some();
        let is_no_owner = team.owns() && self.is_an_owner == Some(false);

        team.has(self.login) != Some(false) && !is_no_administrator && !is_no_owner
    }

    /// `hidden` are the teams that can push, and that the person may or may not be in.
    fn name_the_missing_rights(&self, hidden: &[&Team]) -> String {
        let mut steps = vec!["Give Cordon's token the scope `read:organization`".to_owned()];

        let to_join = hidden.iter().filter(|team| !team.administers());
        let names: Vec<_> = to_join.map(|team| &*team.name).collect();
        if !names.is_empty() {
            steps.push(format!(
                "add its account to these teams: {}",
                names.join(", ")
            ));
        }

        let needs_an_administrator =
            self.is_a_collaborator || hidden.iter().any(|team| team.administers());
        if needs_an_administrator && self.permission.is_none() {
            steps.push("make its account an administrator of the repository".into());
        } else if names.is_empty() {
            steps.push("add its account to the teams that can push".into());
        }

        format!(
            "Gitea does not tell Cordon whether {} can push. {}",
            self.login,
            steps.join(", and ")
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Makes a team with an overall level and a level for code, whose members are hidden.
    fn team(permission: &str, code: &str) -> Team {
        let units = json!({ "repo.code": code });
        let fields = json!({ "id": 1, "name": code, "permission": permission, "units_map": units });
        serde_json::from_value(fields).unwrap()
    }

    /// Weighs somebody who can be assigned, and who is no collaborator.
    fn weigh(permission: Option<&str>, mut listed: Vec<Team>, is_complete: bool) -> Access {
        listed.push(team("owner", "owner"));
        let evidence = Evidence {
            login: "ann",
            permission: permission.map(String::from),
            is_assignable: true,
            is_a_collaborator: false,
            is_an_owner: None,
        };
        evidence.weigh(&Teams {
            listed,
            is_complete,
        })
    }

    #[test]
    fn a_team_that_writes_only_to_issues_makes_no_writer() {
        let triage = || vec![team("write", "none")];

        assert_eq!(weigh(Some("write"), triage(), true), Access::Stranger);
        assert!(matches!(weigh(None, triage(), true), Access::Unknown(_)));
    }

    #[test]
    fn nobody_is_taken_for_a_writer_while_a_team_could_be_missing() {
        let developers = || vec![team("read", "write")];

        assert_eq!(weigh(None, developers(), true), Access::Writer);
        assert!(matches!(
            weigh(None, developers(), false),
            Access::Unknown(_)
        ));
    }
}
