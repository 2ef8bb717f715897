//! The `[github]` table.

use std::time::Duration;

use url::Url;

use super::{
    GitHubApi, Identity, Secret,
    reader::{Place, Table, fault},
    values,
};

#[derive(Default)]
pub struct GitHubKeys {
    url: Option<Url>,
    identity: Option<Identity>,
    write_interval: Option<Duration>,
}

impl GitHubKeys {
    pub fn read(mut table: Table<'_>, inherited: &Self) -> Self {
        let (token, app) = (Secret::named(&mut table, "token"), app(table.table("app")));
        if let (Some(token), Some(_)) = (&token, &app) {
            table.report(fault("is not used beside `app`", "Remove one of them.").at(&token.place));
        }
        let keys = Self {
            url: table
                .value("api_url", values::api_url)
                .or(inherited.url.clone()),
            identity: app
                .or(token.map(Identity::Token))
                .or(inherited.identity.clone()),
            write_interval: table
                .value("write_interval", |value| {
                    values::duration(value, Duration::ZERO)
                })
                .or(inherited.write_interval),
        };
        table.finish();
        keys
    }

    pub fn resolve(self, repo: &Place) -> GitHubApi {
        let place = Place {
            line: repo.line,
            key: "github.token".into(),
        };
        GitHubApi {
            url: self
                .url
                .unwrap_or_else(|| "https://api.github.com".parse().expect("a valid URL")),
            identity: self
                .identity
                .unwrap_or_else(|| Identity::Token(Secret::in_variable("GITHUB_TOKEN", place))),
            write_interval: self.write_interval.unwrap_or(Duration::from_secs(1)),
        }
    }
}

fn app(mut table: Table<'_>) -> Option<Identity> {
    let (id, private_key) = (
        table.value("id", |value| values::number(value, 1..=i64::MAX as u64)),
        Secret::named(&mut table, "private_key"),
    );
    table.finish();
    for (key, is_set) in [("id", id.is_some()), ("private_key", private_key.is_some())] {
        if table.is_present() && !is_set {
            table.missing(
                &format!("github.app.{key}"),
                r#"Write app = { id = 1234, private_key = { file = "app.pem" } }."#,
            );
        }
    }
    Some(Identity::App {
        id: id?,
        private_key: private_key?,
    })
}
