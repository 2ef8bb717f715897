//! The settings of a sandbox that is a pod.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

/// Where pods run, and on which runtime.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    #[serde(flatten)]
    pub namespace: Namespace,
    /// The cluster's name for a runtime. Without a name, a node uses its default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime_class: Option<String>,
}

/// One namespace of one Kubernetes cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Namespace {
    /// The file that says how to reach the cluster. Without one, it is found as `kubectl` does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubeconfig: Option<PathBuf>,
    /// The entry of that file to use. Without one, it is the file's current context.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    #[serde(rename = "namespace")]
    pub name: String,
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a pod in the namespace {}", self.namespace.name)
    }
}
