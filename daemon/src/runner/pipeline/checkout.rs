//! Checks a commit out, with the submodules and the Git LFS files that the operator allows.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use bytesize::ByteSize;

use super::{context::RunContext, upstream};
use crate::{
    domain::{
        ids::{Sha, Step},
        job::Kind,
        plan::inspection::listed,
        policy::submodule::name_on_forge,
        sandbox::Confinement,
    },
    forge::{self, lfs},
    git::{Checkout, Filling, GitError, HistoryUse, Mirror, Pointer, Remote, Submodule, Workspace},
    os::{
        files::{Owner, blocking, remove_tree},
        outbound,
    },
    runner::shared::spares::{FEWEST_FILES, Order},
    sandbox::{Resource, Volume},
};

/// Nested submodules count too, so this also ends a cycle.
const MAX_SUBMODULES: usize = 200;

/// What git is to show a checked commit as.
#[derive(Clone, Copy)]
pub enum Standing<'a> {
    /// The commit is the tip of this branch.
    TipOf(&'a str),
    /// The commit is on no branch, as in a review. Nothing is fetched on behalf of these paths.
    UnderReview { changed_by_a_fork: &'a [String] },
}

/// Makes an empty volume for steps of this run.
pub async fn create_volume(run: &RunContext<'_>, volume: &Volume) -> Result<()> {
    let created = run.executor().create_volume(volume).await;
    created.context("cannot create the workspace")?;

    let has_a_proxy = run
        .spec
        .confinements()
        .any(|confinement| confinement.allowlist().is_some());
    if !has_a_proxy {
        return Ok(());
    }

    // A proxy of the host's may open TLS. The worker's tools must then trust it as the host does.
    let dirs = volume.dirs.clone();
    blocking(move || {
        if let Some(authorities) = outbound::host_authorities()? {
            dirs.write_authorities(&authorities)?;
        }
        Ok(())
    })
    .await
}

/// Fills the agent's workspace, and returns a remark about each thing that is left out.
///
/// `changed_by_a_fork` lists paths. Nothing is fetched on behalf of those paths.
pub async fn check_out(
    run: &RunContext<'_>,
    volume: &Volume,
    checkout: Checkout<'_>,
    changed_by_a_fork: &[String],
) -> Result<Vec<String>> {
    let workspace = &volume.dirs.git_workspace();
    workspace.begin(&run.repo.mirror, checkout)?;
    let learning = async { upstream::settle(run, upstream::ask(run).await?).await };
    let (written, upstream) = tokio::join!(write_commit(run, workspace, checkout), learning);
    written?;
    let upstream = upstream?;

    // CI checks a pull request out on no branch.
    let base = &run.job.progress.base;
    let branch = (run.job.origin.kind != Kind::Review).then_some(base.branch.as_str());
    workspace
        .write_refs(checkout.head, branch, &upstream)
        .await?;
    complete(run, workspace, checkout.files, changed_by_a_fork).await
}

/// Fills the workspace of a check or of a second opinion.
pub async fn check_out_for_a_check(
    run: &RunContext<'_>,
    volume: &Volume,
    checkout: Checkout<'_>,
    standing: Standing<'_>,
) -> Result<()> {
    let workspace = &volume.dirs.git_workspace();
    workspace.begin(&run.repo.mirror, checkout)?;
    write_commit(run, workspace, checkout).await?;

    let mut upstream = upstream::of_the_run(run).await;
    let (branch, changed_by_a_fork) = match standing {
        Standing::TipOf(branch) => {
            upstream.assume_pushed(branch, checkout.head);
            (Some(branch), &[][..])
        }
        Standing::UnderReview { changed_by_a_fork } => (None, changed_by_a_fork),
    };
    workspace
        .write_refs(checkout.head, branch, &upstream)
        .await?;
    complete(run, workspace, checkout.files, changed_by_a_fork).await?;
    Ok(())
}

/// Removes the sandboxes of `steps`, and then the volume that they worked in, with its files.
pub async fn remove_volume(run: &RunContext<'_>, volume: &Volume, steps: &[Step]) -> Result<()> {
    for step in steps {
        let id = run.job.run().step(*step);
        run.executor().remove(Resource::Step(id)).await?;
    }
    run.executor().remove(Resource::Volume(volume.id)).await?;

    let directory = volume.dirs.root.clone();
    Ok(blocking(move || remove_tree(&directory)).await?)
}

/// Writes the files and the history. A large repository then gets a spare for its next checkout.
async fn write_commit(
    run: &RunContext<'_>,
    workspace: &Workspace,
    checkout: Checkout<'_>,
) -> Result<(), GitError> {
    let RunContext {
        shared, repo, job, ..
    } = run;
    // The mirror never has a fork's commit, and a fork must not use up the repository's spare.
    let has_spares = !job.origin.is_fork();
    let name = &repo.config.name;
    let owner = run.executor().capabilities().file_owner;
    let is_mounted = match run.spec.confinement {
        Confinement::Host => false,
        Confinement::Isolated(_) => true,
    };

    let filling = Filling {
        owner,
        history: HistoryUse {
            may_share: is_mounted && !run.spec.may_write_git(),
            may_replace: job.origin.pull.is_none() && job.origin.kind != Kind::Review,
        },
        spare: has_spares
            .then(|| shared.spares.take(name, owner, &workspace.private_git))
            .flatten(),
    };
    let files = workspace.check_out(&repo.mirror, checkout, filling).await?;

    if has_spares && files >= FEWEST_FILES {
        shared.spares.order(Order {
            repo: name.clone(),
            commit: job.progress.base.commit.clone(),
            owner,
        });
    }
    Ok(())
}

/// Adds what `commit` links to, and hands the shadow over. Returns the remarks.
async fn complete(
    run: &RunContext<'_>,
    workspace: &Workspace,
    commit: &Sha,
    changed_by_a_fork: &[String],
) -> Result<Vec<String>> {
    let owner = run.executor().capabilities().file_owner;
    let mut linked = LinkedContent {
        run,
        workspace,
        owner,
        changed_by_a_fork,
        remarks: Vec::new(),
    };
    let filled_a_submodule = linked.fill_submodules(commit).await?;
    let replaced_a_pointer = linked.replace_lfs_pointers().await?;
    if filled_a_submodule || replaced_a_pointer {
        workspace.update_baseline(&[]).await?;
    }

    if run.spec.may_write_git() {
        workspace.release_shadow(owner).await?;
    } else {
        workspace.lock_shadow(owner).await?;
    }
    Ok(linked.remarks)
}

/// Adds what a commit only links to: its submodules and its Git LFS files.
struct LinkedContent<'a> {
    run: &'a RunContext<'a>,
    workspace: &'a Workspace,
    owner: Option<Owner>,
    changed_by_a_fork: &'a [String],
    remarks: Vec<String>,
}

/// What became of one submodule.
enum SubmoduleOutcome {
    /// It is checked out. It has these submodules of its own, and came from this remote.
    Filled(Vec<Submodule>, Remote),
    /// It stays empty, for this reason.
    LeftEmpty(&'static str),
}

impl LinkedContent<'_> {
    /// Returns true if any submodule was filled.
    async fn fill_submodules(&mut self, commit: &Sha) -> Result<bool> {
        let top = self
            .workspace
            .submodules(&self.workspace.private_git, commit, "")
            .await?;
        if top.is_empty() {
            return Ok(false);
        }

        let remote = self.run.repo.identify().await?.remote;
        let mut queue: VecDeque<_> = top.into_iter().map(|each| (each, remote.clone())).collect();
        let mut filled = 0;
        let mut left_empty = Vec::new();
        while let Some((submodule, parent)) = queue.pop_front() {
            match self.fill(&submodule, &parent, filled).await? {
                SubmoduleOutcome::Filled(nested, remote) => {
                    filled += 1;
                    queue.extend(nested.into_iter().map(|each| (each, remote.clone())));
                }
                SubmoduleOutcome::LeftEmpty(why) => {
                    left_empty.push(format!("{} ({why})", submodule.path))
                }
            }
        }

        self.remarks
            .extend(listed("Submodules were left empty", left_empty));
        Ok(filled > 0)
    }

    async fn fill(
        &self,
        submodule: &Submodule,
        parent: &Remote,
        filled: usize,
    ) -> Result<SubmoduleOutcome> {
        let RunContext { repo, job, .. } = self.run;
        let Some((name, mirror)) = self.allowed(submodule, parent) else {
            return Ok(SubmoduleOutcome::LeftEmpty("not in `submodules`"));
        };
        let moves_it = |path: &String| *path == submodule.path || path == ".gitmodules";
        if self.changed_by_a_fork.iter().any(moves_it) {
            return Ok(SubmoduleOutcome::LeftEmpty("the fork changed it"));
        }
        if filled >= MAX_SUBMODULES {
            return Ok(SubmoduleOutcome::LeftEmpty("there are too many"));
        }

        let repository = repo.forge.submodule(name).await;
        let repository = repository.with_context(|| format!("the submodule {name}"))?;
        if job.origin.is_fork() && !repository.public {
            return Ok(SubmoduleOutcome::LeftEmpty("private, and this is a fork"));
        }

        let commit = &submodule.commit;
        if !mirror.pin(job.id, commit).await? {
            let fetched = mirror
                .fetch_commit(&repository.remote, job.id, commit)
                .await;
            if !fetched.map_err(forge::Error::from)? {
                return Ok(SubmoduleOutcome::LeftEmpty("its commit is gone"));
            }
        }

        let Some(git) = self
            .workspace
            .check_out_submodule(submodule, mirror, self.owner)
            .await?
        else {
            return Ok(SubmoduleOutcome::LeftEmpty("its place is taken"));
        };
        let prefix = format!("{}/", submodule.path);
        let nested = self.workspace.submodules(&git, commit, &prefix).await?;
        Ok(SubmoduleOutcome::Filled(nested, repository.remote))
    }

    /// Returns the submodule's name on the forge and its mirror, if the config allows it.
    fn allowed(&self, submodule: &Submodule, parent: &Remote) -> Option<(&str, &Mirror)> {
        let Remote::Http { url, .. } = parent else {
            return None;
        };
        // The run's spec is what the gate trusts, so a reload cannot add submodules to a run.
        if !self.run.spec.submodules {
            return None;
        }

        let wanted = name_on_forge(submodule.address.as_ref()?, url)?;
        let mut allowed = self.run.repo.submodule_mirrors.iter();
        let (name, mirror) = allowed.find(|(name, _)| name.eq_ignore_ascii_case(&wanted))?;
        Some((name, mirror))
    }

    /// Returns true if any pointer was replaced by its file.
    async fn replace_lfs_pointers(&mut self) -> Result<bool> {
        let repo = &self.run.repo;
        let Some(limit) = repo.config.workflow.lfs_bytes else {
            return Ok(false);
        };

        // The smallest files come first, so that as many as possible fit.
        let mut pointers = self.workspace.lfs_pointers().await?;
        pointers.sort_by_key(|pointer| pointer.size);
        let mut wanted = Vec::new();
        let mut too_large = Vec::new();
        let mut unavailable = Vec::new();
        let mut bytes = 0u64;
        for pointer in pointers {
            if self
                .changed_by_a_fork
                .iter()
                .any(|path| pointer.path == **path)
            {
                unavailable.push(pointer);
                continue;
            }
            bytes = bytes.saturating_add(pointer.size);
            if bytes <= limit {
                wanted.push(pointer)
            } else {
                too_large.push(pointer)
            }
        }

        let cache = repo.mirror.lfs_objects();
        if !wanted.is_empty() {
            lfs::download(&repo.identify().await?.remote, &wanted, &cache).await?;
        }
        let is_cached = |pointer: &Pointer| {
            let file = cache.join(pointer.oid.as_str()).metadata();
            file.is_ok_and(|file| file.len() == pointer.size)
        };
        let (cached, missing): (Vec<_>, Vec<_>) = wanted.into_iter().partition(is_cached);
        unavailable.extend(missing);

        let past_the_limit = format!("past the `max_lfs_size` of {}", ByteSize(limit));
        self.remark_on_pointers(&past_the_limit, &too_large);
        self.remark_on_pointers("not given by the forge, or a fork's own", &unavailable);

        if cached.is_empty() {
            return Ok(false);
        }
        self.workspace
            .replace_lfs_pointers(cached, &repo.mirror)
            .await?;
        Ok(true)
    }

    fn remark_on_pointers(&mut self, why: &str, pointers: &[Pointer]) {
        let paths = pointers
            .iter()
            .map(|pointer| pointer.path.to_string_lossy());
        self.remarks
            .extend(listed(&format!("Left as Git LFS pointers ({why})"), paths));
    }
}
