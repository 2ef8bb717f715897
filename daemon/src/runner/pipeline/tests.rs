use std::fs;

use super::stage_error::StageError;
use crate::{
    domain::{
        ids::{Step, StepId},
        job::State,
    },
    forge,
    git::GitError,
    runner::rig::{Rig, fixes},
    sandbox::RunDirs,
};

#[tokio::test]
async fn files_are_uploaded_before_each_release_and_downloaded_after_each_death() {
    let rig = Rig::new("setup = ['fetch']\nverify = ['test']", fixes)
        .await
        .working();
    rig.until(rig.submit("app").await, State::AwaitingApproval)
        .await;

    // The base's check runs beside that of the commit, so their calls come in any order.
    let mut calls = rig.executor.calls();
    calls.retain(|call| !call.contains("base_"));
    let calls = calls.join(", ").replace("1-1-", "");
    let expected = "create_volume agent, \
                    start setup, upload agent, connect setup, download agent, \
                    start agent, upload agent, connect agent, download agent, \
                    remove_volume verify, create_volume verify, \
                    start verify_setup, upload verify, connect verify_setup, download verify, \
                    start verify, upload verify, connect verify, download verify, \
                    remove_volume verify";
    assert_eq!(calls, expected);
}

#[tokio::test]
async fn each_check_gets_a_fresh_checkout_of_its_own_tree() {
    fn breaks_the_tests(step: StepId, dirs: &RunDirs) -> Option<i32> {
        assert!(!dirs.output().join("left-over").exists());
        fs::write(dirs.output().join("left-over"), "").unwrap();
        match step.step {
            Step::Agent => fixes(step, dirs),
            _ => Some(dirs.workspace().join("fix").exists().into()),
        }
    }
    let settings = "verify = ['test']\nworker.attempts = 1";
    let rig = Rig::new(settings, breaks_the_tests).await.working();

    let job = rig
        .until(rig.submit("app").await, State::NeedsAttention)
        .await;
    let fault = job.verification().unwrap().fault().unwrap();
    assert_eq!(
        fault,
        "`verify` exited with status 1. It passes on the base commit"
    );
}

#[test]
fn only_an_error_of_gits_own_makes_the_mirror_suspect() {
    let from_git = |message: &str| GitError::Failed {
        verb: "fetch",
        status: Some(128),
        message: message.into(),
    };
    let is_suspect = |error: StageError| matches!(error, StageError::SuspectMirror { .. });

    assert!(is_suspect(from_git("bad object").into()));
    assert!(is_suspect(
        forge::Error::from(from_git("bad object")).into()
    ));
    assert!(is_suspect(
        anyhow::Error::from(from_git("bad object"))
            .context("more")
            .into()
    ));

    assert!(!is_suspect(from_git("unable to access").into()));
    assert!(!is_suspect(
        anyhow::anyhow!("{}", from_git("bad object")).into()
    ));
}
