//! The checks that need no sandbox.

use bytesize::ByteSize;
use futures_util::future::OptionFuture;
use http::StatusCode;
use rustix::fs::{Access, StatVfsMountFlags, access, statvfs};

use super::{Check, Standing};
use crate::{
    admin::{AuditLog, try_forge},
    config::{Config, Identity, Repo, Secret, Source},
    gateway::list_models,
    git,
    state::layout::Layout,
};

const LOW_DISK: ByteSize = ByteSize::gib(5);

pub async fn host(config: &Config) -> Vec<Check> {
    let mut checks = Vec::from_iter(
        git::check_installed()
            .await
            .err()
            .map(|error| Check::failed("git", error, "Put a newer git on PATH.")),
    );
    let nearest = config
        .state_dir
        .ancestors()
        .find(|directory| directory.exists())
        .unwrap_or(&config.state_dir);
    checks.push(
        match access(nearest, Access::WRITE_OK).and_then(|()| statvfs(nearest)) {
            Err(error) => Check::failed(
                "disk",
                anyhow::anyhow!("{}: {error}", nearest.display()),
                "Run this as the daemon's user, or correct `state_dir`.",
            ),
            Ok(disk) => {
                let free = ByteSize(disk.f_bavail * disk.f_frsize);
                Check::ok(
                    "disk",
                    format!("{free} free for {}", config.state_dir.display()),
                )
                .unless(
                    free < LOW_DISK,
                    Standing::Warn,
                    "Free some space, or move `state_dir`.",
                )
                .unless(
                    disk.f_flag.contains(StatVfsMountFlags::NOEXEC),
                    Standing::Fail,
                    "Move `state_dir` to a file system that allows execution.",
                )
            }
        },
    );
    let layout = Layout::offline(&config.state_dir);
    if layout.database().exists() {
        let verified = async { AuditLog::open(&config.state_dir)?.verify(None).await }.await;
        checks.push(match verified {
            Ok(found) => Check::ok(
                "audit log",
                format!("its {} entries are whole", found.head.seq),
            ),
            Err(error) => Check::failed(
                "audit log",
                error,
                "Treat it as an incident, as the manual's security page describes.",
            ),
        });
    }
    checks.extend(layout.stop_file().is_set().then(|| {
        Check::ok("queue", "`stop-all` holds it").unless(
            true,
            Standing::Warn,
            "When it is safe, run `cordon resume`.",
        )
    }));
    checks
}

pub async fn forge(repo: &Repo) -> Check {
    match try_forge(repo).await {
        Err(error) => Check::failed("forge", error, "Mend what that names."),
        Ok((branch, read_only)) => {
            let is_personal = matches!(&repo.source, Source::Forge { api, .. } if matches!(api.identity, Identity::Token(_)));
            let writes = match read_only {
                Some(_) => "nothing can be written",
                None if is_personal => {
                    "its account may push, though only a write would show what the token may do"
                }
                None => "branches can be made",
            };
            Check::ok("forge", format!("{branch} can be fetched, and {writes}"))
                .unless(is_personal && repo.forge() == "github", Standing::Warn, "A token can write at all times. Prefer an App, whose tokens write only after an approval.")
                .unless(read_only.is_some(), Standing::Fail, format!("Mend this: {}.", read_only.unwrap_or_default()))
        }
    }
}

pub async fn model(repo: &Repo) -> Option<Check> {
    let model = repo.model.as_ref()?;
    let url = &model.url;
    let list = async {
        let key = OptionFuture::from(model.key.as_ref().map(Secret::get))
            .await
            .transpose()?;
        list_models(model.api, url, key.as_ref()).await
    };
    Some(match list.await {
        Err(error) => Check::failed(
            "model",
            error.context(format!("cannot reach {url}")),
            "Check `model.url`, and this host's network.",
        ),
        Ok((status, reply)) => {
            let reply = String::from_utf8_lossy(&reply);
            let unlisted: Vec<_> = model
                .names
                .iter()
                .filter(|name| !reply.contains(*name))
                .cloned()
                .collect();
            Check::ok(
                "model",
                format!("{url} answered {status} for its list of models"),
            )
            .unless(
                !unlisted.is_empty(),
                Standing::Warn,
                format!(
                    "It does not list {}. Check `model.name`.",
                    unlisted.join(", ")
                ),
            )
            .unless(
                !status.is_success(),
                Standing::Warn,
                "Check `model.url`, unless this server keeps no such list.",
            )
            .unless(
                matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN),
                Standing::Fail,
                "Correct `model.key`.",
            )
        }
    })
}
