//! Finds out who can write to a repository on Gitea.

use http::StatusCode;
use serde_json::Value;

use crate::forge::{
    error::{Error, Result},
    repository::Repository,
    rest::{
        client::Client,
        json::text,
        paging::list,
        people::{User, ask_permission, person},
    },
};

/// Returns whether a person has write access to the repository.
pub async fn can_write(client: &Client, repo: &Repository, login: &str) -> Result<bool> {
    let reply = ask_permission(client, repo, login).await?;

    match reply.status {
        StatusCode::NOT_FOUND => Ok(false),
        // Only an administrator may ask for another user's permission.
        StatusCode::FORBIDDEN => is_an_assignable_writer(client, repo, login).await,
        _ => {
            let answer: Value = reply.json()?;
            let permission = text(&answer["permission"]);
            Ok(matches!(permission, "owner" | "admin" | "write"))
        }
    }
}

/// Goes by who can be assigned to an issue, which in a person's repository is who can write.
///
/// Fails for an organisation's repository, whose readers can be assigned too.
async fn is_an_assignable_writer(client: &Client, repo: &Repository, login: &str) -> Result<bool> {
    // Only a person's repository has no teams.
    let teams = client.get(client.repo_url(repo, "teams")).await?;
    if teams.status != StatusCode::METHOD_NOT_ALLOWED {
        return Err(Error::Unusable(
            "Gitea tells only an administrator who can write to an organisation's repository. \
             Make the token's account an administrator of the repository"
                .into(),
        ));
    }

    let assignees: Vec<User> = list(client, client.repo_url(repo, "assignees")).await?;
    let mut logins = assignees.into_iter().filter_map(|user| person(Some(user)));
    Ok(logins.any(|assignee| assignee == login))
}
