//! Signs in to one repository on GitHub, with a personal token or as an App.

use std::sync::Arc;

use super::app::{credentials::App, installation::Installation, permissions::Permissions};
use crate::{
    config::Identity,
    forge::{
        error::Result,
        ledger::Ledger,
        repository::Repository,
        rest::{
            account::Account, client::Client, credential::PersonalToken, description::Description,
        },
    },
    git::Remote,
};

const APP_CANNOT_WRITE: &str = "the App cannot write. Give it write access to contents, issues, \
    pull requests and, for reviews, commit statuses";

/// The access that Cordon has to one repository.
pub struct Connection {
    /// The repository's name, as the config has it.
    pub name: String,
    /// The client for reads. Under an App, its token cannot write.
    pub client: Client,
    /// The App's installation, or `None` under a personal token.
    pub installation: Option<Arc<Installation>>,
}

impl Connection {
    /// Returns a connection to the repository `name`. An App's installation must grant `needs`.
    pub fn new(
        account: &Arc<Account>,
        identity: &Identity,
        name: &str,
        needs: Permissions,
        ledger: &Arc<dyn Ledger>,
    ) -> Self {
        match identity {
            Identity::Token(token) => Self {
                name: name.into(),
                client: Client::new(account, Arc::new(PersonalToken(token.clone()))),
                installation: None,
            },
            Identity::App { id, private_key } => {
                let app = App {
                    id: *id,
                    private_key: private_key.clone(),
                };
                let installation = Arc::new(Installation::new(account, app, name, needs, ledger));

                Self {
                    name: name.into(),
                    client: Client::new(account, installation.clone()),
                    installation: Some(installation),
                }
            }
        }
    }

    /// Returns the repository as it is now.
    pub async fn describe(&self) -> Result<Repository> {
        let description = Description::fetch(&self.client, &self.name).await?;

        let read_only = match &self.installation {
            // The description was read with a token that only reads, so the installation is asked.
            Some(installation) if !description.is_archived() => {
                let lacks_permissions = installation.lacks_permissions().await?;
                lacks_permissions.then_some(APP_CANNOT_WRITE)
            }
            _ => description.read_only_reason(),
        };

        description.into_repository(&self.client, read_only).await
    }

    /// Returns the client for writes. Under an App, it carries the token that `repo` was given.
    pub fn writing_client(&self, repo: &Repository) -> Client {
        if let Some(installation) = &self.installation
            && let Remote::Http { token, .. } = &repo.remote
        {
            let credential = Arc::new(installation.credential(token));
            return self.client.with_credential(credential);
        }
        self.client.clone()
    }
}
