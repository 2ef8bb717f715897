//! Describes a repository's settings for people to read.

use std::path::Path;

use bytesize::ByteSize;
use jiff::SignedDuration;

use super::{
    commits::Commits,
    github::{ForgeApi, Identity},
    model::Model,
    repo::Repo,
    route::CredentialRoute,
    source::Source,
    worker::Worker,
    workflow::Workflow,
};
use crate::domain::{
    plan::inspection::Rules,
    policy::spend::{Budget, Caps, dollars},
    sandbox::{Confinement, Service, StepCommand},
};

impl Repo {
    /// Returns the repository's settings as names and values, in the order in which to show them.
    /// No value holds a secret.
    pub fn summary(&self) -> Vec<(&'static str, String)> {
        let mut summary = Summary::default();

        match &self.source {
            Source::Local(path) => summary.add("path", path.display()),
            Source::Forge { api, .. } => {
                summary.add_forge(api);
                summary.add_forge_workflow(&self.workflow);
            }
        }
        summary.add_git_workflow(&self.workflow);
        summary.add_commits(&self.commits);

        summary.add("tier", format!("{} ({})", self.tier as u8, self.tier));
        summary.add_rules(&self.rules);
        summary.add("auto_approve", listed(&self.auto_approval.kinds));

        summary.add("worker", describe_worker(&self.worker));
        summary.add_confinement(&self.confinement);
        summary.add("git", self.git);
        if !self.env.is_empty() {
            summary.add("env", listed(&Vec::from_iter(self.env.keys())));
        }
        summary.add_services(self.confinement.services());
        summary.add_routes(&self.routes);
        if let Some(instructions) = &self.worker.instructions {
            summary.add("instructions", instructions);
        }
        if let Some(setup) = &self.setup {
            summary.add_step_command("setup", setup);
        }
        if !self.setup_cache.is_empty() {
            summary.add("setup_cache", listed(&self.setup_cache));
        }
        if let Some(verify) = &self.verify {
            summary.add_step_command("verify", verify);
            summary.add("test_paths", listed(&self.test_paths));
        }
        if self.auto_approval.require_proof {
            summary.add("require_proof", true);
        }
        if let Some(model) = &self.model {
            summary.add_model(model);
        }
        summary.add_reviewer(self);

        summary.settings
    }
}

#[derive(Default)]
struct Summary {
    settings: Vec<(&'static str, String)>,
}

impl Summary {
    fn add(&mut self, name: &'static str, value: impl ToString) {
        self.settings.push((name, value.to_string()));
    }

    fn add_forge(&mut self, api: &ForgeApi) {
        self.add("api_url", &api.url);
        match api.identity {
            Identity::Token(_) => self.add("identity", "a token"),
            Identity::App { id, .. } => self.add("identity", format!("the App {id}")),
        }
    }

    /// Adds the part of the workflow that a local repository does not have.
    fn add_forge_workflow(&mut self, workflow: &Workflow) {
        self.add("fix_label", &workflow.fix_label);
        self.add("investigate_label", &workflow.investigate_label);

        let mut rounds = workflow.revise.rounds.to_string();
        if workflow.revise.on_failed_check {
            rounds += ", also for a failed check";
        }
        self.add("revise_rounds", rounds);
        self.add("submodules", listed(&workflow.submodules));
        self.add("close_issue", workflow.conventions.close_issue);

        let review = &workflow.review;
        if review.enabled {
            self.add("review", format!("on, {}", review.comment));
        } else {
            self.add("review", "off");
        }
        let filter = &workflow.review_filter;
        for (key, written) in [
            (
                "review_authors",
                filter.authors.as_ref().map(|it| &it.written),
            ),
            (
                "review_labels",
                filter.labels.as_ref().map(|it| &it.written),
            ),
            (
                "review_branches",
                filter.base_branches.as_ref().map(|it| &it.written),
            ),
            ("review_paths", filter.paths.as_ref().map(|it| &it.written)),
        ] {
            if let Some(entries) = written {
                self.add(key, listed(entries));
            }
        }
        self.add("review_forks", review.forks);
        self.add("max_fork_size", ByteSize(review.max_fork_bytes));

        self.add("draft", workflow.conventions.draft);
        self.add("labels", listed(&workflow.conventions.labels));
        self.add("reviewers", listed(&workflow.conventions.reviewers));
        if !workflow.conventions.closing_keywords.is_empty() {
            self.add(
                "closing_keywords",
                listed(&workflow.conventions.closing_keywords),
            );
        }
        self.add("status_comments", workflow.status_comments);
    }

    /// Adds the part of the workflow that every repository has.
    fn add_git_workflow(&mut self, workflow: &Workflow) {
        if let Some(branch) = &workflow.base_branch {
            self.add("base_branch", branch);
        }
        self.add("branch_prefix", &workflow.conventions.branch_prefix);
        match workflow.lfs_bytes {
            Some(bytes) => self.add("lfs", format!("up to {}", ByteSize(bytes))),
            None => self.add("lfs", "off"),
        }
    }

    fn add_commits(&mut self, commits: &Commits) {
        self.add("author", &commits.author);

        let mut committer = commits.committer.clone();
        if commits.signing_key.is_some() {
            committer += ", who signs";
        }
        self.add("committer", committer);
        self.add("sign_off", commits.sign_off);
    }

    fn add_rules(&mut self, rules: &Rules) {
        let mut protected = vec!["CI and CODEOWNERS".to_owned()];
        protected.extend_from_slice(&rules.protected.written);
        self.add("protected_paths", listed(&protected));

        match &rules.allowed {
            Some(allowed) => self.add("allowed_paths", listed(&allowed.written)),
            None => self.add("allowed_paths", "any"),
        }
        self.add("max_change_size", ByteSize(rules.max_bytes));
    }

    /// Adds what the reviewer does not share with the worker.
    fn add_reviewer(&mut self, repo: &Repo) {
        if repo.auto_approval.second_opinion {
            self.add("second_opinion", true);
        }

        let reviewer = &repo.reviewer.worker;
        let description = describe_worker(reviewer);
        if reviewer.command != repo.worker.command || description != describe_worker(&repo.worker) {
            self.add("reviewer", description);
        }
        if let Some(model) = repo.reviewers_own_model() {
            self.add("reviewer_model", describe_model(model));
        }
    }

    fn add_confinement(&mut self, confinement: &Confinement) {
        self.add("sandbox", confinement);
        let Confinement::Isolated(sandbox) = confinement else {
            return;
        };
        self.add("pids", sandbox.limits.pids);
        self.add("disk", ByteSize(sandbox.limits.disk_bytes));

        if let Some(microvm) = sandbox.backend.microvm() {
            self.add_path("kernel", microvm.kernel.as_deref());
            self.add_path("modules", microvm.modules.as_deref());
            if !microvm.docker_images.is_empty() {
                self.add("docker_images", microvm.docker_images.join(", "));
            }
        }
        if let Some(cluster) = sandbox.backend.cluster() {
            self.add_path("kubeconfig", cluster.namespace.kubeconfig.as_deref());
            if let Some(context) = &cluster.namespace.context {
                self.add("context", context);
            }
        }
    }

    fn add_path(&mut self, key: &'static str, path: Option<&Path>) {
        if let Some(path) = path {
            self.add(key, path.display());
        }
    }

    fn add_services(&mut self, services: &[Service]) {
        if !services.is_empty() {
            let descriptions: Vec<_> = services.iter().map(describe_service).collect();
            self.add("services", listed(&descriptions));
        }
    }

    fn add_routes(&mut self, routes: &[CredentialRoute]) {
        if !routes.is_empty() {
            let descriptions: Vec<_> = routes.iter().map(describe_route).collect();
            self.add("routes", listed(&descriptions));
        }
    }

    fn add_step_command(&mut self, name: &'static str, step: &StepCommand) {
        let command = shell_words::join(&step.command);
        self.add(name, format!("{command}, with {}", step.confinement));
    }

    fn add_model(&mut self, model: &Model) {
        self.add("model", describe_model(model));

        let Budget {
            tokens,
            microdollars,
        } = model.budget;
        self.add_daily_caps("tokens_per_day", tokens, |tokens| tokens.to_string());
        self.add_daily_caps("dollars_per_day", microdollars, dollars);
    }

    fn add_daily_caps(&mut self, name: &'static str, caps: Caps, show: fn(i64) -> String) {
        let for_all = caps.per_day.map(|cap| format!("{} for all", show(cap)));
        let for_this = caps.repo_per_day;
        let for_this = for_this.map(|cap| format!("{} for this one", show(cap)));

        let both: Vec<_> = for_all.into_iter().chain(for_this).collect();
        if !both.is_empty() {
            self.add(name, both.join(", "));
        }
    }
}

fn describe_worker(worker: &Worker) -> String {
    let timeout = SignedDuration::try_from(worker.timeout).unwrap_or_default();
    let attempts = format!("{} attempts of {timeout:#}", worker.attempts);
    format!("{}, {attempts}", worker.harness)
}

fn describe_model(model: &Model) -> String {
    let names = model.names.join(", ");
    let tokens = model.budget.tokens.per_run.unwrap_or_default();
    let money = model.budget.microdollars.per_run;
    let money = money.map_or(String::new(), |cap| format!(" and {}", dollars(cap)));
    let url = &model.server.url;
    format!("{names} at {url}, {tokens} tokens{money} a run")
}

fn describe_service(service: &Service) -> String {
    let image = service.image.abbreviated();
    let memory = ByteSize(service.memory_bytes);
    format!("{} ({image}, {memory})", service.name)
}

fn describe_route(route: &CredentialRoute) -> String {
    let methods = route.scope.methods.join(" ");
    let paths = route.scope.paths.join(" ");
    format!("{}: {methods} at {} below {paths}", route.name, route.url)
}

/// Joins the items with commas, or returns "none".
fn listed(items: &[impl ToString]) -> String {
    if items.is_empty() {
        return "none".into();
    }
    let items: Vec<_> = items.iter().map(ToString::to_string).collect();
    items.join(", ")
}
