//! A run's gateway, from the runner's side: its token, its spend and its evidence.

use std::{fs, io, sync::Arc};

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use super::{Repo, Runner};
use crate::{
    domain::{
        ids::{Digest, RunId, StepId},
        job::{Event, Job},
        sandbox::StepSpec,
    },
    gateway::{Evidence, Gateway, Note, Proxy, Routes},
    os::{files::blocking, outbound::HOST_PROXY},
    sandbox::Connections,
    store,
};

pub struct Session<'a> {
    runner: &'a Runner,
    job: &'a Job,
    step: StepId,
    gateway: Arc<Gateway>,
    notes: mpsc::UnboundedReceiver<Note>,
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

    /// `None` if the step has no model, proxy or route.
    pub(super) async fn open_session<'a>(
        &'a self,
        repo: &Repo,
        job: &'a Job,
        step: StepId,
        spec: &StepSpec,
    ) -> Result<Option<Session<'a>>> {
        // Their connections went with the last daemon.
        for request in &job.progress.gateway.held {
            self.lapse(job, request.id.clone()).await?;
        }
        let run = job.run();
        let model = match repo.provider.clone().filter(|_| spec.model.is_some()) {
            Some(provider) => Some((
                provider,
                fs::read_to_string(self.layout.token_digest(run))?.try_into()?,
            )),
            None => None,
        };
        let proxy = spec
            .confinement
            .allowlist()
            .map(|rules| Proxy::new(rules.into(), &HOST_PROXY));
        let routes = repo
            .routes
            .iter()
            .filter(|service| spec.confinement.routes().contains(&service.route.name));
        let routes: Vec<_> = routes.cloned().collect();
        if model.is_none() && proxy.is_none() && routes.is_empty() {
            return Ok(None);
        }
        let evidence = Evidence::open(&self.layout.evidence(step))?;
        let spent = self
            .store
            .spend_of(run.job, Some(run.number))
            .await?
            .unwrap_or_default();
        let (sender, notes) = mpsc::unbounded_channel();
        let gateway = Gateway::new(
            model,
            proxy,
            Routes::new(routes, spec.tier.lets_routes_write()),
            evidence,
            spent.tokens,
            sender,
        );
        grant(&gateway, job);
        Ok(Some(Session {
            runner: self,
            job,
            step,
            gateway,
            notes,
        }))
    }

    async fn keep(&self, job: &Job, note: Note) -> store::Result<()> {
        match note {
            Note::Spend(at, spend) => self.store.add_spend(job, at, spend).await,
            Note::Held {
                request,
                body,
                answer,
            } => self.hold_write(job, request, body, answer).await,
            Note::WaitEnded { id, .. } => self.lapse(job, id).await,
            Note::Denied(destination) => self.record(job, Event::Denied { destination }).await,
        }
    }
}

fn grant(gateway: &Gateway, job: &Job) {
    if let Some(proxy) = &gateway.proxy {
        proxy.grant(
            job.progress
                .gateway
                .allowed
                .iter()
                .filter_map(|destination| destination.parse().ok())
                .collect(),
        );
    }
}

impl Session<'_> {
    /// Returns when the run has spent its budget.
    pub async fn serve(&mut self, listener: Connections) -> Result<()> {
        let keep_books = async {
            let mut changes = self.runner.store.changes();
            changes.mark_changed();
            loop {
                tokio::select! {
                    Some(note) = self.notes.recv() => self.runner.keep(self.job, note).await?,
                    _ = changes.changed(), if self.gateway.proxy.is_some() => {
                        grant(&self.gateway, &self.runner.store.job(self.job.id).await?)
                    }
                    else => return Ok(()),
                }
            }
        };
        tokio::select! {
            Err(error) = self.gateway.serve(listener) => Err(error).context("the gateway failed"),
            kept = keep_books => kept,
            () = self.gateway.exhausted.cancelled() => Ok(()),
        }
    }

    pub async fn close(mut self) -> Result<Closing> {
        self.gateway.close().await;
        while let Ok(note) = self.notes.try_recv() {
            self.runner.keep(self.job, note).await?;
        }
        let gateway = self.gateway.clone();
        let evidence = blocking(move || gateway.evidence.seal())
            .await
            .context("cannot write the evidence")?;
        self.runner.store.note_evidence(self.step, evidence).await?;
        Ok(Closing {
            over_budget: self.gateway.exhausted.is_cancelled(),
            outage: self.gateway.outage(),
        })
    }
}
