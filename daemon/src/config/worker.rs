//! The `[worker]` table.

use std::time::Duration;

use super::{
    Model, Worker,
    preset::Preset,
    reader::{Table, fault},
    values,
};
use crate::domain::{policy::tier::Tier, sandbox::Harness};

#[derive(Default)]
pub struct WorkerKeys {
    harness: Option<Harness>,
    command: Option<Vec<String>>,
    timeout: Option<Duration>,
    attempts: Option<u32>,
    retry_backoff: Option<Duration>,
    instructions: Option<String>,
}

impl WorkerKeys {
    pub fn read(mut table: Table<'_>, inherited: &Self) -> Self {
        let harness = table.value("harness", values::choice).or(inherited.harness);
        let custom = || match harness {
            None | Some(Harness::Custom) => Ok(()),
            Some(_) => Err(fault(
                "is not used with this harness",
                r#"Remove it, or set harness = "custom"."#,
            )),
        };
        let keys = Self {
            harness,
            command: table
                .value("command", |value| custom().and(values::command(value)))
                .or(inherited.command.clone()),
            timeout: table
                .value("timeout", |value| {
                    values::duration(value, Duration::from_secs(1))
                })
                .or(inherited.timeout),
            attempts: table
                .value("attempts", |value| values::number(value, 1..=100))
                .or(inherited.attempts),
            retry_backoff: table
                .value("retry_backoff", |value| {
                    values::duration(value, Duration::ZERO)
                })
                .or(inherited.retry_backoff),
            instructions: table
                .value("instructions", values::text)
                .or(inherited.instructions.clone()),
        };
        table.finish();
        keys
    }

    pub fn resolve(self, repo: &Table<'_>, model: Option<&Model>, tier: Tier) -> Option<Worker> {
        let Some(harness) = self.harness else {
            repo.missing(
                "worker.harness",
                r#"Under [worker], set harness = "claude-code", "codex", "opencode", "pi" or "custom"."#,
            );
            return None;
        };
        let command = match Preset::of(harness) {
            Some(preset) => {
                let api = model
                    .map(|model| model.api)
                    .filter(|api| preset.apis.contains(api));
                if api.is_none() {
                    let apis: Vec<_> = preset.apis.iter().map(|api| format!("\"{api}\"")).collect();
                    let remedy = format!("Give it a [model] with api = {}.", apis.join(" or "));
                    repo.report(
                        fault("its harness has no model that it can speak to", remedy)
                            .at(&repo.place),
                    );
                }
                let shell = if tier.lets_the_worker_write() {
                    "true"
                } else {
                    "false"
                };
                Some(vec![
                    "sh".into(),
                    "-c".into(),
                    preset.script,
                    "sh".into(),
                    api?.to_string(),
                    shell.into(),
                ])
            }
            None => self.command,
        };
        if command.is_none() {
            repo.missing("worker.command", r#"Under [worker], set command = ["…"]."#);
        }
        Some(Worker {
            harness,
            command: command?,
            timeout: self.timeout.unwrap_or(Duration::from_secs(30 * 60)),
            attempts: self.attempts.unwrap_or(3),
            retry_backoff: self.retry_backoff.unwrap_or(Duration::from_secs(10)),
            instructions: self.instructions,
        })
    }
}
