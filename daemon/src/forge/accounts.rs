//! Connects each configured repository to its forge. Only this file knows every forge.

use std::sync::Arc;

use anyhow::Result;
use url::Url;

use super::{
    gitea::{self, Gitea},
    github::{self, GitHub},
    ledger::Ledger,
    local::Local,
    rest::account::Account,
    traits::Forge,
};
use crate::config::{Dialect, ForgeApi, Repo, Source};

/// The accounts that the daemon has at forges.
///
/// Repositories with the same account share its rate limit and its pace of writes. Keep this
/// value across a reload, so that the reload resets neither.
#[derive(Clone, Default)]
pub struct Accounts(Vec<(ForgeApi, Arc<Account>)>);

impl Accounts {
    /// Returns the forge of a repository. No request is sent yet.
    pub fn connect(&mut self, repo: &Repo, ledger: &Arc<dyn Ledger>) -> Result<Arc<dyn Forge>> {
        let api = match &repo.source {
            Source::Local(path) => return Ok(Arc::new(Local::at(path.clone()))),
            Source::Forge { api, .. } => api,
        };

        match api.dialect() {
            Dialect::GitHub => {
                let account = self.find_or_open(api, github::open_account)?;
                Ok(Arc::new(GitHub::new(&account, api, repo, ledger)))
            }
            Dialect::Gitea => {
                let account = self.find_or_open(api, gitea::open_account)?;
                Ok(Arc::new(Gitea::new(&account, api, repo)?))
            }
        }
    }

    fn find_or_open(
        &mut self,
        api: &ForgeApi,
        open: fn(&Url) -> Result<Account>,
    ) -> Result<Arc<Account>> {
        for (known, account) in &self.0 {
            if known.url == api.url && known.identity == api.identity {
                return Ok(account.clone());
            }
        }

        let account = Arc::new(open(&api.url)?);
        self.0.push((api.clone(), account.clone()));
        Ok(account)
    }
}
