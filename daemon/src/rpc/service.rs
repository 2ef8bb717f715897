//! Has one handler for each call of the API.

use std::{cmp::Reverse, sync::Arc};

use cordon_proto::{
    REVISION,
    v1::{self, cordon_server::Cordon},
};
use futures_util::future::try_join_all;
use tonic::{Request, Response, Status, Streaming};

use super::{
    access::{is_viewer, operator},
    detail::job_detail,
    errors::internal,
    jobs, masks, metrics, reads, report,
    shell::shell,
    status::daemon_status,
    streams::{self, Stream},
};
use crate::{
    domain::{
        job::Job,
        plan::{
            amendment::Amendment,
            edit::{Edit, RewordedFinding},
        },
    },
    runner::{Garbage, Runner, Submission},
    store::AuditPage,
};

/// `gc` lists only this many of the largest items.
const MAX_GARBAGE: usize = 1000;

type Reply<T> = Result<Response<T>, Status>;

/// The implementation of the API. A handler that changes anything calls `operator` first.
pub struct Service {
    pub runner: Arc<Runner>,
}

impl Service {
    /// Replies to an operator with the daemon's status.
    async fn status_reply(&self) -> Reply<v1::DaemonStatus> {
        daemon_status(&self.runner, false).await.map(Response::new)
    }

    async fn job_reply(&self, job: Job) -> Reply<v1::Job> {
        jobs::view(&self.runner, job).await.map(Response::new)
    }
}

/// Runs `work` in a task of its own, so that a client that hangs up does not cut the work short.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, Status> {
    tokio::spawn(work)
        .await
        .map_err(|error| internal(anyhow::Error::from(error)))
}

#[tonic::async_trait]
impl Cordon for Service {
    type WatchStream = Stream<v1::Change>;
    type WatchStatusStream = Stream<v1::DaemonStatus>;
    type ShellStream = Stream<v1::ShellOutput>;
    type ReadLogStream = Stream<v1::Chunk>;
    type ReadDiffStream = Stream<v1::Chunk>;

    async fn hello(&self, request: Request<v1::HelloRequest>) -> Reply<v1::HelloResponse> {
        let version = env!("CARGO_PKG_VERSION");
        if request.get_ref().revision > REVISION {
            return Err(Status::failed_precondition(format!(
                "the daemon ({version}) is older than this client. \
                 Restart it from the newer program"
            )));
        }

        Ok(Response::new(v1::HelloResponse {
            revision: REVISION,
            version: version.into(),
        }))
    }

    async fn get_status(&self, request: Request<v1::GetStatusRequest>) -> Reply<v1::DaemonStatus> {
        let status = daemon_status(&self.runner, is_viewer(&request)).await?;
        Ok(Response::new(status))
    }

    async fn watch_status(
        &self,
        request: Request<v1::GetStatusRequest>,
    ) -> Reply<Self::WatchStatusStream> {
        let statuses = streams::statuses(self.runner.clone(), is_viewer(&request));
        Ok(Response::new(statuses))
    }

    async fn why(&self, request: Request<v1::WhyRequest>) -> Reply<v1::WhyResponse> {
        let request = request.into_inner();
        let repo = self.runner.decisions.repo_named(&request.repo)?;
        let (found, why_not) = self.runner.intake.why(&repo, request.number).await?;

        let jobs = try_join_all(found.into_iter().map(|job| jobs::view(&self.runner, job))).await?;
        Ok(Response::new(v1::WhyResponse { jobs, why_not }))
    }

    async fn search(&self, request: Request<v1::SearchRequest>) -> Reply<v1::SearchResponse> {
        reads::search(&self.runner, request.into_inner())
            .await
            .map(Response::new)
    }

    async fn browse(&self, request: Request<v1::BrowseRequest>) -> Reply<v1::BrowseResponse> {
        reads::browse(&self.runner, request.into_inner())
            .await
            .map(Response::new)
    }

    async fn edit(&self, request: Request<v1::EditRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        let reworded = request
            .reworded_findings
            .into_iter()
            .map(|it| RewordedFinding {
                number: it.number as usize,
                title: it.title,
                body: it.body,
            });
        let numbers = |numbers: Vec<u32>| numbers.into_iter().map(|it| it as usize).collect();
        let edit = Edit {
            drop_findings: numbers(request.drop_findings),
            drop_replies: numbers(request.drop_replies),
            reworded_findings: reworded.collect(),
            commit_message: request.commit_message,
            title: request.title,
            body: request.body,
        };

        let decisions = &self.runner.decisions;
        let job = decisions
            .edit(actor, request.job, &request.plan, edit)
            .await?;
        self.job_reply(job).await
    }

    async fn poll(&self, request: Request<v1::PollRequest>) -> Reply<v1::DaemonStatus> {
        operator(request)?;

        let runner = self.runner.clone();
        to_the_end(async move { runner.intake.poll_all().await }).await?;
        self.status_reply().await
    }

    async fn reload(&self, request: Request<v1::ReloadRequest>) -> Reply<v1::DaemonStatus> {
        let (actor, _) = operator(request)?;

        let runner = self.runner.clone();
        let reload = async move {
            runner.decisions.reload(actor).await?;
            runner.intake.until_all_are_polled().await;
            anyhow::Ok(())
        };
        to_the_end(reload).await?.map_err(|error| {
            Status::failed_precondition(format!(
                "{error:#}\nThe daemon keeps the config that it had."
            ))
        })?;
        self.status_reply().await
    }

    async fn gc(&self, request: Request<v1::GcRequest>) -> Reply<v1::GcResponse> {
        let (actor, request) = operator(request)?;

        let runner = self.runner.clone();
        let clearing = async move { runner.retention.clear(actor, request.dry_run).await };
        let mut found = to_the_end(clearing).await?.map_err(internal)?;

        found.sort_by_key(|garbage| Reverse(garbage.bytes));
        let count = found.len() as u64;
        let bytes = found.iter().map(|garbage| garbage.bytes).sum();
        let items = found
            .into_iter()
            .take(MAX_GARBAGE)
            .map(|Garbage { what, bytes }| v1::Garbage { what, bytes })
            .collect();
        Ok(Response::new(v1::GcResponse {
            items,
            count,
            bytes,
        }))
    }

    async fn report(&self, request: Request<v1::ReportRequest>) -> Reply<v1::ReportResponse> {
        let report = report::report(&self.runner, request.into_inner());
        report.await.map(Response::new)
    }

    async fn get_metrics(&self, _: Request<v1::GetStatusRequest>) -> Reply<v1::Metrics> {
        let text = metrics::text(&self.runner).await.map_err(internal)?;
        Ok(Response::new(v1::Metrics { text }))
    }

    async fn set_paused(&self, request: Request<v1::SetPausedRequest>) -> Reply<v1::DaemonStatus> {
        let (actor, request) = operator(request)?;
        let repo = request.repo.as_deref();
        if request.paused {
            self.runner.decisions.pause(actor, repo).await?;
        } else {
            self.runner.decisions.resume(actor, repo).await?;
        }
        self.status_reply().await
    }

    async fn stop_all(&self, request: Request<v1::StopAllRequest>) -> Reply<v1::StopReport> {
        let (actor, _) = operator(request)?;

        let runner = self.runner.clone();
        let report = to_the_end(async move { runner.stop_all.stop(actor).await }).await?;
        Ok(Response::new(report.into()))
    }

    async fn read_audit(
        &self,
        request: Request<v1::ReadAuditRequest>,
    ) -> Reply<v1::ReadAuditResponse> {
        let request = request.into_inner();
        let page = AuditPage {
            from: request.from,
            backward: request.backward,
            job: request.job,
        };
        let entries = self.runner.shared.store.entries(page).await?;

        let scanner = self.runner.shared.config.scanner();
        let entries = entries
            .into_iter()
            .map(|entry| masks::entry(&scanner, entry.into()))
            .collect();
        Ok(Response::new(v1::ReadAuditResponse { entries }))
    }

    async fn list_jobs(
        &self,
        request: Request<v1::ListJobsRequest>,
    ) -> Reply<v1::ListJobsResponse> {
        jobs::page(&self.runner, request.into_inner())
            .await
            .map(Response::new)
    }

    async fn get_job(&self, request: Request<v1::JobRequest>) -> Reply<v1::JobDetail> {
        job_detail(&self.runner, request.get_ref().job)
            .await
            .map(Response::new)
    }

    async fn watch(&self, request: Request<v1::WatchRequest>) -> Reply<Self::WatchStream> {
        let changes = streams::changes(self.runner.clone(), request.get_ref().cursor);
        Ok(Response::new(changes))
    }

    async fn read_log(&self, request: Request<v1::ReadLogRequest>) -> Reply<Self::ReadLogStream> {
        reads::read_log(self.runner.clone(), request.into_inner())
            .await
            .map(Response::new)
    }

    async fn read_diff(
        &self,
        request: Request<v1::ReadDiffRequest>,
    ) -> Reply<Self::ReadDiffStream> {
        reads::read_patch(&self.runner, request.into_inner())
            .await
            .map(Response::new)
    }

    async fn submit(&self, request: Request<v1::SubmitRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        let submission = Submission {
            repo: request.repo,
            title: request.title,
            body: request.body,
            range: request.review,
            issue: request.issue,
        };

        let job = self.runner.decisions.submit(actor, submission).await?;
        self.job_reply(job).await
    }

    async fn approve(&self, request: Request<v1::ApproveRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        let decisions = &self.runner.decisions;
        let job = decisions
            .approve(actor, request.job, &request.plan, request.override_reason)
            .await?;
        self.job_reply(job).await
    }

    async fn retry(&self, request: Request<v1::RetryRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        let decisions = &self.runner.decisions;
        let v1::RetryRequest { job, note, .. } = request;
        let job = match request.answer {
            Some(answer) => decisions.take_answer(actor, job, &answer, note).await?,
            None => {
                decisions
                    .retry(actor, job, note, request.continue_work)
                    .await?
            }
        };
        self.job_reply(job).await
    }

    async fn ask(&self, request: Request<v1::AskRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        let decisions = &self.runner.decisions;
        let job = decisions.ask(actor, request.job, &request.plan).await?;
        self.job_reply(job).await
    }

    async fn replan(&self, request: Request<v1::JobRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        let job = self.runner.decisions.replan(actor, request.job).await?;
        self.job_reply(job).await
    }

    async fn rebase(&self, request: Request<v1::RebaseRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        let decisions = &self.runner.decisions;
        let job = decisions
            .rebase(actor, request.job, request.plan.as_deref(), request.resolve)
            .await?;
        self.job_reply(job).await
    }

    async fn amend(&self, request: Request<v1::AmendRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        let amendment = Amendment {
            drop_hunk_at: request.drop_hunk_at,
            drop: request.drop,
            patch: request.patch,
        };

        let decisions = &self.runner.decisions;
        let job = decisions
            .amend(actor, request.job, request.plan.as_deref(), amendment)
            .await?;
        self.job_reply(job).await
    }

    async fn propose(&self, request: Request<v1::ProposeRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        let decisions = &self.runner.decisions;
        let job = decisions
            .propose(actor, request.job, request.plan.as_deref())
            .await?;
        self.job_reply(job).await
    }

    async fn shell(&self, request: Request<Streaming<v1::ShellInput>>) -> Reply<Self::ShellStream> {
        let (actor, input) = operator(request)?;
        let output = shell(self.runner.clone(), actor, input);
        output.await.map(Response::new)
    }

    async fn preview(&self, request: Request<v1::JobRequest>) -> Reply<v1::PreviewResponse> {
        let preview = reads::preview(&self.runner, request.get_ref().job);
        preview.await.map(Response::new)
    }

    async fn allow(&self, request: Request<v1::AllowRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        let decisions = &self.runner.decisions;
        let job = decisions
            .allow(actor, request.job, &request.destination)
            .await?;
        self.job_reply(job).await
    }

    async fn answer(&self, request: Request<v1::AnswerRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;

        // An answer that is on record must reach the gateway, even if the client hangs up.
        let runner = self.runner.clone();
        let answering = async move {
            runner
                .decisions
                .answer(actor, request.job, &request.request, request.send)
                .await
        };
        let job = to_the_end(answering).await??;
        self.job_reply(job).await
    }

    async fn discard(&self, request: Request<v1::JobRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        let job = self.runner.decisions.discard(actor, request.job).await?;
        self.job_reply(job).await
    }

    async fn kill(&self, request: Request<v1::JobRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        let job = self.runner.decisions.kill(actor, request.job).await?;
        self.job_reply(job).await
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::time::timeout;

    use super::*;
    use crate::{
        domain::job::State,
        rpc::access::request_from_operator,
        runner::rig::{DEADLINE, Rig, hangs},
    };

    #[tokio::test]
    async fn an_approval_reaches_the_gateway_though_its_client_hangs_up() {
        let rig = Rig::new("", hangs).await.working();
        let job = rig.submit("app").await;
        rig.until(job, State::Running).await;
        let answered = rig.hold_a_write(job).await;
        let service = Service {
            runner: rig.runner.clone(),
        };

        // When a client hangs up, the server drops the handler's future.
        let approval = v1::AnswerRequest {
            job,
            request: "w".into(),
            send: true,
        };
        let reply = service
            .answer(request_from_operator(approval))
            .now_or_never();
        assert!(reply.is_none(), "the handler ended before the hang-up");

        assert_eq!(timeout(DEADLINE, answered).await, Ok(Ok(true)));
    }
}
