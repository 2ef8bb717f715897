//! One handler for each call.

use std::{cmp::Reverse, sync::Arc};

use cordon_proto::{
    REVISION,
    v1::{
        cordon_server::Cordon,
        {self},
    },
};
use futures_util::future::try_join_all;
use tonic::{Request, Response, Status};

use super::{
    access::{is_viewer, operator},
    convert::internal,
    masks, metrics, reads,
    streams::{
        Stream, {self},
    },
    views,
};
use crate::{
    domain::{job::Job, plan::edit::Edit},
    runner::{Garbage, Runner, Submission},
    store::AuditPage,
};

const MAX_GARBAGE: usize = 1000;

type Reply<T> = Result<Response<T>, Status>;

pub struct Service {
    pub runner: Arc<Runner>,
}

impl Service {
    async fn status(&self) -> Reply<v1::DaemonStatus> {
        views::status(&self.runner, false).await.map(Response::new)
    }

    async fn job(&self, job: Job) -> Reply<v1::Job> {
        views::job(&self.runner, job).await.map(Response::new)
    }
}

/// A client that hangs up does not cut this short.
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
    type ReadLogStream = Stream<v1::Chunk>;
    type ReadDiffStream = Stream<v1::Chunk>;

    async fn hello(&self, request: Request<v1::HelloRequest>) -> Reply<v1::HelloResponse> {
        let version = env!("CARGO_PKG_VERSION");
        if request.get_ref().revision > REVISION {
            let cause = format!(
                "the daemon ({version}) is older than this client. Restart it from the newer program"
            );
            return Err(Status::failed_precondition(cause));
        }
        Ok(Response::new(v1::HelloResponse {
            revision: REVISION,
            version: version.into(),
        }))
    }

    async fn get_status(&self, request: Request<v1::GetStatusRequest>) -> Reply<v1::DaemonStatus> {
        views::status(&self.runner, is_viewer(&request))
            .await
            .map(Response::new)
    }

    async fn watch_status(
        &self,
        request: Request<v1::GetStatusRequest>,
    ) -> Reply<Self::WatchStatusStream> {
        Ok(Response::new(streams::statuses(
            self.runner.clone(),
            is_viewer(&request),
        )))
    }

    async fn why(&self, request: Request<v1::WhyRequest>) -> Reply<v1::WhyResponse> {
        let repo = self.runner.decisions.repo_named(&request.get_ref().repo)?;
        let (found, why_not) = self
            .runner
            .intake
            .why(&repo, request.get_ref().number)
            .await?;
        let jobs = try_join_all(found.into_iter().map(|job| views::job(&self.runner, job))).await?;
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
        let (
            actor,
            v1::EditRequest {
                job,
                plan,
                commit_message,
                title,
                body,
            },
        ) = operator(request)?;
        self.job(
            self.runner
                .decisions
                .edit(
                    actor,
                    job,
                    &plan,
                    Edit {
                        commit_message,
                        title,
                        body,
                    },
                )
                .await?,
        )
        .await
    }

    async fn poll(&self, request: Request<v1::PollRequest>) -> Reply<v1::DaemonStatus> {
        operator(request)?;

        let runner = self.runner.clone();
        to_the_end(async move { runner.intake.poll_all().await }).await?;
        self.status().await
    }

    async fn reload(&self, request: Request<v1::ReloadRequest>) -> Reply<v1::DaemonStatus> {
        let ((actor, _), runner) = (operator(request)?, self.runner.clone());
        let reload = async move {
            runner.decisions.reload(actor).await?;
            runner.intake.poll_all().await;
            anyhow::Ok(())
        };
        to_the_end(reload).await?.map_err(|error| {
            Status::failed_precondition(format!(
                "{error:#}\nThe daemon keeps the config that it had."
            ))
        })?;
        self.status().await
    }

    async fn gc(&self, request: Request<v1::GcRequest>) -> Reply<v1::GcResponse> {
        let ((actor, request), runner) = (operator(request)?, self.runner.clone());
        let mut found =
            to_the_end(async move { runner.retention.clear(actor, request.dry_run).await })
                .await?
                .map_err(internal)?;
        found.sort_by_key(|garbage| Reverse(garbage.bytes));
        let (count, bytes) = (
            found.len() as u64,
            found.iter().map(|garbage| garbage.bytes).sum(),
        );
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

    async fn get_metrics(&self, _: Request<v1::GetStatusRequest>) -> Reply<v1::Metrics> {
        metrics::text(&self.runner)
            .await
            .map(|text| Response::new(v1::Metrics { text }))
            .map_err(internal)
    }

    async fn set_paused(&self, request: Request<v1::SetPausedRequest>) -> Reply<v1::DaemonStatus> {
        let (actor, request) = operator(request)?;
        let repo = request.repo.as_deref();
        if request.paused {
            self.runner.decisions.pause(actor, repo).await?;
        } else {
            self.runner.decisions.resume(actor, repo).await?;
        }
        self.status().await
    }

    async fn stop_all(&self, request: Request<v1::StopAllRequest>) -> Reply<v1::StopReport> {
        let ((actor, _), runner) = (operator(request)?, self.runner.clone());
        Ok(Response::new(
            to_the_end(async move { runner.stop_all.stop(actor).await })
                .await?
                .into(),
        ))
    }

    async fn read_audit(
        &self,
        request: Request<v1::ReadAuditRequest>,
    ) -> Reply<v1::ReadAuditResponse> {
        let v1::ReadAuditRequest {
            from,
            backward,
            job,
        } = request.into_inner();
        let (entries, scanner) = (
            self.runner
                .shared
                .store
                .entries(AuditPage {
                    from,
                    backward,
                    job,
                })
                .await?,
            self.runner.shared.config.scanner(),
        );
        Ok(Response::new(v1::ReadAuditResponse {
            entries: entries
                .into_iter()
                .map(|entry| masks::entry(&scanner, entry.into()))
                .collect(),
        }))
    }

    async fn list_jobs(
        &self,
        request: Request<v1::ListJobsRequest>,
    ) -> Reply<v1::ListJobsResponse> {
        views::page(&self.runner, request.into_inner())
            .await
            .map(Response::new)
    }

    async fn get_job(&self, request: Request<v1::JobRequest>) -> Reply<v1::JobDetail> {
        views::detail(&self.runner, request.get_ref().job)
            .await
            .map(Response::new)
    }

    async fn watch(&self, request: Request<v1::WatchRequest>) -> Reply<Self::WatchStream> {
        Ok(Response::new(streams::changes(
            self.runner.clone(),
            request.get_ref().cursor,
        )))
    }

    async fn read_log(&self, request: Request<v1::ReadLogRequest>) -> Reply<Self::ReadLogStream> {
        reads::log(self.runner.clone(), request.into_inner())
            .await
            .map(Response::new)
    }

    async fn read_diff(
        &self,
        request: Request<v1::ReadDiffRequest>,
    ) -> Reply<Self::ReadDiffStream> {
        reads::diff(&self.runner, request.into_inner())
            .await
            .map(Response::new)
    }

    async fn submit(&self, request: Request<v1::SubmitRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        self.job(
            self.runner
                .decisions
                .submit(
                    actor,
                    Submission {
                        repo: request.repo,
                        title: request.title,
                        body: request.body,
                        range: request.review,
                    },
                )
                .await?,
        )
        .await
    }

    async fn approve(&self, request: Request<v1::ApproveRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        self.job(
            self.runner
                .decisions
                .approve(actor, request.job, &request.plan, request.override_reason)
                .await?,
        )
        .await
    }

    async fn retry(&self, request: Request<v1::RetryRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        self.job(
            self.runner
                .decisions
                .retry(actor, request.job, request.note, request.continue_work)
                .await?,
        )
        .await
    }

    async fn replan(&self, request: Request<v1::JobRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        self.job(self.runner.decisions.replan(actor, request.job).await?)
            .await
    }

    async fn allow(&self, request: Request<v1::AllowRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        self.job(
            self.runner
                .decisions
                .allow(actor, request.job, &request.destination)
                .await?,
        )
        .await
    }

    async fn answer(&self, request: Request<v1::AnswerRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        let runner = self.runner.clone();
        let answering = async move {
            runner
                .decisions
                .answer(actor, request.job, &request.request, request.send)
                .await
        };
        self.job(to_the_end(answering).await??).await
    }

    async fn discard(&self, request: Request<v1::JobRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        self.job(self.runner.decisions.discard(actor, request.job).await?)
            .await
    }

    async fn kill(&self, request: Request<v1::JobRequest>) -> Reply<v1::Job> {
        let (actor, request) = operator(request)?;
        self.job(self.runner.decisions.kill(actor, request.job).await?)
            .await
    }
}
