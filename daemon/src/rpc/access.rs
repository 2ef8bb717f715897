//! Asks the kernel who is calling, and decides what that user may do.

use std::{
    io,
    net::Shutdown,
    os::{fd::AsFd, unix::net},
    sync::Arc,
    time::Duration,
};

use nix::unistd::User;
use tokio::{
    net::{UnixStream, unix::UCred},
    sync::Semaphore,
};
use tonic::{Request, Status, transport::server::UdsConnectInfo};

use crate::{config::Role, runner::Runner, store::Actor};

/// How long a user with no role may stay connected. It is long enough to receive a refusal.
const UNKNOWN_USER_TIME: Duration = Duration::from_secs(5);
/// How many connections the users with no role may have between them.
const MAX_UNKNOWN_USERS: usize = 16;

/// The user who made a call. `admit` attaches this to the request.
#[derive(Clone, Copy)]
struct Caller {
    uid: u32,
    role: Role,
}

/// Refuses a call from a user who has no role. Every call passes here, health and reflection too.
pub fn admit(runner: &Runner, mut request: Request<()>) -> Result<Request<()>, Status> {
    let connection = request.extensions().get::<UdsConnectInfo>();
    let peer = connection.and_then(|connection| connection.peer_cred);
    let Some(caller) = peer.and_then(|peer| identify(runner, peer)) else {
        return Err(Status::permission_denied(
            "only the daemon's user and root, and its `operators` and `viewers`, may use it",
        ));
    };

    request.extensions_mut().insert(caller);
    Ok(request)
}

/// Returns true if the caller may only read.
pub fn is_viewer<T>(request: &Request<T>) -> bool {
    let caller = request.extensions().get::<Caller>();
    caller.is_none_or(|caller| caller.role == Role::Viewer)
}

/// Returns the operator who made a call, and the call's message. It refuses any other caller.
///
/// Every change needs an `Actor`, and this is a handler's only way to get one.
pub fn operator<T>(request: Request<T>) -> Result<(Actor, T), Status> {
    let caller = request.extensions().get::<Caller>();
    let Some(&Caller {
        uid,
        role: Role::Operator,
    }) = caller
    else {
        return Err(Status::permission_denied(
            "a viewer can change nothing\nAsk an operator, or be named in `operators`.",
        ));
    };

    let user = User::from_uid(uid.into()).ok().flatten();
    let name = user.map(|user| user.name);
    Ok((Actor::User { uid, name }, request.into_inner()))
}

/// Returns a filter for new connections, which limits those of users who have no role.
///
/// When the socket is open to all, such users must not be able to use up the daemon's descriptors.
pub fn connection_filter(
    runner: Arc<Runner>,
) -> impl Fn(io::Result<UnixStream>) -> Option<io::Result<UnixStream>> {
    let places = Arc::new(Semaphore::new(MAX_UNKNOWN_USERS));
    move |accepted| {
        let Ok(stream) = accepted else {
            return Some(accepted);
        };

        let peer = stream.peer_cred().ok()?;
        if identify(&runner, peer).is_none() {
            let place = places.clone().try_acquire_owned().ok()?;
            let descriptor = stream.as_fd().try_clone_to_owned().ok()?;
            tokio::spawn(async move {
                tokio::time::sleep(UNKNOWN_USER_TIME).await;
                // This fails only if the user has hung up already.
                net::UnixStream::from(descriptor)
                    .shutdown(Shutdown::Both)
                    .ok();
                drop(place);
            });
        }
        Some(Ok(stream))
    }
}

/// Returns `None` if the config gives the peer no role.
fn identify(runner: &Runner, peer: UCred) -> Option<Caller> {
    let settings = runner.shared.config.settings();
    let role = settings.config.people.role(peer.uid(), peer.gid())?;
    Some(Caller {
        uid: peer.uid(),
        role,
    })
}

/// Returns a request that looks as if `admit` had let it in from an operator.
#[cfg(test)]
pub fn request_from_operator<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.extensions_mut().insert(Caller {
        uid: 1000,
        role: Role::Operator,
    });
    request
}
