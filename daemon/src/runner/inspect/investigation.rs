//! An investigation: the worker's analysis becomes a comment.

use anyhow::Result;

use crate::{
    domain::{
        job::Job,
        plan::{Changes, Plan, inspection::Alarm, worker_result::WorkerResult},
        policy,
    },
    runner::{Repo, Runner, stage::Stage},
    state::layout::PATCH_FILE,
};

impl Runner {
    pub(super) async fn inspect_investigation(
        &self,
        repo: &Repo,
        job: &Job,
        claim: WorkerResult,
        violation: Option<Alarm>,
    ) -> Result<Stage> {
        let ((spec, _), draft) = (self.store.step(job.run().agent()).await?, self.draft(job)?);
        std::fs::write(draft.join(PATCH_FILE), "")?;
        let mut plan = match job.origin.number().filter(|_| repo.publishes(&spec)) {
            Some(number) => Plan::for_investigation(
                job,
                number,
                &claim.summary,
                violation.is_some(),
                &self.store.installation,
            ),
            None => Plan::for_the_operator(job, job.progress.base.commit.clone()),
        };
        let automatic = policy::auto_approves(&repo.config.auto_approve, &job.origin, &spec, None);
        let route = self.route_of_reading(&mut plan, claim.secret, violation, automatic);
        self.propose(
            job,
            draft,
            plan,
            Changes {
                remarks: self.remarks(job),
                ..Changes::default()
            },
            claim.summary,
            route,
        )
        .await
    }
}
