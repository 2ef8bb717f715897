//! Tests the gRPC API `cordon.v1`, as another program would use it.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
};

use cordon_proto::{Client, v1};
use cordon_testkit::{Ran, World, assert_says};
use tonic::{Code, Streaming, transport::Endpoint};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest,
};

use crate::{as_root, text, world};

fn with_client(world: &World, test: impl AsyncFnOnce(Client)) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(async { test(cordon_proto::connect(&world.socket()).await.unwrap()).await });
}

async fn gather(mut chunks: Streaming<v1::Chunk>) -> String {
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.message().await.unwrap() {
        bytes.extend(chunk.data);
    }
    String::from_utf8(bytes).unwrap()
}

#[test]
fn handshake_health_and_reflection() {
    let world = world("").started();
    with_client(&world, async |mut client| {
        let refusal = client
            .hello(v1::HelloRequest {
                revision: cordon_proto::REVISION + 1,
            })
            .await
            .unwrap_err();
        assert_eq!(refusal.code(), Code::FailedPrecondition);

        let channel = Endpoint::from_shared(format!("unix://{}", world.socket().display()))
            .unwrap()
            .connect_lazy();
        let health = HealthClient::new(channel.clone())
            .check(HealthCheckRequest {
                service: "cordon.v1.Cordon".into(),
            })
            .await;
        assert_eq!(health.unwrap().get_ref().status(), ServingStatus::Serving);
        let question = ServerReflectionRequest {
            host: String::new(),
            message_request: Some(MessageRequest::ListServices(String::new())),
        };
        let answers = ServerReflectionClient::new(channel)
            .server_reflection_info(tokio_stream::once(question))
            .await;
        assert_says!(
            format!("{:?}", answers.unwrap().into_inner().message().await),
            "cordon.v1.Cordon"
        );
    });
}

#[test]
fn streams_resume_from_a_cursor_across_a_restart() {
    let mut world = world("echo 0123456789; echo b >b; fix").started();
    let plan =
        text(&world.wait(world.request("Fix"), "awaiting_approval")["plan"]["digest"]).to_owned();
    let mut cursor = 0;
    with_client(&world, async |mut client| {
        cursor = cordon_proto::cursor(&mut client).await.unwrap()
    });
    world.cordon(&["pause"]);
    world.restart();
    with_client(&world, async |mut client| {
        let mut changes = client
            .watch(v1::WatchRequest { cursor })
            .await
            .unwrap()
            .into_inner();
        world.cordon(&["discard", "1"]);
        for (seq, event) in [(cursor + 1, "paused"), (cursor + 2, "discarded")] {
            let entry = changes.message().await.unwrap().unwrap().entry.unwrap();
            assert_eq!((entry.cursor, entry.event.as_str()), (seq, event));
        }

        for (offset, tail, expected) in [
            (4, None, "456789\n"),
            (0, Some(3), "89\n"),
            (u64::MAX, None, ""),
        ] {
            let request = v1::ReadLogRequest {
                job: 1,
                offset,
                follow: true,
                tail,
                ..Default::default()
            };
            assert_eq!(
                gather(client.read_log(request).await.unwrap().into_inner()).await,
                expected
            );
        }
        let second = client
            .read_diff(v1::ReadDiffRequest {
                plan,
                file: Some(1),
                offset: 5,
                ..Default::default()
            })
            .await
            .unwrap();
        let second = gather(second.into_inner()).await;
        assert!(
            second.starts_with("--git a/b b/b\n") && second.ends_with("+b\n"),
            "{second}"
        );
    });
}

#[test]
fn lists_come_in_pages() {
    let world = world("").started();
    world.cordon(&["pause"]);
    for _ in 0..205 {
        world
            .github
            .open_issue("acme/app", "maintainer", "Fix", "")
            .label("maintainer");
    }

    world.cordon(&["poll"]);
    let ids = |arguments: &[&str]| -> Vec<_> {
        world
            .json(arguments)
            .as_array()
            .unwrap()
            .iter()
            .map(|job| job["id"].as_u64().unwrap())
            .collect()
    };
    assert_eq!(ids(&["jobs"]), (6..=205).rev().collect::<Vec<_>>());
    assert_eq!(
        ids(&["jobs", "--limit", "203"]),
        (3..=205).rev().collect::<Vec<_>>()
    );
}

#[test]
fn only_the_daemons_user_gets_in() {
    let mut world = world("");
    world.top += "\nsocket = 'elsewhere.sock'";
    world.start();

    let socket = world.path("elsewhere.sock");
    assert_eq!(
        fs::metadata(&socket).unwrap().permissions().mode() & 0o777,
        0o600
    );

    if as_root("that another user is refused") {
        world.program = world.shared_program();
        let as_another = || Ran::of(world.command(&["status"]).uid(54322).gid(54322)).stderr;
        assert_says!(as_another(), "belongs to another user");
        fs::set_permissions(&socket, fs::Permissions::from_mode(0o666)).unwrap();
        assert_says!(as_another(), "only the daemon's user and root");
    }
}

#[test]
fn a_log_is_read_in_parts_and_searched_both_ways() {
    let world =
        world("head -c 65533 /dev/zero; echo Needle; head -c 70000 /dev/zero; echo needle; fix")
            .started();

    world.wait(world.request("Fix"), "awaiting_approval");
    with_client(&world, async |mut client| {
        let at = |offset| v1::ReadLogRequest {
            job: 1,
            offset,
            length: Some(6),
            ..Default::default()
        };
        assert_eq!(
            gather(client.read_log(at(65533)).await.unwrap().into_inner()).await,
            "Needle"
        );
        for (from, backward, found) in [
            (0, false, Some(65533)),
            (65534, false, Some(135_540)),
            (135_540, true, Some(65533)),
            (65533, true, None),
        ] {
            let request = v1::SearchRequest {
                source: Some(v1::search_request::Source::Log(at(from))),
                text: "NEEDLE".into(),
                backward,
            };
            assert_eq!(
                client.search(request).await.unwrap().get_ref().offset,
                found
            );
        }
    });
}
