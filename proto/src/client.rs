//! Connects to a daemon, and reads lists that come in pages.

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

use crate::v1::{HelloRequest, Job, ListJobsRequest, cordon_client::CordonClient};

/// A connection to a daemon. It is cheap to clone, and its clones share the socket.
pub type Client = CordonClient<Channel>;

/// The revision of the API. It goes up when `cordon.v1` gains something, and nothing is ever
/// taken away.
pub const REVISION: u32 = 10;

/// How long the daemon may take to answer the handshake, or a keep-alive ping.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// A job's detail lists every changed path, which can outgrow gRPC's usual 4 MiB.
const MAX_MESSAGE_BYTES: usize = 128 << 20;

/// A failure to reach a daemon. Each variant has the socket's path, and its message says what to
/// do next.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// The socket does not exist, or nothing listens on it.
    #[error(
        "no daemon is listening on {0}\n\
         Start one with `cordon daemon`, or name its socket with --socket or --config."
    )]
    NoDaemon(PathBuf),
    /// This user may not open the socket.
    #[error(
        "{0} belongs to another user\n\
         Run this command as the daemon's user or as root, \
         or have your user added to `operators` or `viewers` in the daemon's config."
    )]
    Denied(PathBuf),
    /// The connection or the handshake failed for another cause, which the string gives.
    #[error(
        "cannot talk to a daemon on {0}: {1}\n\
         Check that this is Cordon's socket, and read the daemon's log."
    )]
    Broken(PathBuf, String),
}

/// Connects to the daemon on `socket`, and checks that it speaks this revision of the API.
pub async fn connect(socket: &Path) -> Result<Client, ConnectError> {
    let broken = |cause: String| ConnectError::Broken(socket.to_owned(), cause);

    // tonic wraps the cause of a failed connection too deeply to tell these cases apart.
    if let Err(error) = UnixStream::connect(socket).await {
        return Err(match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
                ConnectError::NoDaemon(socket.to_owned())
            }
            ErrorKind::PermissionDenied => ConnectError::Denied(socket.to_owned()),
            _ => broken(error.to_string()),
        });
    }

    let channel = Endpoint::from_shared(format!("unix://{}", socket.display()))
        .map_err(|error| broken(error.to_string()))?
        .http2_keep_alive_interval(ANSWER_TIMEOUT)
        .keep_alive_timeout(ANSWER_TIMEOUT)
        .connect_lazy();
    let mut client = CordonClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);

    let handshake = client.hello(HelloRequest { revision: REVISION });
    tokio::time::timeout(ANSWER_TIMEOUT, handshake)
        .await
        .map_err(|_| broken("it does not answer".into()))?
        .map_err(|status| broken(status.message().into()))?;
    Ok(client)
}

/// Returns the newest `request.limit` jobs, and the cursor from which to watch for later changes.
///
/// It reads as many pages as that takes. The cursor is that of the first page, so a change that
/// happens between two pages is not missed.
pub async fn list_jobs(
    client: &mut Client,
    mut request: ListJobsRequest,
) -> Result<(Vec<Job>, u64), Status> {
    let mut jobs = Vec::new();
    let mut first_cursor = None;
    loop {
        let page = client.list_jobs(request.clone()).await?.into_inner();
        let cursor = *first_cursor.get_or_insert(page.cursor);

        request.limit = request.limit.saturating_sub(page.jobs.len() as u32);
        request.before = page.next;
        jobs.extend(page.jobs);

        if request.limit == 0 || request.before.is_none() {
            return Ok((jobs, cursor));
        }
    }
}

/// Returns the cursor from which to watch, so as to miss no change after this moment.
pub async fn cursor(client: &mut Client) -> Result<u64, Status> {
    let request = ListJobsRequest {
        limit: 1,
        brief: true,
        ..Default::default()
    };
    let (_, cursor) = list_jobs(client, request).await?;
    Ok(cursor)
}
