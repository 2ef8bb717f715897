//! Reads the `[worker]` table, which says which program does the work.

use std::time::Duration;

use toml::de::DeValue;

use super::{error::Fault, model::Model, preset::Preset, reader::Table, values};
use crate::domain::{policy::tier::Tier, sandbox::Harness};

/// The program that does a repository's work, and what happens when it fails.
#[derive(Clone, Debug)]
pub struct Worker {
    /// Which agent it is, which also says how to read its output.
    pub harness: Harness,
    /// The program and its arguments. For a preset, this runs the preset's script.
    pub command: Vec<String>,
    /// The time limit for one run, counted from the worker's start.
    pub timeout: Duration,
    /// The number of times that the worker may fail before the job has failed.
    pub attempts: u32,
    /// The wait after the worker's first failure. It doubles after each further failure.
    pub retry_backoff: Duration,
    /// The operator's own text for the trusted part of the prompt.
    pub instructions: Option<String>,
}

/// The keys of `[worker]` or `[repo.worker]`, before the defaults are applied.
#[derive(Clone, Default)]
pub(super) struct WorkerKeys {
    harness: Option<Harness>,
    command: Option<Vec<String>>,
    timeout: Option<Duration>,
    attempts: Option<u32>,
    retry_backoff: Option<Duration>,
    instructions: Option<String>,
}

impl WorkerKeys {
    /// Reads the table. A key that it does not set comes from `inherited`.
    pub(super) fn read(mut table: Table<'_>, inherited: &Self) -> Self {
        let harness = table.value("harness", values::choice).or(inherited.harness);
        let command = table.value("command", |value| custom_command(value, harness));
        let timeout = table.value("timeout", |value| {
            values::duration(value, Duration::from_secs(1))
        });
        let attempts = table.value("attempts", |value| values::number(value, 1..=100));
        let retry_backoff = table.value("retry_backoff", |value| {
            values::duration(value, Duration::ZERO)
        });
        let instructions = table.value("instructions", values::text);
        table.report_unknown_keys();

        Self {
            harness,
            command: command.or(inherited.command.clone()),
            timeout: timeout.or(inherited.timeout),
            attempts: attempts.or(inherited.attempts),
            retry_backoff: retry_backoff.or(inherited.retry_backoff),
            instructions: instructions.or(inherited.instructions.clone()),
        }
    }

    /// Applies the defaults. Returns `None`, after a report, if the worker has no command to run.
    ///
    /// `section` names the table in which the operator should mend that.
    pub(super) fn resolve(
        self,
        repo: &Table<'_>,
        section: &str,
        model: Option<&Model>,
        tier: Tier,
    ) -> Option<Worker> {
        let Some(harness) = self.harness else {
            repo.report_missing(
                "worker.harness",
                "Under [worker], set harness = \"claude-code\", \"codex\", \"opencode\", \"pi\" \
                 or \"custom\".",
            );
            return None;
        };

        let command = match (Preset::of(harness), self.command) {
            (Some(preset), _) => preset_command(repo, section, preset, model, tier)?,
            (None, Some(command)) => command,
            (None, None) => {
                let remedy = format!(r#"Under [{section}], set command = ["…"]."#);
                repo.report_missing(&format!("{section}.command"), &remedy);
                return None;
            }
        };

        Some(Worker {
            harness,
            command,
            timeout: self.timeout.unwrap_or(Duration::from_mins(30)),
            attempts: self.attempts.unwrap_or(3),
            retry_backoff: self.retry_backoff.unwrap_or(Duration::from_secs(10)),
            instructions: self.instructions,
        })
    }
}

/// Parses `command`, which a preset does not take.
fn custom_command(value: &DeValue<'_>, harness: Option<Harness>) -> Result<Vec<String>, Fault> {
    match harness {
        None | Some(Harness::Custom) => values::command(value),
        Some(_) => Err(Fault::new(
            "is not used with this harness, which has its own command",
            r#"Remove this key, or set harness = "custom"."#,
        )),
    }
}

/// Returns the command that runs a preset's script, or reports that the agent has no usable model.
fn preset_command(
    repo: &Table<'_>,
    section: &str,
    preset: Preset,
    model: Option<&Model>,
    tier: Tier,
) -> Option<Vec<String>> {
    // A model that is missing because of a mistake in its table has been reported already.
    let model_keys = [
        "api", "provider", "url", "base_url", "region", "project", "name",
    ]
    .map(|key| format!("model.{key}"));
    if model.is_none() && model_keys.iter().any(|key| repo.has_refused(key)) {
        return None;
    }

    let Some(model) = model.filter(|model| preset.apis.contains(&model.api)) else {
        let apis: Vec<_> = preset.apis.iter().map(|api| format!("\"{api}\"")).collect();
        let (who, table) = match section {
            "worker" => ("this repository", "model"),
            _ => ("this repository's reviewer", "repo.reviewer.model"),
        };
        let fault = Fault::new(
            format!("{who} has no model that its harness can speak to"),
            format!("Give it a [{table}] with api = {}.", apis.join(" or ")),
        );
        repo.report(fault.at(&repo.place));
        return None;
    };

    let size = |tokens: Option<u32>| tokens.map(|it| it.to_string()).unwrap_or_default();
    let gets_a_shell = tier.lets_the_worker_write();
    Some(vec![
        "sh".into(),
        "-c".into(),
        preset.script,
        "sh".into(),
        model.api.to_string(),
        gets_a_shell.to_string(),
        model.openai_api.to_string(),
        size(model.context_tokens),
        size(model.output_tokens),
        model.server.provider.to_string(),
    ])
}
