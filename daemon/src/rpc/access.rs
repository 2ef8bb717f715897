//! Who is calling, by the socket's own word, and what they may do.

use std::{
    io,
    net::Shutdown,
    os::{fd::AsFd, unix::net},
    sync::Arc,
    time::Duration,
};

use nix::unistd::User;
use tokio::{net::UnixStream, sync::Semaphore};
use tonic::{Request, Status, transport::server::UdsConnectInfo};

use crate::{
    config::{People, Role},
    runner::Runner,
    store::Actor,
};

/// Long enough to be told no.
const STRANGER_TIME: Duration = Duration::from_secs(5);
const MAX_STRANGERS: usize = 16;

#[derive(Clone, Copy)]
struct Caller {
    uid: u32,
    role: Role,
}

/// Checks every call, health and reflection included.
pub fn admit(people: &People, mut request: Request<()>) -> Result<Request<()>, Status> {
    let peer = request
        .extensions()
        .get::<UdsConnectInfo>()
        .and_then(|info| info.peer_cred);
    let caller = peer.and_then(|peer| {
        Some(Caller {
            uid: peer.uid(),
            role: people.role(peer.uid(), peer.gid())?,
        })
    });
    let refusal = "only the daemon's user and root, and its `operators` and `viewers`, may use it";
    request
        .extensions_mut()
        .insert(caller.ok_or_else(|| Status::permission_denied(refusal))?);
    Ok(request)
}

/// When the socket is open to all, other users must not be able to use up the daemon's descriptors.
pub fn doorman(
    runner: Arc<Runner>,
) -> impl Fn(io::Result<UnixStream>) -> Option<io::Result<UnixStream>> {
    let room = Arc::new(Semaphore::new(MAX_STRANGERS));
    move |accepted| {
        let Ok(stream) = accepted else {
            return Some(accepted);
        };
        let peer = stream.peer_cred().ok()?;
        if runner
            .shared
            .config
            .settings()
            .config
            .people
            .role(peer.uid(), peer.gid())
            .is_none()
        {
            let place = room.clone().try_acquire_owned().ok()?;
            let handle = net::UnixStream::from(stream.as_fd().try_clone_to_owned().ok()?);
            tokio::spawn(async move {
                tokio::time::sleep(STRANGER_TIME).await;
                (handle.shutdown(Shutdown::Both), place)
            });
        }
        Some(Ok(stream))
    }
}

pub fn is_viewer<T>(request: &Request<T>) -> bool {
    request
        .extensions()
        .get::<Caller>()
        .is_none_or(|caller| caller.role == Role::Viewer)
}

/// The only way to get an `Actor`, which every change needs.
pub fn operator<T>(request: Request<T>) -> Result<(Actor, T), Status> {
    let caller = request
        .extensions()
        .get::<Caller>()
        .filter(|caller| caller.role == Role::Operator);
    let Caller { uid, .. } = *caller.ok_or_else(|| {
        Status::permission_denied(
            "a viewer can change nothing\nAsk an operator, or be named in `operators`.",
        )
    })?;
    let name = User::from_uid(uid.into())
        .ok()
        .flatten()
        .map(|user| user.name);
    Ok((Actor::User { uid, name }, request.into_inner()))
}
