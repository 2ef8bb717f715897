//! Keeps one credential at hand, and renews it before it expires.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use tokio::time::timeout;
use tracing::{instrument::WithSubscriber, subscriber::NoSubscriber};

use super::credential::{Credential, Source};

const FETCH_TIME: Duration = Duration::from_secs(60);
/// A credential is given up this long before it expires at most, since a request takes time.
const LONGEST_MARGIN: Duration = Duration::from_secs(30);
/// After a renewal has failed, the old credential is used this long before the next try.
const PAUSE_AFTER_A_FAILURE: Duration = Duration::from_secs(5);
/// How many secrets are remembered. Older ones belong to credentials that have long expired.
const MAX_REMEMBERED: usize = 256;

/// A credential that renews itself while it is in use.
pub struct Renewal {
    source: Box<dyn Source>,
    /// The age at which a credential with no expiry is fetched again.
    refresh: Duration,
    held: Mutex<Option<Held>>,
    /// Whoever fetches has this lock, so calls that come together share one fetch.
    turn: Arc<tokio::sync::Mutex<()>>,
    secrets: Mutex<VecDeque<SecretString>>,
}

struct Held {
    credential: Arc<Credential>,
    renew_at: Timestamp,
    usable_until: Timestamp,
}

impl Renewal {
    /// Starts with no credential.
    pub fn new(source: Box<dyn Source>, refresh: Duration) -> Arc<Self> {
        Arc::new(Self {
            source,
            refresh,
            held: Mutex::default(),
            turn: Arc::default(),
            secrets: Mutex::default(),
        })
    }

    /// Returns a credential. It waits only if the last one has expired or has been refused.
    pub async fn get(self: &Arc<Self>) -> Result<Arc<Credential>> {
        if let Some((credential, is_due)) = self.usable() {
            if is_due && let Ok(turn) = self.turn.clone().try_lock_owned() {
                let renewal = self.clone();
                tokio::spawn(async move {
                    renewal.renew_early().await;
                    drop(turn);
                });
            }
            return Ok(credential);
        }

        let _turn = self.turn.lock().await;
        match self.usable() {
            Some((credential, _)) => Ok(credential),
            None => self.fetch().await,
        }
    }

    /// Returns a credential in place of the `refused` one, which others use until that has come.
    ///
    /// A worker can provoke a refusal, and must not make the calls of other runs wait.
    pub async fn replace(&self, refused: &Arc<Credential>) -> Result<Arc<Credential>> {
        let _turn = self.turn.lock().await;
        match self.usable() {
            Some((current, _)) if !Arc::ptr_eq(&current, refused) => Ok(current),
            _ => self.fetch().await,
        }
    }

    /// Returns the secrets of this credential and of those before it.
    pub fn secrets(&self) -> Vec<SecretString> {
        let secrets = self.secrets.lock().expect("no holder panics");
        secrets.iter().cloned().collect()
    }

    /// Returns the credential if it still works, and whether it is due for renewal.
    fn usable(&self) -> Option<(Arc<Credential>, bool)> {
        let now = Timestamp::now();
        let held = self.held();
        let held = held.as_ref().filter(|held| now < held.usable_until)?;
        Some((held.credential.clone(), now >= held.renew_at))
    }

    async fn renew_early(&self) {
        if let Err(error) = self.fetch().await {
            tracing::warn!("the model's credential is not renewed yet: {error:#}");
            if let Some(held) = self.held().as_mut() {
                held.renew_at = Timestamp::now() + PAUSE_AFTER_A_FAILURE;
            }
        }
    }

    async fn fetch(&self) -> Result<Arc<Credential>> {
        // The clouds' libraries log what they load, and that does not belong in the daemon's log.
        let fetching = self.source.fetch().with_subscriber(NoSubscriber::new());
        let fetched = timeout(FETCH_TIME, fetching).await;
        let credential = Arc::new(fetched.context("no credential came within a minute")??);
        self.remember(&credential.secrets);

        let now = Timestamp::now();
        let left = credential.expires.map(|end| end.duration_since(now));
        // One that seems to have expired already is tried anyway, since a clock may be wrong.
        let left = left.and_then(|left| Duration::try_from(left).ok());
        *self.held() = Some(Held {
            credential: credential.clone(),
            renew_at: now + left.map_or(self.refresh, |left| left / 2),
            usable_until: left.map_or(Timestamp::MAX, |left| {
                now + (left - LONGEST_MARGIN.min(left / 10))
            }),
        });
        Ok(credential)
    }

    fn remember(&self, new: &[SecretString]) {
        let is_new = |old: &SecretString| {
            let mut new = new.iter().map(ExposeSecret::expose_secret);
            new.any(|it| it == old.expose_secret())
        };
        let mut secrets = self.secrets.lock().expect("no holder panics");
        secrets.retain(|old| !is_new(old));
        secrets.extend(new.iter().cloned());

        let excess = secrets.len().saturating_sub(MAX_REMEMBERED);
        secrets.drain(..excess);
    }

    fn held(&self) -> MutexGuard<'_, Option<Held>> {
        self.held.lock().expect("no holder panics")
    }
}
