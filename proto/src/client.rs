//! Connecting to a daemon.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::net::UnixStream;
use tonic::{
    Status,
    transport::{Channel, Endpoint},
};

use crate::{
    REVISION,
    v1::{HelloRequest, Job, ListJobsRequest, cordon_client::CordonClient},
};

pub type Client = CordonClient<Channel>;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// A job's detail lists every changed path, which can outgrow gRPC's usual 4 MiB.
const MAX_MESSAGE: usize = 128 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(
        "no daemon is listening on {0}\nStart one with `cordon daemon`, or name its socket with --socket or --config."
    )]
    NoDaemon(PathBuf),
    #[error(
        "{0} belongs to another user\nRun this command as the daemon's user or as root, or be named in its `operators` or `viewers`."
    )]
    Denied(PathBuf),
    #[error(
        "cannot talk to a daemon on {0}: {1}\nCheck that this is Cordon's socket, and read the daemon's log."
    )]
    Broken(PathBuf, String),
}

/// Connects, and checks that the daemon speaks this revision of the API.
pub async fn connect(socket: &Path) -> Result<Client, ConnectError> {
    let broken = |cause: String| ConnectError::Broken(socket.to_owned(), cause);
    // tonic wraps the cause of a failed connection too deeply to tell these cases apart.
    UnixStream::connect(socket)
        .await
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
                ConnectError::NoDaemon(socket.to_owned())
            }
            ErrorKind::PermissionDenied => ConnectError::Denied(socket.to_owned()),
            _ => broken(error.to_string()),
        })?;
    let channel = Endpoint::from_shared(format!("unix://{}", socket.display()))
        .map_err(|error| broken(error.to_string()))?
        .http2_keep_alive_interval(HANDSHAKE_TIME)
        .keep_alive_timeout(HANDSHAKE_TIME)
        .connect_lazy();
    let mut client = CordonClient::new(channel).max_decoding_message_size(MAX_MESSAGE);
    tokio::time::timeout(
        HANDSHAKE_TIME,
        client.hello(HelloRequest { revision: REVISION }),
    )
    .await
    .map_err(|_| broken("it does not answer".into()))?
    .map_err(|status| broken(status.message().into()))?;
    Ok(client)
}

/// The newest `request.limit` jobs, over as many pages as that takes, and the cursor to watch from.
pub async fn list_jobs(
    client: &mut Client,
    mut request: ListJobsRequest,
) -> Result<(Vec<Job>, u64), Status> {
    let mut jobs = Vec::new();
    let mut first_cursor = None;
    loop {
        let page = client.list_jobs(request.clone()).await?.into_inner();
        let cursor = *first_cursor.get_or_insert(page.cursor);
        request = ListJobsRequest {
            limit: request.limit.saturating_sub(page.jobs.len() as u32),
            before: page.next,
            ..request
        };
        jobs.extend(page.jobs);
        if request.limit == 0 || request.before.is_none() {
            return Ok((jobs, cursor));
        }
    }
}

/// The cursor to watch from, to miss no change after this moment.
pub async fn cursor(client: &mut Client) -> Result<u64, Status> {
    Ok(list_jobs(
        client,
        ListJobsRequest {
            limit: 1,
            brief: true,
            ..Default::default()
        },
    )
    .await?
    .1)
}
