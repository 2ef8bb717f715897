//! `cordon.v1` on a Unix socket. The wire types go no further than this module.

mod convert;
mod service;
mod socket;
mod streams;
mod views;

use std::sync::Arc;

use cordon_proto::{DESCRIPTORS, v1::cordon_server::CordonServer};
use rustix::process::geteuid;
use service::Service;
pub use socket::Socket;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{
    Request, Status,
    service::InterceptorLayer,
    transport::{Server, server::UdsConnectInfo},
};

use crate::{runner::Runner, store::Actor};

const STREAMS_PER_CLIENT: u32 = 64;

/// Serves until it is dropped.
pub async fn serve(runner: Arc<Runner>, socket: Socket) -> anyhow::Result<()> {
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<CordonServer<Service>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Server::builder()
        .max_concurrent_streams(STREAMS_PER_CLIENT)
        .layer(InterceptorLayer::new(admit))
        .add_service(health_service)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .add_service(CordonServer::new(Service { runner }))
        .serve_with_incoming(UnixListenerStream::new(socket.listener()?))
        .await?;
    Ok(())
}

/// The socket's mode says the same, but a mode can be changed by mistake.
fn admit(mut request: Request<()>) -> Result<Request<()>, Status> {
    let peer = request.extensions().get::<UdsConnectInfo>().and_then(|info| info.peer_cred);
    match peer.map(|peer| peer.uid()) {
        Some(uid) if uid == 0 || uid == geteuid().as_raw() => {
            request.extensions_mut().insert(Actor::User(uid));
            Ok(request)
        }
        _ => Err(Status::permission_denied("only the daemon's user and root may use it")),
    }
}
