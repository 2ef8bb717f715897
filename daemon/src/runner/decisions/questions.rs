//! The decisions about a worker's question: to post it, and to take a stranger's answer.

use super::{
    common::{Decisions, SHORTEST_DIGEST},
    error::{DecisionError, Result},
    input::checked_note,
};
use crate::{
    domain::{
        ids::JobId,
        job::{Event, Job, question::answer_id, transition::Refusal},
    },
    runner::shared::question::plan_of_question,
    store::Actor,
};

impl Decisions {
    /// Posts the job's question on its issue or pull request, as the plan with the digest `plan`.
    pub async fn ask(&self, actor: Actor, id: JobId, plan: &str) -> Result<Job> {
        let store = &self.shared.store;
        let job = store.job(id).await?;
        let Some(question) = plan_of_question(&self.shared, &job) else {
            return Err(DecisionError::NotNow(format!(
                "job {id} has no question that can be posted\nRun `cordon show {id}` to see where \
                 the job stands."
            )));
        };

        let typed = plan.trim().to_lowercase();
        let digest = question.plan.seal().digest;
        if typed.len() < SHORTEST_DIGEST || !digest.as_str().starts_with(&typed) {
            return Err(self
                .refused(id, "post the question of", Refusal::OtherPlan)
                .await);
        }

        let approved = store
            .approve_question(actor, job.run(), question.plan)
            .await;
        self.conclude(id, "post the question of", approved).await?;

        // The question goes out with a poll.
        self.intake.poll(&*self.repo_named(&job.origin.repo)?).await;
        Ok(store.job(id).await?)
    }

    /// Lets the job go on with the offered answer that has the id `answer`. A stranger wrote that.
    pub async fn take_answer(
        &self,
        actor: Actor,
        id: JobId,
        answer: &str,
        note: Option<String>,
    ) -> Result<Job> {
        let note = checked_note(&self.shared.config.scanner(), note)?;
        let job = self.shared.store.job(id).await?;

        let mut offered = job.progress.gate.asking.offered.into_iter();
        let Some(answer) = offered.find(|it| answer_id(it) == answer.trim()) else {
            return Err(DecisionError::Invalid(format!(
                "job {id} has no such answer, or its author has changed it\n\
                 `cordon show {id}` lists \
                 the answers."
            )));
        };

        let answered = Event::Answered {
            by: vec![answer.author.clone()],
            strangers: vec![answer.author.clone()],
            note,
            answers: vec![answer],
        };
        self.decide(actor, id, "retry", answered).await
    }
}
