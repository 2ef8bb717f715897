//! Shows a client the files of a workspace that is in quarantine.

use cordon_proto::v1;
use tonic::Status;

use crate::{
    domain::{job::Job, text::secrets::Scanner},
    os::files::blocking,
    rpc::masks::{self, Masking},
    runner::Runner,
    state::quarantine,
};

/// Returns one page of a directory or a file. Secrets are masked, in names too.
pub async fn browse(
    runner: &Runner,
    request: v1::BrowseRequest,
) -> Result<v1::BrowseResponse, Status> {
    let job = runner.shared.store.job(request.job).await?;
    if !job.progress.is_quarantined() {
        let id = job.id;
        let advice = if has_a_diff(runner, &job).await? {
            format!("`cordon diff {id}` prints its change.")
        } else {
            format!("Run `cordon show {id}` to see where the job stands.")
        };
        return Err(Status::failed_precondition(format!(
            "job {id} is not in quarantine, so it has no kept workspace\n{advice}"
        )));
    }

    let root = runner.shared.layout.agent_dirs(job.run()).workspace();
    let scanner = runner.shared.config.scanner();
    let read = move || {
        quarantine::read(&root, &request.path, request.offset, |file, range| {
            masks::read(&scanner, file, range, Masking::All)
        })
    };
    let page = blocking(read).await.map_err(|error| {
        Status::not_found(format!(
            "cannot read that path: {error}\n\
             Name one that its directory lists, and not through a link."
        ))
    })?;

    let scanner = runner.shared.config.scanner();
    let entries = page.entries.into_iter();
    Ok(v1::BrowseResponse {
        node: Some(masked_node(&scanner, page.node)),
        entries: entries.map(|node| masked_node(&scanner, node)).collect(),
        content: page.content,
        next: page.next,
    })
}

/// Returns true if the job has a plan that changes a file, and `retention` has not cleared it.
async fn has_a_diff(runner: &Runner, job: &Job) -> Result<bool, Status> {
    let Some(plan) = &job.progress.gate.plan else {
        return Ok(false);
    };
    let changes = runner.shared.store.changes_of(plan.clone()).await?;
    let has_files = changes.is_some_and(|changes| !changes.files.is_empty());
    Ok(has_files && runner.shared.layout.plan(plan).exists())
}

fn masked_node(scanner: &Scanner, mut node: quarantine::Node) -> v1::Node {
    scanner.mask_where(&mut node.name, |_, _| true);
    scanner.mask_where(&mut node.target, |_, _| true);
    v1::Node {
        name: node.name,
        kind: node.kind.to_string(),
        size: node.size,
        target: node.target,
    }
}
