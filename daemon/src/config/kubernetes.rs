//! Reads the table `[sandbox.kubernetes]`.

use std::path::PathBuf;

use toml::de::DeValue;

use super::{error::Fault, reader::Table, values};
use crate::domain::sandbox::{Cluster, Namespace};

/// The most characters that Kubernetes allows in the name of a namespace.
const MAX_NAME: usize = 63;

/// The table's keys, before the defaults are applied.
#[derive(Clone, Default)]
pub struct KubernetesKeys {
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
    namespace: Option<String>,
    runtime_class: Option<String>,
}

impl KubernetesKeys {
    /// Reads the table. `applies` says that the executor beside it is `kubernetes`.
    pub fn read(mut table: Table<'_>, applies: bool, inherited: &Self) -> Self {
        let refuse_elsewhere = || values::only_with_executor("kubernetes", applies);

        let directory = table.directory();
        let kubeconfig = table.value("kubeconfig", |value| {
            refuse_elsewhere()?;
            values::path(value, &directory)
        });
        let context = table.value("context", |value| {
            refuse_elsewhere()?;
            Ok(values::text(value)?.trim().to_owned())
        });
        let namespace = table.value("namespace", |value| {
            refuse_elsewhere()?;
            name(value, "-", "cordon-runs")
        });
        let runtime_class = table.value("runtime_class", |value| {
            refuse_elsewhere()?;
            name(value, "-.", "gvisor")
        });
        table.report_unknown_keys();

        Self {
            kubeconfig: kubeconfig.or(inherited.kubeconfig.clone()),
            context: context.or(inherited.context.clone()),
            namespace: namespace.or(inherited.namespace.clone()),
            runtime_class: runtime_class.or(inherited.runtime_class.clone()),
        }
    }

    /// Returns the settings. It returns `None`, after a report, if there is no namespace.
    pub fn resolve(self, repo: &Table<'_>) -> Option<Cluster> {
        if self.namespace.is_none() {
            repo.report_missing(
                "sandbox.kubernetes.namespace",
                r#"Under [sandbox.kubernetes], add a line such as namespace = "cordon-runs"."#,
            );
        }
        Some(Cluster {
            namespace: Namespace {
                kubeconfig: self.kubeconfig,
                context: self.context,
                name: self.namespace?,
            },
            runtime_class: self.runtime_class,
        })
    }
}

/// Parses the name of an object in a cluster, which may have these `marks` inside it.
fn name(value: &DeValue<'_>, marks: &str, example: &str) -> Result<String, Fault> {
    let name = values::text(value)?.trim().to_owned();
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let has_plain_ends = name.starts_with(is_plain) && name.ends_with(is_plain);

    let is_allowed = |c: char| is_plain(c) || marks.contains(c);
    if has_plain_ends && name.len() <= MAX_NAME && name.chars().all(is_allowed) {
        return Ok(name);
    }
    Err(Fault::new(
        format!("must be a name of at most {MAX_NAME} lower-case letters, digits and `-`"),
        format!(r#"Write it as the cluster does, like "{example}"."#),
    ))
}
