//! Reads the teams that have access to an organisation's repository on Gitea.

use std::collections::HashMap;

use http::StatusCode;
use serde::Deserialize;

use crate::forge::{
    error::Result,
    repository::Repository,
    rest::{
        client::Client,
        paging::{Layout, try_list},
        people::{User, logins},
    },
};

/// Gitea's answer to a request for the teams of a repository that a person owns.
const HAS_NO_TEAMS: StatusCode = StatusCode::METHOD_NOT_ALLOWED;

/// The teams of one repository, including those that have all of the organisation's repositories.
pub struct Teams {
    pub listed: Vec<Team>,
    /// No team can be missing from the list.
    pub is_complete: bool,
}

/// A team, and what it may do in the repository.
#[derive(Deserialize)]
pub struct Team {
    id: u64,
    pub name: String,
    /// The team's overall level, which says little if its rights are set by unit.
    permission: String,
    /// The level in each unit, such as `repo.code`.
    units_map: Option<HashMap<String, String>>,
    /// Only a server that can hide a team from people outside it has this field.
    visibility: Option<String>,
    /// The members' logins. Gitea shows them only to members and to the organisation's owners.
    #[serde(skip)]
    pub members: Option<Vec<String>>,
}

impl Team {
    /// Returns whether the members are administrators of the repository.
    pub fn administers(&self) -> bool {
        matches!(&*self.permission, "owner" | "admin")
    }

    /// Returns whether the members can push.
    pub fn pushes(&self) -> bool {
        let level = match &self.units_map {
            Some(units) => units.get("repo.code"),
            None => Some(&self.permission),
        };
        let writes_code =
            level.is_some_and(|level| matches!(&**level, "owner" | "admin" | "write"));

        self.administers() || writes_code
    }

    /// Returns whether this is the team of the organisation's owners.
    pub fn owns(&self) -> bool {
        self.permission == "owner"
    }

    /// Returns whether a person is a member, or `None` if Gitea does not show the members.
    pub fn has(&self, login: &str) -> Option<bool> {
        let members = self.members.as_ref()?;
        Some(members.iter().any(|member| member == login))
    }
}

impl Teams {
    /// Reads the repository's teams without their members. Returns `None` if a person owns it.
    pub async fn of(client: &Client, repo: &Repository) -> Result<Option<Self>> {
        let url = client.repo_url(repo, "teams");
        let listed: Vec<Team> = match try_list(client, url, Layout::Plain).await? {
            Ok(listed) => listed,
            Err(refusal) if refusal.status == HAS_NO_TEAMS => return Ok(None),
            Err(_) => Vec::new(),
        };

        let may_hide_teams = listed.iter().any(|team| team.visibility.is_some());
        let is_complete = listed.iter().any(Team::owns) && !may_hide_teams;
        Ok(Some(Self {
            listed,
            is_complete,
        }))
    }

    /// Returns whether the permission `write` proves that a person can push.
    ///
    /// Some versions also give that permission to a team that writes to issues, and not to code.
    pub fn write_means_push(&self) -> bool {
        let misleads = |team: &Team| team.permission == "write" && !team.pushes();
        // The owners' team is in every list that Gitea has not cut short.
        self.listed.iter().any(Team::owns) && !self.listed.iter().any(misleads)
    }

    /// Reads the members of each team whose members Gitea shows to this account.
    pub async fn read_members(&mut self, client: &Client) -> Result<()> {
        for team in &mut self.listed {
            let url = client.account.url(&format!("teams/{}/members", team.id));
            let members = try_list::<User>(client, url, Layout::Plain).await?;
            team.members = members.ok().map(logins);
        }
        Ok(())
    }
}

/// Returns whether an organisation owns the repository, and not a person.
pub async fn belongs_to_an_organisation(client: &Client, repo: &Repository) -> Result<bool> {
    let reply = client.get(client.repo_url(repo, "teams")).await?;
    Ok(reply.status != HAS_NO_TEAMS)
}
