use futures_util::FutureExt;
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::sandbox::{Frame, RunDirs};

/// Starts a worker that exits with status 3 once it is released.
async fn started(directory: &TempDir) -> (Host, StepId) {
    let installation = Installation::new(directory.path().join("sandboxes"), "test".into());
    let host = Host::new(installation.unwrap());
    let volume = Volume {
        id: "1-1-agent".parse().unwrap(),
        dirs: RunDirs {
            root: directory.path().join("run"),
        },
    };
    let spec = json!({
        "kind": "fix",
        "command": ["sh", "-c", "exit 3"],
        "timeout": { "secs": 60, "nanos": 0 },
        "confinement": { "executor": "host" },
    });
    let spec = serde_json::from_value(spec).unwrap();

    host.create_volume(&volume).await.unwrap();
    host.start(volume.id, &spec, &volume, None).await.unwrap();
    (host, volume.id)
}

async fn release(host: &Host, step: StepId) {
    let link = host
        .connect(step, 0, Duration::from_secs(60))
        .await
        .unwrap();
    let mut log = timeout(KILL_TIME, link.log)
        .await
        .expect("the helper is alive")
        .unwrap();
    assert!(matches!(log.next().await.unwrap(), Frame::End(_)));
    log.acknowledge().await.unwrap();
}

#[tokio::test]
async fn a_second_wait_gives_the_same_status() {
    let directory = TempDir::new().unwrap();
    let (host, step) = started(&directory).await;
    release(&host, step).await;

    assert_eq!(host.wait(step).await.unwrap().0, Exit::Status(3));
    assert_eq!(host.wait(step).await.unwrap().0, Exit::Status(3));
}

#[tokio::test]
async fn a_wait_that_was_cancelled_costs_the_worker_nothing() {
    let directory = TempDir::new().unwrap();
    let (host, step) = started(&directory).await;
    assert!(host.wait(step).now_or_never().is_none());

    let (waited, ()) = tokio::join!(host.wait(step), release(&host, step));
    assert_eq!(waited.unwrap().0, Exit::Status(3));
}
