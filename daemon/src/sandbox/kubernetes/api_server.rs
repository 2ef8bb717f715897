//! Talks to one cluster's API server, and puts its errors into words.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::{NamespaceResourceScope, api::core::v1::Pod};
use kube::{
    Api, Client, Config, Resource, ResourceExt,
    api::{AttachParams, AttachedProcess, DynamicObject, ListParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
    discovery::ApiResource,
};
use serde_json::Value;
use tokio::{sync::Mutex, time::timeout};

use crate::domain::{sandbox::Namespace, text::printable::printable};

/// How long one request may take.
pub const ANSWER_TIME: Duration = Duration::from_secs(12);
/// The most that waits in each direction of an `exec`. A step keeps that memory to its end.
const PIPE_BYTES: usize = 8 << 10;
const MAX_QUOTED_BYTES: usize = 600;

/// The API server, as seen from one namespace.
pub struct ApiServer {
    pub namespace: Namespace,
    client: Mutex<Option<Client>>,
}

/// The error for a request that the API server has answered with a refusal.
#[derive(Debug, thiserror::Error)]
#[error("the cluster says: {words}")]
pub struct Refusal {
    /// The status of HTTP.
    pub code: u16,
    /// The API's code for the cause.
    reason: String,
    words: String,
}

impl ApiServer {
    /// Names the server, which need not be running yet.
    pub fn of(namespace: Namespace) -> Self {
        Self {
            namespace,
            client: Mutex::default(),
        }
    }

    /// Returns the client. The first call reads the kubeconfig.
    pub async fn client(&self) -> Result<Client> {
        let mut known = self.client.lock().await;
        if let Some(client) = &*known {
            return Ok(client.clone());
        }
        let client = self.read_the_kubeconfig().await.map_err(|error| {
            anyhow!(
                "cannot use the kubeconfig: {error}. Check `kubeconfig` and `context` under \
                 [sandbox.kubernetes]"
            )
        })?;
        Ok(known.insert(client).clone())
    }

    /// Has the kubeconfig read again, since the operator may have put a new token into it.
    pub async fn forget_the_client(&self) {
        *self.client.lock().await = None;
    }

    /// Returns the API for the namespace's objects of one kind.
    pub async fn api<K>(&self) -> Result<Api<K>>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        Ok(Api::namespaced(self.client().await?, &self.namespace.name))
    }

    /// Creates a pod, and returns all that was stored, with any field that is newer than Cordon.
    pub async fn create_pod(&self, pod: &Value, how: &PostParams) -> Result<Value> {
        let kind = ApiResource::erase::<Pod>(&());
        let pods = Api::namespaced_with(self.client().await?, &self.namespace.name, &kind);
        let pod: DynamicObject = serde_json::from_value(pod.clone())?;
        let is_there = |error: &anyhow::Error| {
            let refusal = error.downcast_ref::<Refusal>();
            refusal.is_some_and(|refusal| refusal.reason == "AlreadyExists")
        };
        let stored = match ask(pods.create(how, &pod)).await {
            // No name is used twice, so this is from a try whose answer was lost.
            Err(error) if is_there(&error) => {
                let named = format!("metadata.name={}", pod.name_any());
                let found = ask(pods.list(&ListParams::default().fields(&named))).await?;
                found.items.into_iter().next().ok_or(error)?
            }
            created => created?,
        };
        Ok(serde_json::to_value(stored)?)
    }

    /// Starts a program in a container. Its output must be read, or its input stands still too.
    pub async fn exec(
        &self,
        pod: &str,
        container: &str,
        command: &[String],
        has_input: bool,
    ) -> Result<AttachedProcess> {
        let how = AttachParams::default()
            .container(container)
            .stdin(has_input)
            .max_stdin_buf_size(PIPE_BYTES)
            .max_stdout_buf_size(PIPE_BYTES);
        ask(self.api::<Pod>().await?.exec(pod, command.to_vec(), &how)).await
    }

    async fn read_the_kubeconfig(&self) -> Result<Client> {
        let options = KubeConfigOptions {
            context: self.namespace.context.clone(),
            ..KubeConfigOptions::default()
        };
        let config = match &self.namespace.kubeconfig {
            Some(file) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
            }
            None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await?,
        };
        Ok(Client::try_from(config)?)
    }
}

/// Waits for the answer to a request. The error may be a [`Refusal`].
pub fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> impl Future<Output = Result<T>> {
    // The client's futures are large, and each step would hold room for many of them.
    let request = Box::pin(request);
    async move {
        let answer = timeout(ANSWER_TIME, request).await.ok();
        answer.with_context(no_answer)?.map_err(explain)
    }
}

/// Returns the message for an API server that is silent.
pub fn no_answer() -> String {
    format!("the cluster's API server has not answered for {ANSWER_TIME:?}")
}

/// Turns an error of the client's into one for people to read.
pub fn explain(error: kube::Error) -> anyhow::Error {
    if let kube::Error::Api(status) = error {
        let words = quote(&status.message);
        let code = status.code;
        let reason = status.reason;
        return Refusal {
            code,
            reason,
            words,
        }
        .into();
    }
    let error = anyhow::Error::new(error);
    let cause = quote(&error.root_cause().to_string());
    anyhow!("cannot reach the cluster's API server: {cause}")
}

/// Returns the cluster's words as one line of plain text, which is not too long.
pub fn quote(words: &str) -> String {
    let words = printable(words);
    let mut line = Vec::from_iter(words.split_whitespace()).join(" ");
    line.truncate(line.floor_char_boundary(MAX_QUOTED_BYTES));
    line.trim_end_matches('.').into()
}
