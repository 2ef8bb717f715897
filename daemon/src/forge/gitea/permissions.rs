//! Finds out who can push to a repository on Gitea.
//!
//! No single request says so. Only an administrator may ask for a person's permission, and the
//! answer leaves out what a team grants by unit. So the teams are read too.

use http::StatusCode;
use serde::Deserialize;

use super::{evidence::Evidence, teams::Teams};
use crate::{
    domain::facts::Access,
    forge::{
        error::Result,
        repository::Repository,
        rest::{
            client::{Client, path_segment},
            paging::list,
            people::{Permission, User, ask_permission, logins, own_id},
        },
    },
};

/// Returns whether a person can push to the repository.
pub async fn access(client: &Client, repo: &Repository, login: &str) -> Result<Access> {
    let permission = permission(client, repo, login).await?;
    if matches!(permission.as_deref(), Some("owner" | "admin")) {
        return Ok(Access::Writer);
    }

    let Some(mut teams) = Teams::of(client, repo).await? else {
        // In a person's repository, those who can be assigned to an issue are those who can push.
        let can_push = match permission {
            Some(permission) => permission == "write",
            None => is_assignable(client, repo, login).await?,
        };
        return Ok(Access::known(can_push));
    };
    if permission.as_deref() == Some("write") && teams.write_means_push() {
        return Ok(Access::Writer);
    }

    teams.read_members(client).await?;
    let is_assignable = is_assignable(client, repo, login).await?;
    let evidence = gather(client, repo, login, permission, is_assignable).await?;
    Ok(evidence.weigh(&teams))
}

/// Returns the reason, if there is anybody of whom Gitea does not tell whether they can push.
pub async fn hidden_access(client: &Client, repo: &Repository) -> Result<Option<String>> {
    let Some(mut teams) = Teams::of(client, repo).await? else {
        return Ok(None);
    };
    teams.read_members(client).await?;

    // Only those who can be assigned are ever in doubt.
    let own_id = own_id(client).await?;
    let mut others = assignees(client, repo).await?;
    others.retain(|user| user.id != Some(own_id));

    for login in logins(others) {
        let permission = permission(client, repo, &login).await?;
        let evidence = gather(client, repo, &login, permission, true).await?;
        if let Access::Unknown(why) = evidence.weigh(&teams) {
            return Ok(Some(why));
        }
    }
    Ok(None)
}

/// Asks the questions about one person that can still change the answer.
async fn gather<'a>(
    client: &Client,
    repo: &Repository,
    login: &'a str,
    permission: Option<String>,
    is_assignable: bool,
) -> Result<Evidence<'a>> {
    let mut evidence = Evidence {
        login,
        permission,
        is_assignable,
        is_a_collaborator: false,
        is_an_owner: None,
    };

    if is_assignable {
        evidence.is_a_collaborator = is_a_collaborator(client, repo, login).await?;
        if evidence.permission.is_none() {
            evidence.is_an_owner = is_an_owner(client, repo, login).await?;
        }
    }
    Ok(evidence)
}

/// Returns a person's overall permission, or `None` if this account may not ask.
async fn permission(client: &Client, repo: &Repository, login: &str) -> Result<Option<String>> {
    let reply = ask_permission(client, repo, login).await?;

    match reply.status {
        StatusCode::FORBIDDEN => Ok(None),
        StatusCode::NOT_FOUND => Ok(Some("none".into())),
        _ => Ok(Some(reply.json::<Permission>()?.permission)),
    }
}

async fn assignees(client: &Client, repo: &Repository) -> Result<Vec<User>> {
    list(client, client.repo_url(repo, "assignees")).await
}

async fn is_assignable(client: &Client, repo: &Repository, login: &str) -> Result<bool> {
    let assignees = logins(assignees(client, repo).await?);
    Ok(assignees.iter().any(|assignee| assignee == login))
}

async fn is_a_collaborator(client: &Client, repo: &Repository, login: &str) -> Result<bool> {
    let path = format!("collaborators/{}", path_segment(login));
    let reply = client.get(client.repo_url(repo, &path)).await?;

    Ok(reply.status.is_success())
}

/// Returns whether a person owns the organisation, or `None` if this account may not ask.
async fn is_an_owner(client: &Client, repo: &Repository, login: &str) -> Result<Option<bool>> {
    #[derive(Deserialize)]
    struct Standing {
        is_owner: bool,
    }

    let path = format!(
        "users/{}/orgs/{}/permissions",
        path_segment(login),
        repo.owner()
    );
    let reply = client.get(client.account.url(&path)).await?;
    if !reply.status.is_success() {
        return Ok(None);
    }
    Ok(Some(reply.json::<Standing>()?.is_owner))
}
