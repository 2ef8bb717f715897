//! What a job is asked to do, and what its worker asks in return.

use rusqlite::params;

use super::{
    audit_log::Actor,
    database::Store,
    error::Result,
    jobs, notices,
    sql::{json_column, to_json},
};
use crate::domain::{
    ids::{Digest, JobId, RunId},
    job::{Event, Job, notice::Notice, request::Request},
    plan::Plan,
};

impl Store {
    /// Returns what a job is asked to do, as that was last read from the forge.
    pub async fn request(&self, id: JobId) -> Result<Request> {
        let sql = "SELECT request FROM requests WHERE job = ?";
        self.read(move |transaction| {
            Ok(transaction.query_row(sql, [id], |row| json_column(row, 0))?)
        })
        .await
    }

    /// Replaces a job's request. `strangers` wrote part of the new one.
    pub async fn renew_request(
        &self,
        id: JobId,
        request: Request,
        strangers: Vec<String>,
    ) -> Result<Job> {
        self.write(move |transaction| {
            let request = to_json(&request)?;
            let sql = "UPDATE requests SET request = ? WHERE job = ?";
            transaction.execute(sql, params![request, id])?;

            let renewed = Event::RequestRenewed {
                request: Digest::of(request),
                strangers,
            };
            jobs::apply(transaction, Actor::Daemon, id, renewed)
        })
        .await
    }

    /// Approves the question of `run`, and adds the notice that makes the write of its `plan`.
    pub async fn approve_question(&self, actor: Actor, run: RunId, plan: Plan) -> Result<Job> {
        let approved = Event::QuestionApproved {
            plan: plan.seal().digest,
            asked_in: run.number,
        };
        self.write(move |transaction| {
            let job = jobs::apply(transaction, actor, run.job, approved)?;
            if let Some(number) = job.origin.number() {
                let action = plan.actions.first();
                notices::add_with(transaction, job.id, number, Notice::Question, action)?;
            }
            Ok(job)
        })
        .await
    }
}
