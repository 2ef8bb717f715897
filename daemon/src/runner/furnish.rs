//! Checks a commit out, with the submodules and the Git LFS files that the operator allows.

use std::{
    collections::VecDeque,
    fs::File,
    io::{
        Write, {self},
    },
};

use anyhow::{Context, Result};
use bytesize::ByteSize;

use super::{Repo, Runner};
use crate::{
    domain::{
        ids::Sha, job::Job, plan::inspection::listed, policy::submodule::name_on_forge,
        sandbox::StepSpec,
    },
    forge::{
        Repository, {self},
    },
    git::{Checkout, Remote, Workspace},
    os::files::Owner,
};

/// Nested ones count, so a cycle ends too.
const MAX_SUBMODULES: usize = 200;

impl Runner {
    /// Returns a remark on each thing that is left out. `by_a_fork` are the paths that a fork changed, which fetch nothing.
    pub(super) async fn check_out(
        &self,
        (repo, job, spec): (&Repo, &Job, &StepSpec),
        workspace: &Workspace,
        checkout: Checkout<'_>,
        by_a_fork: &[String],
    ) -> Result<Vec<String>> {
        let owner = self
            .executors
            .of(&spec.confinement)
            .capabilities()
            .file_owner;
        workspace.check_out(&repo.mirror, checkout, owner).await?;
        let mut furnisher = Furnisher {
            runner: self,
            repo,
            job,
            workspace,
            by_a_fork,
            remarks: Vec::new(),
        };
        let (filled, resolved) = (
            furnisher.submodules(checkout.files, spec, owner).await?,
            furnisher.lfs().await?,
        );
        if filled || resolved {
            workspace.settle(&[]).await?;
        }
        workspace.seal(owner).await?;
        Ok(furnisher.remarks)
    }

    /// For the gate. They are kept in a file, since another daemon may inspect the run.
    pub(super) fn remark(
        &self,
        job: &Job,
        remarks: impl IntoIterator<Item = String>,
    ) -> io::Result<()> {
        for mut remark in remarks {
            self.scanner().mask(&mut remark);
            let mut file = File::options()
                .append(true)
                .create(true)
                .open(self.layout.remarks(job.run()))?;
            writeln!(file, "{}", remark.replace('\n', " "))?;
        }
        Ok(())
    }

    pub(super) fn remarks(&self, job: &Job) -> Vec<String> {
        std::fs::read_to_string(self.layout.remarks(job.run()))
            .unwrap_or_default()
            .lines()
            .map(Into::into)
            .collect()
    }
}

struct Furnisher<'a> {
    runner: &'a Runner,
    repo: &'a Repo,
    job: &'a Job,
    workspace: &'a Workspace,
    by_a_fork: &'a [String],
    remarks: Vec<String>,
}

impl Furnisher<'_> {
    /// Whether any was filled.
    async fn submodules(
        &mut self,
        commit: &Sha,
        spec: &StepSpec,
        owner: Option<Owner>,
    ) -> Result<bool> {
        let top = self
            .workspace
            .submodules(&self.workspace.scratch, commit, "")
            .await?;
        if top.is_empty() {
            return Ok(false);
        }
        let remote = self.repository().await?.remote;
        let mut queue: VecDeque<_> = top
            .into_iter()
            .map(|submodule| (submodule, remote.clone()))
            .collect();
        let (mut filled, mut left) = (0, Vec::new());
        while let Some((submodule, parent)) = queue.pop_front() {
            let name = match (&submodule.address, &parent) {
                (Some(address), Remote::Http { url, .. }) if spec.submodules => {
                    name_on_forge(address, url)
                }
                _ => None,
            };
            let allowed = self.repo.submodules.iter().find(|(allowed, _)| {
                name.as_ref()
                    .is_some_and(|name| name.eq_ignore_ascii_case(allowed))
            });
            let why = match allowed {
                None => "not in `submodules`",
                _ if self
                    .by_a_fork
                    .iter()
                    .any(|path| *path == submodule.path || path == ".gitmodules") =>
                {
                    "the fork changed it"
                }
                _ if filled >= MAX_SUBMODULES => "there are too many",
                Some((name, mirror)) => {
                    let found = self
                        .repo
                        .forge
                        .submodule(name)
                        .await
                        .with_context(|| format!("the submodule {name}"))?;
                    if self.job.origin.is_fork() && !found.public {
                        "private, and this is a fork"
                    } else if !mirror.pin(self.job.id, &submodule.commit).await?
                        && !mirror
                            .fetch_commit(&found.remote, self.job.id, &submodule.commit)
                            .await
                            .map_err(forge::Error::from)?
                    {
                        "its commit is gone"
                    } else if let Some(scratch) =
                        self.workspace.fill(&submodule, mirror, owner).await?
                    {
                        filled += 1;
                        let nested = self
                            .workspace
                            .submodules(
                                &scratch,
                                &submodule.commit,
                                &format!("{}/", submodule.path),
                            )
                            .await?;
                        queue.extend(
                            nested
                                .into_iter()
                                .map(|nested| (nested, found.remote.clone())),
                        );
                        continue;
                    } else {
                        "its place is taken"
                    }
                }
            };
            left.push(format!("{} ({why})", submodule.path));
        }
        self.remarks
            .extend(listed("Submodules were left empty", left));
        Ok(filled > 0)
    }

    /// Whether any pointer was replaced.
    async fn lfs(&mut self) -> Result<bool> {
        let Some(limit) = self.repo.config.workflow.lfs_bytes else {
            return Ok(false);
        };
        let mut pointers = self.workspace.pointers().await?;
        pointers.sort_by_key(|pointer| pointer.size);
        let mut bytes = 0u64;
        let (wanted, mut left): (Vec<_>, Vec<_>) = pointers
            .into_iter()
            .partition(|pointer| !self.by_a_fork.iter().any(|path| pointer.path == **path));
        let (wanted, too_large): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|pointer| {
            bytes = bytes.saturating_add(pointer.size);
            bytes <= limit
        });
        let cache = self.repo.mirror.lfs_objects();
        if !wanted.is_empty() {
            forge::lfs::download(&self.repository().await?.remote, &wanted, &cache).await?;
        }
        let (there, missing): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|pointer| {
            cache
                .join(pointer.oid.as_str())
                .metadata()
                .is_ok_and(|found| found.len() == pointer.size)
        });
        left.extend(missing);
        for (why, pointers) in [
            (
                format!("past the `max_lfs_size` of {}", ByteSize(limit)),
                too_large,
            ),
            ("not given by the forge, or a fork's own".into(), left),
        ] {
            self.remarks.extend(listed(
                &format!("Left as Git LFS pointers ({why})"),
                pointers
                    .iter()
                    .map(|pointer| pointer.path.to_string_lossy()),
            ));
        }
        if there.is_empty() {
            return Ok(false);
        }
        self.workspace.resolve(there, &self.repo.mirror).await?;
        Ok(true)
    }

    async fn repository(&self) -> Result<Repository> {
        self.repo.identify(&self.runner.store).await
    }
}
