//! A repository's policy, for people to read. It holds no secret.

use bytesize::ByteSize;
use jiff::SignedDuration;

use super::{CredentialRoute, Identity, Repo, Source};
use crate::domain::sandbox::Confinement;

impl Repo {
    pub fn summary(&self) -> Vec<(&'static str, String)> {
        let listed = |items: Vec<String>| {
            if items.is_empty() {
                "none".into()
            } else {
                items.join(", ")
            }
        };
        let (worker, workflow, review) = (&self.worker, &self.workflow, self.workflow.review);
        let timeout = SignedDuration::try_from(worker.timeout).unwrap_or_default();
        let mut settings = match &self.source {
            Source::Local(path) => vec![("path", path.display().to_string())],
            Source::GitHub { api, .. } => vec![
                ("api_url", api.url.to_string()),
                (
                    "identity",
                    match api.identity {
                        Identity::Token(_) => "a token".into(),
                        Identity::App { id, .. } => format!("the App {id}"),
                    },
                ),
                ("fix_label", workflow.fix_label.clone()),
                ("investigate_label", workflow.investigate_label.clone()),
                (
                    "revise_rounds",
                    format!(
                        "{}{}",
                        workflow.revise.rounds,
                        if workflow.revise.on_failed_check {
                            ", also for a failed check"
                        } else {
                            ""
                        }
                    ),
                ),
                ("submodules", listed(workflow.submodules.clone())),
                ("close_issue", workflow.conventions.close_issue.to_string()),
                (
                    "review",
                    if review.enabled {
                        format!("on, {}", review.comment)
                    } else {
                        "off".into()
                    },
                ),
                ("review_forks", review.forks.to_string()),
                ("max_fork_size", ByteSize(review.max_fork_bytes).to_string()),
                ("draft", workflow.conventions.draft.to_string()),
                ("labels", listed(workflow.conventions.labels.clone())),
                ("reviewers", listed(workflow.conventions.reviewers.clone())),
                ("status_comments", workflow.status_comments.to_string()),
            ],
        };
        settings.extend(
            workflow
                .base_branch
                .clone()
                .map(|branch| ("base_branch", branch)),
        );
        settings.extend([
            ("branch_prefix", workflow.conventions.branch_prefix.clone()),
            (
                "lfs",
                workflow
                    .lfs_bytes
                    .map_or("off".into(), |bytes| format!("up to {}", ByteSize(bytes))),
            ),
            ("author", self.commits.author.clone()),
            (
                "committer",
                format!(
                    "{}{}",
                    self.commits.committer,
                    if self.commits.signing_key.is_some() {
                        ", who signs"
                    } else {
                        ""
                    }
                ),
            ),
            ("tier", format!("{} ({})", self.tier as u8, self.tier)),
            (
                "protected_paths",
                listed(
                    [
                        vec!["CI and CODEOWNERS".into()],
                        self.rules.protected.written.clone(),
                    ]
                    .concat(),
                ),
            ),
            (
                "allowed_paths",
                self.rules
                    .allowed
                    .as_ref()
                    .map_or("any".into(), |allowed| listed(allowed.written.clone())),
            ),
            (
                "max_change_size",
                ByteSize(self.rules.max_bytes).to_string(),
            ),
            (
                "auto_approve",
                listed(self.auto_approve.iter().map(ToString::to_string).collect()),
            ),
            (
                "worker",
                format!(
                    "{}, {} attempts of {timeout:#}",
                    worker.harness, worker.attempts
                ),
            ),
            ("sandbox", self.confinement.to_string()),
        ]);
        if let Confinement::Isolated(sandbox) = &self.confinement {
            settings.extend([
                ("pids", sandbox.limits.pids.to_string()),
                ("disk", ByteSize(sandbox.limits.disk_bytes).to_string()),
            ]);
        }
        let routes = self.routes.iter().map(
            |CredentialRoute {
                 name, url, scope, ..
             }| {
                format!(
                    "{name}: {} at {url} below {}",
                    scope.methods.join(" "),
                    scope.paths.join(" ")
                )
            },
        );
        settings.extend((!self.routes.is_empty()).then(|| ("routes", listed(routes.collect()))));
        settings.extend(
            worker
                .instructions
                .clone()
                .map(|text| ("instructions", text)),
        );
        for (key, chore) in [("setup", &self.setup), ("verify", &self.verify)] {
            settings.extend(chore.iter().map(|chore| {
                (
                    key,
                    format!("{}, with {}", chore.command.join(" "), chore.confinement),
                )
            }));
        }
        settings.extend(self.model.iter().map(|model| {
            (
                "model",
                format!(
                    "{} at {}, {} tokens a run",
                    model.names.join(", "),
                    model.url,
                    model.budget.per_run
                ),
            )
        }));
        settings.extend(self.model.iter().map(|model| {
            let own = model
                .budget
                .repo_per_day
                .map(|tokens| format!(", {tokens} for this one"))
                .unwrap_or_default();
            (
                "tokens_per_day",
                format!("{} for all{own}", model.budget.per_day),
            )
        }));
        settings
    }
}
