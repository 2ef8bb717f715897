//! Streams the patch of a plan, whole or for one file.

use cordon_proto::v1;
use tonic::Status;

use super::source::{Source, WHOLE_FILE, expired, requested_range};
use crate::{
    domain::{ids::Digest, plan::Changes},
    rpc::{
        masks::Masking,
        streams::{Stream, produce},
    },
    runner::Runner,
    state::layout::{PATCH_FILE, SINCE_FILE},
};

/// Starts to stream a patch. An unknown plan or file is refused before the stream starts.
pub async fn read_patch(
    runner: &Runner,
    request: v1::ReadDiffRequest,
) -> Result<Stream<v1::Chunk>, Status> {
    let source = find_patch(runner, &request).await?;
    let wanted = requested_range(request.offset, request.length);
    let scanner = runner.shared.config.scanner();
    Ok(produce(|sink| async move {
        source.send(&sink, scanner, wanted).await?;
        Ok(())
    }))
}

/// Returns the patch that a request means, or the part of the patch that is about one file.
pub async fn find_patch(runner: &Runner, request: &v1::ReadDiffRequest) -> Result<Source, Status> {
    let digest = Digest::try_from(request.plan.clone())
        .map_err(|error| Status::invalid_argument(error.to_string()))?;
    let Some(changes) = runner.shared.store.changes_of(digest.clone()).await? else {
        return Err(Status::not_found("there is no such plan"));
    };
    let directory = runner.shared.layout.plan(&digest);
    if !directory.exists() {
        return Err(expired("the patch of that plan"));
    }

    let (files, name) = match &changes.since {
        _ if !request.since_last => (&changes.files, PATCH_FILE),
        Some(files) => (files, SINCE_FILE),
        None => {
            return Err(Status::not_found(
                "no earlier attempt has changes at the same base\n\
                 Leave out --since-last, for the whole change.",
            ));
        }
    };
    let part = match request.file {
        None => WHOLE_FILE,
        Some(index) => match files.get(index as usize) {
            Some(file) => file.patch.clone(),
            None => return Err(Status::not_found("the plan has no such file")),
        },
    };

    Ok(Source {
        path: directory.join(name),
        part,
        masking: masking(request, &changes),
    })
}

fn masking(request: &v1::ReadDiffRequest, changes: &Changes) -> Masking {
    if !request.applicable || request.since_last {
        Masking::All
    } else if changes.adds_a_secret || changes.review.is_some() {
        Masking::AddedLines
    } else {
        // Any secret in the patch was in the repository already.
        Masking::Nothing
    }
}
