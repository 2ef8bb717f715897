//! Serves the gRPC API, `cordon.v1`, on a Unix socket. The wire types stay in this folder.

mod access;
mod convert;
mod detail;
mod errors;
mod jobs;
mod masks;
mod metrics;
mod reads;
mod report;
mod service;
mod shell;
mod socket;
mod status;
mod streams;

use std::sync::Arc;

use cordon_proto::{DESCRIPTORS, v1::cordon_server::CordonServer};
use service::Service;
pub use socket::Socket;
use tokio_stream::{StreamExt, wrappers::UnixListenerStream};
use tonic::{service::InterceptorLayer, transport::Server};

use crate::runner::Runner;

const STREAMS_PER_CLIENT: u32 = 64;

/// Answers clients until the future is dropped. Dropping it removes the socket's file.
pub async fn serve(runner: Arc<Runner>, socket: Socket) -> anyhow::Result<()> {
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<CordonServer<Service>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };

    let incoming = UnixListenerStream::new(socket.listener()?)
        .filter_map(access::connection_filter(runner.clone()));
    let admit = {
        let runner = runner.clone();
        move |request| access::admit(&runner, request)
    };

    Server::builder()
        .max_concurrent_streams(STREAMS_PER_CLIENT)
        .layer(InterceptorLayer::new(admit))
        .add_service(health_service)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .add_service(CordonServer::new(Service { runner }))
        .serve_with_incoming(incoming)
        .await?;
    Ok(())
}
