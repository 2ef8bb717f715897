//! Examines a model with one tiny call, which goes the way that a worker's calls go.

use anyhow::anyhow;
use http::StatusCode;

use super::diagnosis::Diagnosis;
use crate::{
    config::{Login, Model, Provider, Repo},
    domain::sandbox::Harness,
    gateway::{Providers, RefusalKind, Trial, list_models},
};

/// Examines the worker's model, and the reviewer's if that is another.
pub async fn models(repo: &Repo) -> Vec<Diagnosis> {
    let mut diagnoses = Vec::new();
    if let Some(model) = &repo.model {
        diagnoses.push(examine(model, repo.worker.harness, "model").await);
    }
    if let Some(model) = repo.reviewers_own_model() {
        let harness = repo.reviewer.worker.harness;
        diagnoses.push(examine(model, harness, "reviewer.model").await);
    }
    diagnoses
}

/// `table` is the model's place in the config.
async fn examine(model: &Model, harness: Harness, table: &'static str) -> Diagnosis {
    let (url, name) = (&model.server.url, &model.names[0]);
    let client = Providers::default().client(model.clone(), harness);
    let trial = client.try_out().await;

    let (why, remedy) = match trial.unwrap_or_else(|error| Trial::Unanswered(error.to_string())) {
        Trial::Answered => {
            let unlisted = unlisted_others(model).await.join(", ");
            let remedy = format!("It does not list {unlisted}. Check `{table}.name`.");
            return Diagnosis::new(table, format!("{name} at {url} answered a call"))
                .warn_if(!unlisted.is_empty(), remedy);
        }
        Trial::NoCredential(why) => (why, remedy_for_the_login(model, table)),
        Trial::Unanswered(why) => {
            let remedy = format!("Check the address under [{table}], and this host's network.");
            (why, remedy)
        }
        Trial::Refused(refusal) => {
            let remedy = match refusal.kind {
                RefusalKind::BadCredential => remedy_for_the_login(model, table),
                RefusalKind::NoCredit => "Add credit, or raise the limit, at the provider.".into(),
                RefusalKind::Overload => "The provider is busy. Try again in a moment.".into(),
                RefusalKind::BadRequest | RefusalKind::Other => {
                    format!("Check `{table}.name`, `{table}.api` and the server's address.")
                }
            };
            (refusal.to_string(), remedy)
        }
    };
    let error = anyhow!("a call to {name} at {url} failed: {why}");
    Diagnosis::failed(table, error, &remedy)
}

fn remedy_for_the_login(model: &Model, table: &str) -> String {
    match model.server.login {
        Login::Anonymous | Login::Key(_) => {
            format!("Correct `{table}.key`. Some servers also need `auth` or `headers`.")
        }
        Login::Aws { .. } | Login::Google(_) | Login::Entra { .. } => {
            "Run the doctor with the daemon's variables, and let that identity call the model."
                .into()
        }
    }
}

/// Returns those of the model's other names that the server's list lacks, if it has a list.
async fn unlisted_others(model: &Model) -> Vec<String> {
    let server = &model.server;
    let mut others = model.names[1..].to_vec();
    if others.is_empty() || server.provider != Provider::Direct {
        return Vec::new();
    }

    let key = match &server.login {
        Login::Key(secret) => secret.get().await.ok(),
        _ => None,
    };
    let Ok((StatusCode::OK, list)) = list_models(model.api, &server.root, key.as_ref()).await
    else {
        return Vec::new();
    };
    let list = String::from_utf8_lossy(&list);
    others.retain(|name| !list.contains(name));
    others
}
