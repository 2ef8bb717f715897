//! A step's gateway, from the runner's side: its token, its spend, its held writes and its
//! evidence.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tokio::{fs, sync::mpsc, time::sleep};

use crate::{
    domain::{
        ids::{Digest, StepId},
        job::{Event, Job, held_write::HeldWrite},
        policy::spend::Limit,
        sandbox::StepSpec,
    },
    gateway::{Evidence, Funds, Gateway, GatewayEvent, Obstacle, Proxy, Routes, Spender},
    os::{files::blocking, host_proxy::HOST_PROXY},
    runner::pipeline::context::RunContext,
    sandbox::Connections,
    store::{self, Actor, AuditEvent},
};

/// How often a step looks whether it waits for its provider.
const WAIT_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// The gateway of one step, and the link between that gateway and the store.
pub struct GatewaySession<'a> {
    run: &'a RunContext<'a>,
    step: StepId,
    gateway: Arc<Gateway>,
    events: mpsc::UnboundedReceiver<GatewayEvent>,
    /// The end of a wait that is being recorded. That can take long enough to be cancelled.
    unrecorded_wait: Option<(String, bool)>,
}

/// What the gateway knows about the end of a step.
#[derive(Default)]
pub struct GatewayOutcome {
    /// The limit of the budget that stopped the step, if one did.
    pub over_budget: Option<Limit>,
    /// What was wrong with the model's provider or the host's proxy, if the latest call to either
    /// failed through its fault.
    pub outage: Option<String>,
    /// What else kept the step from the destinations that it asked for.
    pub obstacles: Vec<Obstacle>,
}

/// Makes up the token that opens the model route of one step, and of no other step.
///
/// Only the token's digest is kept. That is enough for a later daemon to adopt the step.
pub async fn mint_model_token(run: &RunContext<'_>, step: StepId) -> io::Result<String> {
    let mut random = [0; 24];
    getrandom::fill(&mut random).map_err(io::Error::other)?;
    let token = format!("cordon-run-{}", hex::encode(random));

    fs::write(
        run.shared.layout.token_digest(step),
        Digest::of(&token).as_str(),
    )
    .await?;
    Ok(token)
}

impl<'a> GatewaySession<'a> {
    /// Makes the step's gateway. Returns `None` if the step has no model, proxy or route.
    pub async fn open(
        run: &'a RunContext<'a>,
        step: StepId,
        spec: &StepSpec,
    ) -> Result<Option<Self>> {
        let RunContext {
            shared, repo, job, ..
        } = run;
        // The connections of these writes went with the last daemon.
        for request in &job.progress.gateway.held {
            shared
                .held_writes
                .end_wait(job.id, request.id.clone(), false)
                .await?;
        }

        let model = match repo.model_for(spec.kind) {
            Some(provider) if spec.model.is_some() => {
                let token_digest = fs::read_to_string(shared.layout.token_digest(step)).await?;
                let funds = funds_of(run, step).await?;
                Some((provider.clone(), token_digest.try_into()?, funds))
            }
            _ => None,
        };
        let allowlist = spec.confinement.allowlist();
        let proxy = allowlist.map(|rules| Proxy::new(rules.into(), &HOST_PROXY));
        let mut routes = repo.routes.clone();
        routes.retain(|service| spec.confinement.routes().contains(&service.route.name));
        if model.is_none() && proxy.is_none() && routes.is_empty() {
            return Ok(None);
        }

        let routes = Routes::new(routes, spec.tier.lets_routes_write());
        let evidence_file = shared.layout.evidence(step);
        let evidence = blocking(move || Evidence::open(&evidence_file)).await?;
        let (sender, events) = mpsc::unbounded_channel();
        let gateway = Gateway::new(model, proxy, routes, evidence, sender);

        grant_allowed_destinations(&gateway, job);
        Ok(Some(Self {
            run,
            step,
            gateway,
            events,
            unrecorded_wait: None,
        }))
    }

    /// Serves the worker's connections. Returns `Ok` when the run has spent its budget.
    pub async fn serve(&mut self, connections: Connections) -> Result<()> {
        let gateway = self.gateway.clone();
        let run = self.run;
        tokio::select! {
            never = lend_the_slot_while_waiting(run, &gateway) => match never {},
            Err(error) = gateway.serve(connections) => Err(error).context("the gateway failed"),
            synced = self.exchange_with_the_store() => Ok(synced?),
            () = gateway.exhausted.cancelled() => Ok(()),
        }
    }

    /// Ends every connection, and puts the step's spend and evidence on record.
    pub async fn close(mut self) -> Result<GatewayOutcome> {
        self.gateway.close().await;
        let RunContext { shared, job, .. } = self.run;
        shared.tasks.set_awaited_provider(job.id, None);

        if let Some((id, was_sent)) = self.unrecorded_wait.take() {
            self.record(GatewayEvent::WaitEnded { id, was_sent })
                .await?;
        }
        while let Ok(event) = self.events.try_recv() {
            self.record(event).await?;
        }

        let gateway = self.gateway.clone();
        let sealed = blocking(move || gateway.evidence.seal()).await;
        let evidence = sealed.context("cannot write the evidence")?;

        let store = &self.run.shared.store;
        let run = self.step.run;
        let spend = store.spend_of(run.job, Some(run.number)).await?;
        let closed = AuditEvent::GatewayClosed {
            step: self.step.to_string(),
            evidence,
            spend,
        };
        store.audit(Actor::Daemon, Some(run.job), closed).await?;

        let proxy = self.gateway.proxy.as_ref();
        Ok(GatewayOutcome {
            over_budget: self.gateway.reached_limit(),
            outage: self.gateway.outage(),
            obstacles: proxy.map(Proxy::obstacles).unwrap_or_default(),
        })
    }

    /// Stores what the gateway reports, and tells the gateway what operators have allowed.
    async fn exchange_with_the_store(&mut self) -> store::Result<()> {
        let store = &self.run.shared.store;
        let mut changes = store.changes();
        changes.mark_changed();

        loop {
            tokio::select! {
                Some(event) = self.events.recv() => self.record(event).await?,
                _ = changes.changed(), if self.gateway.proxy.is_some() => {
                    let job = store.job(self.run.job.id).await?;
                    grant_allowed_destinations(&self.gateway, &job);
                }
                else => return Ok(()),
            }
        }
    }

    async fn record(&mut self, event: GatewayEvent) -> store::Result<()> {
        let RunContext { shared, job, .. } = self.run;
        match event {
            GatewayEvent::Spend(at, spend) => shared.store.add_spend(job, at, spend).await,
            GatewayEvent::Denied(destination) => {
                shared
                    .store
                    .apply_unless_refused(job.id, Event::Denied { destination })
                    .await
            }
            // The operator would see such a write masked, and it would be sent whole.
            // Dropping the channel for the answer refuses the write.
            GatewayEvent::Held { request, body, .. } if self.has_a_secret(&request, &body) => {
                Ok(())
            }
            GatewayEvent::Held {
                request,
                body,
                answer,
            } => shared.held_writes.hold(job.id, request, body, answer).await,
            GatewayEvent::WaitEnded { id, was_sent } => {
                self.unrecorded_wait = Some((id.clone(), was_sent));
                shared.held_writes.end_wait(job.id, id, was_sent).await?;
                self.unrecorded_wait = None;
                Ok(())
            }
        }
    }

    fn has_a_secret(&self, request: &HeldWrite, body: &[u8]) -> bool {
        let scanner = self.run.scanner();
        let head = request.headers.iter().chain([&request.url]);
        let mut parts = head.map(String::as_bytes).chain([body]);
        parts.any(|part| !scanner.find(part).is_empty())
    }
}

/// Keeps the scheduler told whether the step waits for a provider that does not answer.
async fn lend_the_slot_while_waiting(run: &RunContext<'_>, gateway: &Gateway) -> Infallible {
    loop {
        sleep(WAIT_CHECK_INTERVAL).await;
        let tasks = &run.shared.tasks;
        tasks.set_awaited_provider(run.job.id, gateway.awaited_provider());
    }
}

async fn funds_of(run: &RunContext<'_>, step: StepId) -> store::Result<Funds> {
    let RunContext { shared, job, .. } = run;
    let spent = shared.store.spend_of(job.id, Some(step.run.number)).await?;
    Ok(Funds {
        spent: spent.unwrap_or_default().minus(run.spend_of_others),
        spender: Spender {
            repo: job.origin.repo.clone(),
            is_a_fork: job.origin.is_fork(),
        },
        day_book: shared.day_book().await?,
    })
}

fn grant_allowed_destinations(gateway: &Gateway, job: &Job) {
    if let Some(proxy) = &gateway.proxy {
        let allowed = job.progress.gateway.allowed.iter();
        proxy.grant(
            allowed
                .filter_map(|destination| destination.parse().ok())
                .collect(),
        );
    }
}
