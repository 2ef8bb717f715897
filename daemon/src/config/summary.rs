//! A repository's policy, for people to read. It holds no secret.

use jiff::SignedDuration;

use super::{Identity, Repo, Source};

impl Repo {
    pub fn summary(&self) -> Vec<(&'static str, String)> {
        let listed = |items: Vec<String>| if items.is_empty() { "none".into() } else { items.join(", ") };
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
                        if workflow.revise.on_failed_check { ", also for a failed check" } else { "" }
                    ),
                ),
                ("submodules", listed(workflow.submodules.clone())),
                ("close_issue", workflow.conventions.close_issue.to_string()),
                ("review", if review.enabled { format!("on, {}", review.comment) } else { "off".into() }),
                ("review_forks", review.forks.to_string()),
            ],
        };
        settings.extend(workflow.base_branch.clone().map(|branch| ("base_branch", branch)));
        settings.extend([
            (
                "committer",
                format!(
                    "{}{}",
                    self.commits.committer,
                    if self.commits.signing_key.is_some() { ", who signs" } else { "" }
                ),
            ),
            ("tier", format!("{} ({})", self.tier as u8, self.tier)),
            (
                "protected_paths",
                listed([vec!["CI and CODEOWNERS".into()], self.rules.protected.written.clone()].concat()),
            ),
            (
                "allowed_paths",
                self.rules.allowed.as_ref().map_or("any".into(), |allowed| listed(allowed.written.clone())),
            ),
            ("auto_approve", listed(self.auto_approve.iter().map(ToString::to_string).collect())),
            ("worker", format!("{}, {} attempts of {timeout:#}", worker.harness, worker.attempts)),
            ("sandbox", self.confinement.to_string()),
        ]);
        for (key, chore) in [("setup", &self.setup), ("verify", &self.verify)] {
            settings.extend(
                chore
                    .iter()
                    .map(|chore| (key, format!("{}, with {}", chore.command.join(" "), chore.confinement))),
            );
        }
        settings.extend(self.model.iter().map(|model| {
            (
                "model",
                format!("{} at {}, {} tokens a run", model.names.join(", "), model.url, model.budget.per_run),
            )
        }));
        settings
    }
}
