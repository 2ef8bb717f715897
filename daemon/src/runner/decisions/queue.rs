//! The decisions about the daemon as a whole: pause, resume and reload.

use super::{
    common::Decisions,
    error::{DecisionError, Result},
};
use crate::store::Actor;

impl Decisions {
    /// Lets no new run start in one repository, or in any. Running ones go on.
    pub async fn pause(&self, actor: Actor, repo: Option<&str>) -> Result<()> {
        let name = self.configured_name(repo)?;
        Ok(self.shared.store.set_paused(actor, name, true).await?)
    }

    /// Ends a pause, and any wait for the model's provider.
    ///
    /// With no repository named, this also lifts `stop-all`.
    pub async fn resume(&self, actor: Actor, repo: Option<&str>) -> Result<()> {
        let name = self.configured_name(repo)?;
        if name.is_none() && self.shared.stop.is_set() {
            self.stop_all.lift(actor.clone()).await.map_err(|error| {
                DecisionError::NotNow(format!(
                    "cannot lift the stop: {error:#}\nCheck the state directory."
                ))
            })?;
            // A daemon that started during the stop has looked at no repository yet.
            self.intake.poll_all().await;
        }

        for repo in &self.shared.config.settings().repos {
            if name.as_ref().is_none_or(|name| *name == repo.config.name) {
                repo.set_outage(None);
            }
        }
        if name.is_none() {
            let settings = self.shared.config.settings();
            settings.providers.standings().for_each(|it| it.end_block());
        }
        Ok(self.shared.store.set_paused(actor, name, false).await?)
    }

    /// Reads the config's file again. After an error, the old config stands.
    pub async fn reload(&self, actor: Actor) -> anyhow::Result<()> {
        self.shared.config.reload(actor).await?;
        // The sweep revokes the tokens of the repositories that were replaced.
        self.shared.wake_sweeper.notify_one();
        Ok(())
    }

    fn configured_name(&self, repo: Option<&str>) -> Result<Option<String>> {
        match repo {
            Some(repo) => Ok(Some(self.repo_named(repo)?.config.name.clone())),
            None => Ok(None),
        }
    }
}
