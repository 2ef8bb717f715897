//! A tiny call of the daemon's own, which shows whether a server lets the account in.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use tokio::time::timeout;

use super::{
    refusal::{Refusal, RefusalKind, speaks_of_credit},
    request::Addressed,
    server::{Provider, Reply, Unanswered, read_whole},
};
use crate::gateway::model::mask::masked_line;

const TRIAL_TIME: Duration = Duration::from_secs(90);

/// How a tiny call went. No text here has a secret.
pub enum Trial {
    Answered,
    Refused(Refusal),
    NoCredential(String),
    Unanswered(String),
}

impl Trial {
    /// Returns why no call to the server at `host` can succeed, if the trial shows that.
    pub(super) fn cause_of_a_block(&self, host: &str) -> Option<String> {
        let provider = format!("the model's provider at {host}");
        match self {
            Self::Refused(refusal) if refusal.kind == RefusalKind::NoCredit => Some(format!(
                "{provider} has no credit or quota left for Cordon: {refusal}"
            )),
            Self::Refused(refusal) if refusal.kind == RefusalKind::BadCredential => {
                Some(format!("{provider} refuses Cordon's credential: {refusal}"))
            }
            Self::NoCredential(why) => {
                Some(format!("there is no credential for {provider}: {why}"))
            }
            Self::Answered | Self::Refused(_) | Self::Unanswered(_) => None,
        }
    }

    /// Returns true if the server has let the account in, whatever it then made of the call.
    pub(super) fn was_let_in(&self) -> bool {
        match self {
            Self::Answered => true,
            Self::Refused(refusal) => {
                refusal.kind == RefusalKind::BadRequest || refusal.status.as_u16() == 404
            }
            Self::NoCredential(_) | Self::Unanswered(_) => false,
        }
    }
}

impl Provider {
    /// Makes the tiny call in `request`.
    pub async fn try_out(&self, request: &Addressed) -> Trial {
        let mut secrets = self.minted();
        let exchange = async {
            match self.send(request, &mut secrets).await? {
                Reply::Refused(.., refusal) => Ok(Trial::Refused(refusal)),
                Reply::Good(response) => {
                    let body = read_whole(response.into_body()).await;
                    Ok(judge_whole(&body.map_err(Unanswered::Lost)?))
                }
            }
        };

        let outcome = timeout(TRIAL_TIME, exchange).await;
        let line = |text: &str| masked_line(&secrets, text);
        match outcome {
            Ok(Ok(Trial::Refused(refusal))) => Trial::Refused(Refusal {
                words: line(&refusal.words),
                ..refusal
            }),
            Ok(Ok(Trial::Unanswered(why))) => Trial::Unanswered(line(&why)),
            Ok(Ok(trial)) => trial,
            Ok(Err(Unanswered::NoCredential(error))) => {
                Trial::NoCredential(line(&format!("{error:#}")))
            }
            Ok(Err(Unanswered::NotSent(error) | Unanswered::Lost(error))) => {
                Trial::Unanswered(line(&format!("{error:#}")))
            }
            Err(_) => Trial::Unanswered("it did not answer".into()),
        }
    }
}

/// Some servers put an error into a reply with a good status. A website answers anything so.
fn judge_whole(body: &[u8]) -> Trial {
    match serde_json::from_slice::<serde_json::Value>(body) {
        Ok(reply) if reply["error"].is_null() => Trial::Answered,
        Ok(reply) if speaks_of_credit(&reply["error"].to_string()) => {
            let status = StatusCode::PAYMENT_REQUIRED;
            Trial::Refused(Refusal::of(status, &HeaderMap::new(), body))
        }
        Ok(reply) => Trial::Unanswered(format!("it failed during a reply: {}", reply["error"])),
        Err(_) => Trial::Unanswered("its reply is not JSON".into()),
    }
}
