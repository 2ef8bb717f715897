//! The users that replies name, and the requests about them.

use serde::Deserialize;

use super::{
    client::{Client, path_segment},
    reply::Reply,
};
use crate::{
    domain::facts::Person,
    forge::{error::Result, repository::Repository},
};

/// The end of a bot's login. No person's login can have it.
pub const BOT_SUFFIX: &str = "[bot]";

/// A user in a reply. Every field is optional, since real replies lack some that schemas require.
#[derive(Deserialize)]
pub struct User {
    /// The user's number. It is signed, because a deleted user may have -1.
    pub id: Option<i64>,
    login: Option<String>,
    r#type: Option<String>,
}

impl User {
    /// Returns whether the user's type or login shows a bot.
    pub fn is_a_bot(&self) -> bool {
        let login = self.login.as_deref().unwrap_or_default();
        self.r#type.as_deref() == Some("Bot") || login.ends_with(BOT_SUFFIX)
    }
}

/// Returns the person that a reply names, or `None` if the account was deleted.
pub fn person(user: Option<User>) -> Person {
    person_with_login(user?.login?)
}

/// Returns the logins of the users in a reply, without deleted accounts.
pub fn logins(users: Vec<User>) -> Vec<String> {
    users
        .into_iter()
        .filter_map(|user| person(Some(user)))
        .collect()
}

/// Returns the person who has a login, or `None` for `ghost`, who stands for a deleted account.
pub fn person_with_login(login: String) -> Person {
    if login.eq_ignore_ascii_case("ghost") {
        return None;
    }
    Some(login)
}

/// Returns the id of the user whose token the client carries.
pub async fn own_id(client: &Client) -> Result<i64> {
    id_at(client, "user").await
}

/// Returns the id of the user whom the API describes at `path`.
pub async fn id_at(client: &Client, path: &str) -> Result<i64> {
    let reply = client.get(client.account.url(path)).await?;
    let user: User = reply.json()?;

    user.id
        .ok_or_else(|| reply.unexpected("missing field `id`"))
}

/// The reply to [`ask_permission`].
#[derive(Deserialize)]
pub struct Permission {
    /// The level of access, such as `read`, `write` or `admin`.
    pub permission: String,
}

/// Asks what permission a person has in a repository. Forges differ in what the reply means.
pub async fn ask_permission(client: &Client, repo: &Repository, login: &str) -> Result<Reply> {
    let login = path_segment(login);
    let url = client.repo_url(repo, &format!("collaborators/{login}/permission"));

    client.get(url).await
}
