mod fake_forge;

use std::{sync::Arc, time::Duration};

use fake_forge::FakeForge;
use jiff::Timestamp;

use super::poller::Occasion;
use crate::{
    domain::{
        facts::{Issue, Labelling, Pull},
        job::{Base, Kind, State},
    },
    runner::{
        rig::{Rig, hangs},
        shared::Repo,
    },
};

/// A repository on the fake forge. No scheduler runs, so its jobs stay in the queue.
struct Tracked {
    rig: Rig,
    repo: Repo,
    forge: Arc<FakeForge>,
}

impl Tracked {
    async fn new() -> Self {
        let rig = Rig::new("", hangs).await;
        let shared = &rig.runner.shared;
        let local = shared.config.repo("app").unwrap();
        let forge = Arc::new(FakeForge {
            local: local.forge.clone(),
            state: Default::default(),
        });

        let mut config = local.config.clone();
        config.workflow.review.enabled = true;
        let mirror = local.mirror.clone();
        let repo = Repo::new(
            config,
            forge.clone(),
            mirror,
            Vec::new(),
            shared.store.clone(),
            &mut Default::default(),
        );
        Self { rig, repo, forge }
    }

    fn label(&self, number: u64, by: &str) {
        let labelled = Issue {
            labels: vec![self.repo.config.workflow.fix_label.clone()],
            ..issue(number)
        };
        let labelling = Labelling {
            id: 100 + number,
            by: Some(by.into()),
            at: Timestamp::now(),
        };
        self.forge
            .state()
            .issues
            .insert(number, (labelled, labelling));
    }

    fn push_to_a_pull(&self, number: u64, digit: &str, fork: bool) {
        let pull = Pull {
            issue: issue(number),
            revision: Base {
                branch: "main".into(),
                commit: digit.repeat(40).try_into().unwrap(),
            },
            draft: false,
            fork,
            head_branch: "topic".into(),
            merged: false,
            opened_at: None,
        };
        self.forge.state().pulls.insert(number, pull);
    }

    /// Polls, and returns the number and the kind of each open job.
    async fn poll(&self) -> Vec<(u64, Kind)> {
        self.rig.runner.intake.poll(&self.repo).await;
        let jobs = self
            .rig
            .runner
            .shared
            .store
            .open_jobs_of("app")
            .await
            .unwrap();
        jobs.iter()
            .map(|job| (job.origin.number().unwrap(), job.origin.kind))
            .collect()
    }
}

fn issue(number: u64) -> Issue {
    Issue {
        number,
        open: true,
        labels: Vec::new(),
        title: "Title".into(),
        body: "Body".into(),
        author: Some("writer".into()),
        url: None,
        updated_at: Some(Timestamp::now()),
    }
}

#[tokio::test]
async fn a_writers_label_makes_one_job_however_often_it_is_seen() {
    let test = Tracked::new().await;
    test.label(1, "writer");
    test.label(2, "writer");

    for _ in 0..2 {
        assert_eq!(test.poll().await, [(1, Kind::Fix), (2, Kind::Fix)]);
    }
    assert_eq!(test.forge.state().questions_about_access, 1);
}

#[tokio::test]
async fn a_strangers_label_makes_no_job_and_the_reason_is_kept() {
    let test = Tracked::new().await;
    test.label(1, "stranger");
    assert_eq!(test.poll().await, []);

    let (_, why) = test.rig.runner.intake.why(&test.repo, 1).await.unwrap();
    assert!(
        why.unwrap()
            .starts_with("labelled by stranger, who cannot write")
    );
}

#[tokio::test]
async fn a_job_ends_only_when_the_forge_confirms_that_its_label_is_gone() {
    let test = Tracked::new().await;
    test.label(1, "writer");
    test.poll().await;

    test.forge.state().unlisted = Some(1);
    assert_eq!(test.poll().await, [(1, Kind::Fix)]);

    test.forge
        .state()
        .issues
        .get_mut(&1)
        .unwrap()
        .0
        .labels
        .clear();
    test.poll().await;
    assert_eq!(test.rig.job(1).await.progress.state, State::Withdrawn);
}

#[tokio::test]
async fn one_issues_trouble_does_not_keep_the_others_from_being_taken() {
    let test = Tracked::new().await;
    test.label(1, "writer");
    test.label(2, "writer");
    test.forge.state().broken = Some(1);

    assert_eq!(test.poll().await, [(2, Kind::Fix)]);
    assert_eq!(test.repo.health().troubles, ["#1: the forge answered 502"]);

    test.forge.state().broken = None;
    assert_eq!(test.poll().await.len(), 2);
    assert!(test.repo.health().troubles.is_empty());
}

#[tokio::test]
async fn a_new_revision_takes_the_place_of_a_queued_review_and_forks_get_none() {
    let test = Tracked::new().await;
    test.push_to_a_pull(1, "a", false);
    test.push_to_a_pull(2, "f", true);
    assert_eq!(test.poll().await, [(1, Kind::Review)]);
    assert!(test.repo.health().skipped[&2].contains("fork"));

    test.push_to_a_pull(1, "b", false);
    assert_eq!(test.poll().await, [(1, Kind::Review)]);
    assert_eq!(test.rig.job(1).await.progress.state, State::Superseded);
}

#[tokio::test]
async fn a_quiet_pull_request_of_cordons_own_is_read_less_and_less_often() {
    let test = Tracked::new().await;
    test.label(1, "writer");
    test.poll().await;
    let sql = "INSERT INTO own_pulls (repo, number, job, open) \
               SELECT origin ->> 'repo_identity', 2, id, true FROM jobs";
    let database = rusqlite::Connection::open(test.rig.runner.shared.layout.database());
    database.unwrap().execute(sql, []).unwrap();
    test.push_to_a_pull(2, "a", false);
    test.poll().await;

    let is_read_after = async |minutes, occasion| {
        tokio::time::pause();
        tokio::time::advance(Duration::from_mins(minutes)).await;
        tokio::time::resume();

        test.forge.state().discussions_read = 0;
        test.rig
            .runner
            .intake
            .poll_alone(&test.repo, occasion)
            .await;
        test.forge.state().discussions_read > 0
    };
    assert!(is_read_after(1, Occasion::Interval).await);
    assert!(is_read_after(19, Occasion::Interval).await);
    assert!(!is_read_after(4, Occasion::Interval).await);
    assert!(is_read_after(2, Occasion::Interval).await);

    assert!(is_read_after(600, Occasion::Interval).await);
    assert!(!is_read_after(14, Occasion::Interval).await);
    assert!(is_read_after(1, Occasion::Interval).await);
    assert!(is_read_after(0, Occasion::Request).await);

    assert!(!is_read_after(0, Occasion::Interval).await);
    test.push_to_a_pull(2, "a", false);
    assert!(is_read_after(0, Occasion::Interval).await);
}
