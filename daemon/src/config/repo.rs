//! The settings of one repository, as the rest of the daemon sees them.

use super::{
    commits::Commits, github::Dialect, model::Model, reviewer::Reviewer, route::CredentialRoute,
    secret::Secret, source::Source, worker::Worker, workflow::Workflow,
};
use crate::domain::{
    job::Kind,
    plan::inspection::Rules,
    policy::{AutoApproval, tier::Tier},
    sandbox::{Backend, Confinement, GitAccess, StepCommand, variables::Variables},
};

/// A repository's settings, with its own tables laid over the tables at the top of the config.
#[derive(Clone, Debug)]
pub struct Repo {
    /// `OWNER/NAME` on a forge, or the name that a local repository goes by.
    pub name: String,
    /// Where the repository is, and how to reach it.
    pub source: Source,
    /// The ceiling on what its workers may do, and on what may leave Cordon.
    pub tier: Tier,
    /// The paths that a change may touch, and how large a change may be.
    pub rules: Rules,
    /// The program that does the work, and how often it may try.
    pub worker: Worker,
    /// The model that its workers use. Without a model, they have no model route.
    pub model: Option<Model>,
    /// The agent that does its reviews, and gives its second opinions.
    pub reviewer: Reviewer,
    /// The credential routes that its workers get.
    pub routes: Vec<CredentialRoute>,
    /// The sandbox in which its workers run, or the host.
    pub confinement: Confinement,
    /// What its workers may do with the `.git` of their workspace.
    pub git: GitAccess,
    /// The plain variables of each of its steps.
    pub env: Variables,
    /// The command that installs its dependencies.
    pub setup: Option<StepCommand>,
    /// The patterns for the files that key the cache of `setup`.
    pub setup_cache: Vec<String>,
    /// The command that runs its tests on a worker's change.
    pub verify: Option<StepCommand>,
    /// The patterns for its tests, besides the built-in ones.
    pub test_paths: Vec<String>,
    /// How people ask for work, and the form in which work is published.
    pub workflow: Workflow,
    /// The names on Cordon's commits, and the key that signs them.
    pub commits: Commits,
    /// The plans that may be approved without a person.
    pub auto_approval: AutoApproval,
}

impl Repo {
    /// Returns the kind of forge as the API spells it: `github`, `gitea` or `local`.
    pub fn forge(&self) -> &'static str {
        match &self.source {
            Source::Forge { api, .. } => match api.dialect() {
                Dialect::GitHub => "github",
                Dialect::Gitea => "gitea",
            },
            Source::Local(_) => "local",
        }
    }

    /// Returns the program that does this kind of work.
    pub fn worker_for(&self, kind: Kind) -> &Worker {
        match kind {
            Kind::Review => &self.reviewer.worker,
            Kind::Fix | Kind::Revise | Kind::Investigate => &self.worker,
        }
    }

    /// Returns the model for this kind of work, if it has one.
    pub fn model_for(&self, kind: Kind) -> Option<&Model> {
        match kind {
            Kind::Review => self.reviewer.model.as_ref(),
            Kind::Fix | Kind::Revise | Kind::Investigate => self.model.as_ref(),
        }
    }

    /// Returns the worker's model, and then the reviewer's. They may be the same.
    pub fn models(&self) -> impl Iterator<Item = &Model> {
        self.model.iter().chain(&self.reviewer.model)
    }

    /// Returns the reviewer's model, unless it has the server, key and names of the worker's.
    pub fn reviewers_own_model(&self) -> Option<&Model> {
        let own = self.reviewer.model.as_ref()?;
        let is_the_workers = self
            .model
            .as_ref()
            .is_some_and(|model| model.server == own.server && model.names == own.names);
        (!is_the_workers).then_some(own)
    }

    /// Returns every secret that the repository uses. The forge's secret, if any, comes first.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let forge_secret = match &self.source {
            Source::Forge { api, .. } => Some(api.identity.secret()),
            Source::Local(_) => None,
        };
        let model_keys = self.models().flat_map(|model| model.server.secrets());

        forge_secret
            .into_iter()
            .chain(model_keys)
            .chain(&self.commits.signing_key)
            .chain(self.routes.iter().map(|route| &route.secret))
    }

    /// Returns the name and the value of each variable of its steps and of its services.
    pub fn variables(&self) -> impl Iterator<Item = (&String, &String)> {
        let services = self.confinement.services().iter();
        let of_services = services.flat_map(|service| &service.env);
        self.env.iter().chain(of_services)
    }

    /// Returns true if Cordon posts comments on the forge that say how its jobs are going.
    pub fn gives_notice(&self) -> bool {
        self.workflow.status_comments && self.tier.publishes()
    }

    /// Returns the name of the executor, as the key `executor` spells it.
    pub fn executor(&self) -> &'static str {
        match &self.confinement {
            Confinement::Host => "host",
            Confinement::Isolated(sandbox) => match sandbox.backend {
                Backend::Oci { .. } => "oci",
                Backend::MicroVm(_) => "microvm",
                Backend::Kubernetes(_) => "kubernetes",
            },
        }
    }

    /// Returns true if its workers run on the host, with all the rights of the daemon.
    pub fn is_unconfined(&self) -> bool {
        match self.confinement {
            Confinement::Host => true,
            Confinement::Isolated(_) => false,
        }
    }
}
