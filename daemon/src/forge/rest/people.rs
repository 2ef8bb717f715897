//! The users that replies name, and the requests about them.

use serde::Deserialize;
use url::form_urlencoded;

use super::{client::Client, reply::Reply};
use crate::{
    domain::facts::Person,
    forge::{
        error::{Error, Result},
        repository::Repository,
    },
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

/// Returns the person who has a login, or `None` for `ghost`, who stands for a deleted account.
pub fn person_with_login(login: String) -> Person {
    if login.eq_ignore_ascii_case("ghost") {
        return None;
    }
    Some(login)
}

/// Returns the id of the user whose token the client carries.
pub async fn own_id(client: &Client) -> Result<i64> {
    let user: User = client.get(client.account.url("user")).await?.json()?;

    user.id
        .ok_or_else(|| Error::unavailable("the forge does not say whose token this is"))
}

/// Asks what permission a person has in a repository. Forges differ in what the reply means.
pub async fn ask_permission(client: &Client, repo: &Repository, login: &str) -> Result<Reply> {
    let login: String = form_urlencoded::byte_serialize(login.as_bytes()).collect();
    let url = client.repo_url(repo, &format!("collaborators/{login}/permission"));

    client.get(url).await
}
