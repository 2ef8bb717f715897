//! Examines what needs no sandbox: the host and the forge.

use std::path::Path;

use anyhow::{Result, anyhow};
use bytesize::ByteSize;
use rustix::fs::{Access, StatVfsMountFlags, access, statvfs};

use super::diagnosis::Diagnosis;
use crate::{
    admin::{
        audit::AuditLog,
        offline::{read_as_a_poll, with_forge},
    },
    config::{Config, Dialect, Identity, Repo, Source},
    forge::Forge,
    git,
    state::layout::Layout,
};

const LOW_DISK: ByteSize = ByteSize::gib(5);

/// Examines git, the disk, the audit log and the stop file. Git is reported only if it is unfit.
pub async fn host(config: &Config) -> Vec<Diagnosis> {
    let mut diagnoses = Vec::new();
    if let Err(error) = git::check_installed().await {
        diagnoses.push(Diagnosis::failed("git", error, "Put a newer git on PATH."));
    }
    diagnoses.push(disk(&config.state_dir));

    let layout = Layout::offline(&config.state_dir);
    if layout.database().exists() {
        diagnoses.push(audit_log(&config.state_dir).await);
    }
    if layout.stop_file().is_set() {
        let queue = Diagnosis::new("queue", "`stop-all` holds it");
        diagnoses.push(queue.warn_if(true, "When it is safe, run `cordon resume`."));
    }
    diagnoses
}

fn disk(state_dir: &Path) -> Diagnosis {
    // The daemon makes the state directory when it first starts.
    let existing = state_dir.ancestors().find(|directory| directory.exists());
    let existing = existing.unwrap_or(state_dir);
    let disk = match access(existing, Access::WRITE_OK).and_then(|()| statvfs(existing)) {
        Ok(disk) => disk,
        Err(error) => {
            let error = anyhow!("{}: {error}", existing.display());
            let remedy = "Run this as the daemon's user, or correct `state_dir`.";
            return Diagnosis::failed("disk", error, remedy);
        }
    };

    let free = ByteSize(disk.f_bavail * disk.f_frsize);
    Diagnosis::new("disk", format!("{free} free for {}", state_dir.display()))
        .warn_if(free < LOW_DISK, "Free some space, or move `state_dir`.")
        .fail_if(
            disk.f_flag.contains(StatVfsMountFlags::NOEXEC),
            "Move `state_dir` to a file system that allows execution.",
        )
}

async fn audit_log(state_dir: &Path) -> Diagnosis {
    let verifying = async { AuditLog::open(state_dir)?.verify(None).await };
    match verifying.await {
        Ok(verified) => {
            let observed = format!("its {} entries are whole", verified.head.seq);
            Diagnosis::new("audit log", observed)
        }
        Err(error) => {
            let remedy = "Treat it as an incident, as the manual's security page describes.";
            Diagnosis::failed("audit log", error, remedy)
        }
    }
}

/// Reads from a repository's forge, and judges the credential. It writes nothing.
pub async fn forge(repo: &Repo) -> Diagnosis {
    match with_forge(repo, async |forge| examine_forge(forge, repo).await).await {
        Ok(diagnosis) => diagnosis,
        Err(error) => Diagnosis::failed("forge", error, "Fix what that message names."),
    }
}

async fn examine_forge(forge: &dyn Forge, repo: &Repo) -> Result<Diagnosis> {
    let (repository, base) = read_as_a_poll(forge, repo).await?;
    let why_read_only = repository.read_only;

    let mut hidden_access = None;
    let mut unreadable_checks = Vec::new();
    if let Some(tracker) = forge.tracker() {
        hidden_access = tracker.hidden_access(&repository).await?;
        if repo.workflow.revise.on_failed_check {
            unreadable_checks = tracker.checks(&repository, &base.commit).await?.unreadable;
        }
    }

    let token_dialect = personal_token_dialect(repo);
    let writes = if why_read_only.is_some() {
        "nothing can be written"
    } else if token_dialect.is_some() {
        "its account may push, though only a write would show what the token may do"
    } else {
        "branches can be made"
    };
    let could_use_an_app = match token_dialect {
        Some(Dialect::GitHub) => true,
        Some(Dialect::Gitea) | None => false,
    };

    let observed = format!("{} can be fetched, and {writes}", base.branch);
    let diagnosis = Diagnosis::new("forge", observed)
        .warn_if(
            could_use_an_app,
            "A token can write at all times. \
             Prefer an App, whose tokens write only after an approval.",
        )
        .warn_if(
            !unreadable_checks.is_empty(),
            format!(
                "`revise_on_failed_check` is set, but {}.",
                unreadable_checks.join(". Also, ")
            ),
        )
        .fail_if(
            why_read_only.is_some(),
            format!("Fix this: {}.", why_read_only.unwrap_or_default()),
        )
        .fail_if(
            hidden_access.is_some(),
            format!("{}.", hidden_access.unwrap_or_default()),
        );
    Ok(diagnosis)
}

/// Returns the forge's dialect if Cordon signs in to the forge with a personal token.
fn personal_token_dialect(repo: &Repo) -> Option<Dialect> {
    match &repo.source {
        Source::Forge { api, .. } => match api.identity {
            Identity::Token(_) => Some(api.dialect()),
            Identity::App { .. } => None,
        },
        Source::Local(_) => None,
    }
}
