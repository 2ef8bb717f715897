use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::domain::{
    ids::{Digest, ForgeId, JobId, Step},
    job::{Base, Event, Kind, Origin, Progress, PullOrigin, State},
    policy::spend::Spend,
    sandbox::StepSpec,
};

fn open(directory: &TempDir) -> Store {
    Store::open(&directory.path().join("cordon.db")).unwrap()
}

fn base() -> Base {
    Base {
        branch: "main".into(),
        commit: "a".repeat(40).try_into().unwrap(),
    }
}

fn spec() -> StepSpec {
    let spec = json!({
        "kind": "review",
        "command": ["true"],
        "timeout": { "secs": 1, "nanos": 0 },
        "confinement": { "executor": "host" },
    });
    serde_json::from_value(spec).unwrap()
}

fn gitea(port: u16) -> ForgeId {
    ForgeId::of_server("Gitea", "git.test", Some(port))
}

/// Returns the origin of a review of a fork by the login `Ana`.
fn fork_in(repo: &str, forge: ForgeId) -> Origin {
    Origin {
        pull: Some(PullOrigin {
            number: 1,
            author: "Ana".into(),
            forge,
            fork: true,
            url: None,
        }),
        ..Origin::new(repo, repo, Kind::Review, "title".into(), "Ana")
    }
}

async fn queue(store: &Store, origin: Origin) -> JobId {
    let created = store.create_job(Actor::Daemon, origin, Default::default(), base());
    created.await.unwrap().id
}

async fn ready(store: &Store) -> Vec<JobId> {
    let (jobs, _) = store.ready().await.unwrap();
    jobs.iter().map(|job| job.id).collect()
}

async fn quota_used(store: &Store, origin: &Origin) -> u32 {
    let used = store.quota_used(origin.lane().unwrap(), Timestamp::UNIX_EPOCH);
    used.await.unwrap()
}

#[tokio::test]
async fn one_login_on_two_forges_has_two_lanes_and_two_quotas() {
    let directory = TempDir::new().unwrap();
    let store = open(&directory);
    let on_one = fork_in("acme/app", gitea(3000));
    let on_another = fork_in("team/tool", gitea(3001));

    let running = queue(&store, on_one.clone()).await;
    queue(&store, fork_in("acme/lib", gitea(3000))).await;
    let on_the_other_forge = queue(&store, on_another.clone()).await;
    store.schedule(running, spec()).await.unwrap();

    assert_eq!(ready(&store).await, [on_the_other_forge]);
    assert_eq!(quota_used(&store, &on_one).await, 2);
    assert_eq!(quota_used(&store, &on_another).await, 1);
}

#[tokio::test]
async fn the_last_releases_lanes_and_failures_are_migrated() {
    let directory = TempDir::new().unwrap();
    let origin = fork_in("team/tool", gitea(3000));
    let store = open(&directory);
    let id = queue(&store, origin.clone()).await;
    let run = store.schedule(id, spec()).await.unwrap().run();
    store
        .start_agent(run, Default::default(), None, Vec::new())
        .await
        .unwrap();
    let exited = Event::Exited {
        failure: Some("exit 1".into()),
        outage: None,
    };
    store.apply(Actor::Daemon, id, exited).await.unwrap();

    let as_version_5 = "UPDATE jobs SET lane = 'fork:ana',
                                        progress = json_remove(progress, '$.worker_failure');
                        PRAGMA user_version = 5";
    let database = rusqlite::Connection::open(directory.path().join("cordon.db")).unwrap();
    let as_version_6 = include_str!("../../../tests/kit/back-to-version-6.sql");
    database.execute_batch(as_version_6).unwrap();
    database.execute_batch(as_version_5).unwrap();

    let store = open(&directory);
    let failure = store
        .job(id)
        .await
        .unwrap()
        .progress
        .latest_run
        .worker_failure;
    assert_eq!(failure.as_deref(), Some("exit 1"));

    for _ in 0..2 {
        store
            .name_forge_in_lanes("team/tool", gitea(3000))
            .await
            .unwrap();
    }
    queue(&store, origin).await;
    assert!(
        ready(&store).await.is_empty(),
        "the new job shares the old job's lane"
    );
}

#[tokio::test]
async fn a_report_starts_at_the_exact_millisecond_whatever_sums_it_uses() {
    let directory = TempDir::new().unwrap();
    let store = open(&directory);
    queue(&store, fork_in("acme/app", gitea(3000))).await;

    // The ages range from a millisecond to more than a year.
    let copies = "WITH RECURSIVE ages (age) AS
            (VALUES (1) UNION ALL SELECT age * 3 / 2 + 1 FROM ages WHERE age < 4e10)
        INSERT INTO jobs SELECT NULL, upper(repo), number, state, ready_at, origin, progress,
            created_at - age, updated_at, lane FROM ages, jobs";
    let database = rusqlite::Connection::open(directory.path().join("cordon.db")).unwrap();
    database.execute_batch(copies).unwrap();
    let jobs = store.jobs_in(&[State::Queued]).await.unwrap();
    let times: Vec<_> = jobs.iter().map(|job| job.created_at).collect();

    let just_after = |time: &Timestamp| *time + jiff::SignedDuration::from_millis(1);
    for since in times.iter().copied().chain(times.iter().map(just_after)) {
        let expected = times.iter().filter(|time| **time >= since).count() as u64;
        let report = store.report(since, Grouping::Repo).await.unwrap();
        assert_eq!(report.total.jobs, expected, "{since}");
        assert!(report.groups.len() <= 1, "letter case makes no group");

        assert!(report.days.len() <= 30 && report.days.is_sorted_by_key(|day| day.0.clone()));
        for (date, figures) in report.days {
            let counts = |time: &&Timestamp| **time >= since && time.to_string().starts_with(&date);
            assert_eq!(figures.jobs, times.iter().filter(counts).count() as u64);
        }
    }
}

#[tokio::test]
async fn a_second_opinions_spend_counts_for_the_reviewers_model() {
    let directory = TempDir::new().unwrap();
    let store = open(&directory);
    let with_model = |name: &str| StepSpec {
        model: Some(name.into()),
        ..spec()
    };
    let spend = |tokens| Spend {
        tokens,
        ..Spend::default()
    };

    let id = queue(&store, fork_in("acme/app", gitea(3000))).await;
    let job = store.schedule(id, with_model("author")).await.unwrap();
    store
        .add_spend(&job, job.created_at, spend(100))
        .await
        .unwrap();
    let step = job.run().step(Step::SecondOpinion);
    store.begin_step(step, with_model("critic")).await.unwrap();
    for tokens in [50, -20] {
        store
            .add_spend(&job, job.created_at, spend(tokens))
            .await
            .unwrap();
    }

    let report = store.report(Timestamp::UNIX_EPOCH, Grouping::Model).await;
    let groups = report.unwrap().groups.into_iter();
    let rows: Vec<_> = groups
        .map(|(name, sum)| (name, sum.jobs, sum.tokens))
        .collect();
    assert_eq!(rows, [("author".into(), 1, 100), ("critic".into(), 0, 30)]);
}

#[test]
fn progress_has_each_json_field_that_sql_reads() {
    let progress = json!(Progress::queued(base()));
    let read_by_sql = [
        "/base/commit",
        "/detail",
        "/expired_runs",
        "/held",
        "/merge_base",
        "/outcome",
        "/run",
        "/setbacks",
        "/verdict",
        "/worker_failure",
    ];
    for field in read_by_sql {
        assert!(progress.pointer(field).is_some(), "{field}");
    }
}

#[test]
fn audit_events_keep_their_released_json() {
    let repo = || String::from("acme/app");
    let cases: [(AuditEvent, Value); 5] = [
        (AuditEvent::StopLifted, json!({ "event": "stop_lifted" })),
        (
            AuditEvent::Paused { repo: None },
            json!({ "event": "paused", "repo": null }),
        ),
        (
            AuditEvent::LabelNotTaken {
                repo: repo(),
                number: 1,
                labelling: 2,
                why: "no".into(),
            },
            json!({
                "event": "not_taken", "repo": repo(), "number": 1, "labelling": 2, "why": "no",
            }),
        ),
        (
            AuditEvent::AskedAgain {
                repo: repo(),
                number: 1,
                commands: Vec::new(),
                why: (),
            },
            json!({
                "event": "asked_again", "repo": repo(), "number": 1, "commands": [], "why": null,
            }),
        ),
        (
            AuditEvent::Job {
                event: Event::WorkKept {
                    continues: false,
                    plan: Digest::of(""),
                    clean: true,
                },
                state: State::Running,
                run: 2,
            },
            json!({
                "event": "work_kept", "plan": Digest::of(""), "clean": true,
                "state": "running", "run": 2,
            }),
        ),
    ];
    for (event, released) in cases {
        assert_eq!(serde_json::to_string(&event).unwrap(), released.to_string());
    }
}
