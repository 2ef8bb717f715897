//! Why an issue or a pull request was, or was not, taken.

use crate::{
    domain::job::Job,
    runner::{DecisionError, Repo, Runner},
};

impl Runner {
    /// Its jobs, and why it gets none as it stands now.
    pub async fn why(
        &self,
        repo: &str,
        number: u64,
    ) -> Result<(Vec<Job>, Option<String>), DecisionError> {
        let repo = &self.named(repo)?;
        let jobs = self.store.jobs_of(&repo.config.name, number).await?;
        let skipped = repo.health().skipped.get(&number).cloned();
        if skipped.is_some() || jobs.first().is_some_and(|job| job.progress.state.is_open()) {
            return Ok((jobs, skipped));
        }
        let why_not = self.ask_the_forge(repo, number, !jobs.is_empty()).await;
        Ok((
            jobs,
            why_not.unwrap_or_else(|error| Some(format!("the forge cannot be asked: {error:#}"))),
        ))
    }

    async fn ask_the_forge(
        &self,
        repo: &Repo,
        number: u64,
        has_jobs: bool,
    ) -> anyhow::Result<Option<String>> {
        let Some(tracker) = repo.forge.tracker() else {
            return Ok(Some(
                "a local repository has no issues. Use `cordon submit`".into(),
            ));
        };
        let (repository, workflow) = (repo.open(&self.store).await?, &repo.config.workflow);
        let Some(issue) = tracker.issue(&repository, number).await? else {
            return Ok(Some(
                "the repository has no such issue or pull request".into(),
            ));
        };
        let is_a_pull = tracker.pull(&repository, number).await?.is_some();
        Ok(match is_a_pull {
            _ if !issue.open => Some("it is closed".into()),
            true if !workflow.review.enabled && !has_jobs => {
                Some("it is a pull request, and `review` is off".into())
            }
            false
                if !workflow
                    .labels()
                    .iter()
                    .any(|(_, label)| issue.has_label(label)) =>
            {
                Some(format!(
                    "it does not have the label {}, or {}",
                    workflow.fix_label, workflow.investigate_label
                ))
            }
            _ if has_jobs => None,
            _ => Some("no poll has seen it yet. `cordon poll` looks now".into()),
        })
    }
}
