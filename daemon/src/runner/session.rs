//! A run's gateway, from the runner's side: its token, its spend and its evidence.

use std::{fs, io, sync::Arc};

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::sync::mpsc;

use super::{Repo, Runner};
use crate::{
    domain::{
        ids::{Digest, RunId},
        job::Job,
        spend::Spend,
    },
    files::blocking,
    gateway::{Evidence, Gateway},
    sandbox::Executor,
};

pub struct Session<'a> {
    runner: &'a Runner,
    job: &'a Job,
    gateway: Arc<Gateway>,
    ledger: mpsc::UnboundedReceiver<(Timestamp, Spend)>,
}

/// How the gateway saw the run end.
#[derive(Default)]
pub struct Closing {
    pub over_budget: bool,
    pub outage: Option<String>,
}

impl Runner {
    /// Only its digest is kept, which is enough for a later daemon to take the run up.
    pub(super) fn mint_token(&self, run: RunId) -> io::Result<String> {
        let mut random = [0; 24];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        let token = format!("cordon-run-{}", hex::encode(random));
        fs::write(self.layout.token_digest(run), Digest::of(&token).as_str())?;
        Ok(token)
    }

    /// `None` if the repository has no model.
    pub(super) async fn open_session<'a>(&'a self, repo: &Repo, job: &'a Job) -> Result<Option<Session<'a>>> {
        let Some(provider) = repo.provider.clone() else { return Ok(None) };
        let run = job.run();
        let token = fs::read_to_string(self.layout.token_digest(run))?.try_into()?;
        let evidence = Evidence::open(&self.layout.evidence(run.agent()))?;
        let spent = self.store.spend_of(run.job, Some(run.number)).await?.unwrap_or_default();
        let (sender, ledger) = mpsc::unbounded_channel();
        Ok(Some(Session {
            runner: self,
            job,
            gateway: Gateway::new(provider, token, evidence, spent.tokens, sender),
            ledger,
        }))
    }
}

impl Session<'_> {
    /// Returns when the run has spent its budget.
    pub async fn serve(&mut self, executor: &dyn Executor) -> Result<()> {
        let listener = executor.gateway(self.job.run().agent()).context("cannot open the gateway")?;
        let keep_books = async {
            while let Some((at, spend)) = self.ledger.recv().await {
                self.runner.store.add_spend(self.job, at, spend).await?;
            }
            Ok(())
        };
        tokio::select! {
            Err(error) = self.gateway.serve(listener) => Err(error).context("the gateway failed"),
            kept = keep_books => kept,
            () = self.gateway.exhausted.cancelled() => Ok(()),
        }
    }

    pub async fn close(mut self) -> Result<Closing> {
        self.gateway.close().await;
        while let Ok((at, spend)) = self.ledger.try_recv() {
            self.runner.store.add_spend(self.job, at, spend).await?;
        }
        let gateway = self.gateway.clone();
        let evidence =
            blocking(move || gateway.evidence.seal()).await.context("cannot write the evidence")?;
        self.runner.store.note_evidence(self.job.run().agent(), evidence).await?;
        Ok(Closing { over_budget: self.gateway.exhausted.is_cancelled(), outage: self.gateway.outage() })
    }
}
