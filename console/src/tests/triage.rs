//! Tests of working through the inbox, and of the report.

use cordon_proto::v1::{DaemonStatus, RepoStatus, State};

use super::{
    rig::Rig,
    samples::{
        REPO_CAUTION, VIOLATION, clean, detail_of, job, running, status, unfinished, violation,
        waiting,
    },
};
use crate::{
    event::{Event, Notice},
    request::{Order, Work},
};

fn plan_of(job: u64) -> Work {
    let digest = job.to_string().repeat(12);
    Work { job, digest }
}

fn approval_of(job: u64) -> Order {
    let plan = plan_of(job).digest;
    Order::Approve { job, plan }
}

fn listed(rig: &Rig) -> Vec<u64> {
    rig.state.inbox.list.jobs.iter().map(|job| job.id).collect()
}

fn mixed() -> Rig {
    Rig::with_jobs(vec![
        clean(6),
        clean(5),
        violation(),
        waiting(),
        running(),
        unfinished(),
    ])
}

#[test]
fn four_keys_approve_a_job_and_open_the_next_once_the_daemon_agrees() {
    let mut rig = Rig::with_jobs(vec![clean(7), clean(6), clean(5)]);
    rig.keys("j\na").shows("3 files, +3 -3: a.txt, b.png, c");
    rig.keys("\t\n").sent(approval_of(6));
    assert_eq!(rig.current_job(), 6);

    rig.change(6, "ana", |job| job.set_state(State::Publishing));
    rig.event(Event::Decided(vec![6], "Approved.".into()));
    rig.shows("Job 7").shows("[3 Diff]");

    // No key that is held down approves the job that has just come up.
    for key in ["\n", "a", "\n", "\t"] {
        rig.keys(&key.repeat(9));
    }
    assert_eq!(rig.daemon.orders, []);
}

#[test]
fn a_refusal_stays_on_its_job_and_so_does_a_decision_on_the_last_job() {
    let mut rig = Rig::with_jobs(vec![clean(6), clean(5)]);
    rig.keys("\na\t\n");
    rig.event(Event::Notice(Notice::Error("refused".into())));
    assert_eq!(rig.current_job(), 5);
    assert_eq!(rig.keys("\x1b").current_job(), 5);

    let mut rig = Rig::with_jobs(vec![clean(5)]);
    rig.keys("\na\t\n");
    rig.event(Event::Decided(vec![5], "Approved.".into()));
    rig.shows("Job 5");
}

#[test]
fn a_decision_in_the_list_selects_the_next_job_and_does_not_follow_its_own() {
    let mut rig = Rig::with_jobs(vec![clean(6), clean(5)]);
    rig.keys("r\t\n");
    rig.change(5, "ana", |job| job.set_state(State::Running));
    assert_eq!(rig.current_job(), 6);
}

#[test]
fn one_key_goes_round_the_waiting_jobs_from_any_screen() {
    let mut rig = mixed();
    rig.keys("4");
    let visited = [(); 6].map(|()| rig.keys("J").current_job());
    assert_eq!(visited, [4, 3, 5, 6, 1, 4]);
}

#[test]
fn marked_jobs_are_approved_by_their_own_digests_and_never_with_an_override() {
    let mut rig = Rig::with_jobs(vec![clean(7), clean(6), clean(5), violation()]);
    rig.keys(" a").shows("No marked job can be approved");

    rig.keys("   ");
    rig.change(7, "ana", |job| job.plan.as_mut().unwrap().digest.clear());
    rig.shows("Job 7 is no longer marked");
    rig.keys("a").shows("Approve 2 jobs?");
    rig.shows(&format!("Job {VIOLATION} needs an override"));

    rig.keys("G\t\n");
    rig.sent(Order::ApproveEach(vec![plan_of(5), plan_of(6)]));
}

#[test]
fn every_marked_job_is_on_the_screen_before_it_can_be_approved() {
    let mut rig = Rig::with_jobs((10..30).rev().map(clean).collect());
    rig.keys(&" ".repeat(20)).keys("a");

    let mut seen = String::new();
    while !seen.contains("[> Approve <]") {
        seen += &rig.screen();
        rig.keys("G");
        seen += &rig.screen();
        seen += &rig.keys("\t").screen();
    }
    for job in 10..30 {
        assert!(seen.contains(&format!("Plan {:.12}", plan_of(job).digest)));
    }
}

#[test]
fn the_inbox_is_filtered_and_sorted() {
    let mut rig = mixed();
    assert_eq!(listed(&rig), [4, 3, 5, 6, 1, 2]);

    assert_eq!(listed(rig.keys("fj\n").shows("only clean")), [5, 6]);
    assert_eq!(listed(rig.keys("ojj\n").shows("smallest first")), [6, 5]);
    assert_eq!(listed(rig.keys("fj\n")), [3, 6, 5]);
    assert_eq!(listed(rig.keys("oj\n")), [3, 6, 5]);
    assert_eq!(listed(rig.keys("og\nfj\n")), [4, 3]);
    assert_eq!(listed(rig.keys("fj\n")), [4]);
    assert_eq!(listed(rig.keys("fj\n")), [1]);

    rig.change(1, "ana", |job| job.set_state(State::Discarded));
    rig.shows("No waiting job passes the filter \"failed\"");
    assert_eq!(listed(rig.keys("fg\n")), [4, 3, 5, 6, 2]);
}

#[test]
fn a_row_counts_its_age_from_the_first_wait_and_keeps_a_question_on_one_line() {
    let mut rig = Rig::with_jobs(vec![clean(5)]);
    rig.change(5, "ana", |job| {
        job.updated_at = 200_000;
        job.set_state(State::NeedsAttention);
        job.reason = Some("question".into());
        job.question = Some("Red?\r\n\nOr blue?".into());
    });
    rig.shows("  3m\n").shows("! question: Red? Or blue?");
    rig.shows("proven  3 files, +95 -95  $0.05");
}

#[test]
fn a_caution_of_every_plan_is_only_on_the_repositorys_screen() {
    let mut rig = Rig::new();
    rig.keys("j\n4").shows("Files become executable");
    rig.lacks(REPO_CAUTION).keys("a").lacks(REPO_CAUTION);
    rig.shows("A push starts the repository's CI");

    rig.keys("\x1b\x1b3").shows(REPO_CAUTION);
    rig.shows("investigate_label cordon:investigate");
}

#[test]
fn the_header_says_running_only_while_a_job_is() {
    let idle = DaemonStatus {
        running: 0,
        ..status()
    };
    let mut rig = Rig::new();
    rig.shows("connected  running");
    rig.event(Event::Status(idle)).shows("connected  idle");
}

#[test]
fn the_report_is_grouped_says_what_it_does_not_know_and_follows_changes() {
    let mut rig = Rig::new();
    rig.keys("5").shows("$4.00+").shows("is partial");
    rig.shows("unknown where no spend had a price");
    rig.keys("oof").shows("By kind, the last 30 days");

    let asked = rig.daemon.reports.iter();
    let asked: Vec<_> = asked.map(|it| (it.by(), it.since)).collect();
    let month_ago = Some(200_000 - 30 * 86_400_000);
    assert_eq!(
        asked,
        [
            ("repo", None),
            ("model", None),
            ("kind", None),
            ("kind", month_ago)
        ]
    );

    rig.wait(2)
        .change(3, "ana", |_| {})
        .change(3, "ana", |_| {});
    assert_eq!(rig.wait(2).daemon.reports.len(), 5);
}

#[test]
fn the_inbox_puts_the_longest_wait_first_and_shows_one_repository() {
    let mut rig = Rig::with_jobs(vec![clean(7), clean(6), clean(5)]);
    rig.change(7, "ana", |job| {
        job.repo = "acme/other".into();
        job.triage.as_mut().unwrap().waiting_since = -1;
    });
    assert_eq!(listed(rig.keys("oj\n").shows("longest wait")), [7, 5, 6]);

    let mut two_repos = status();
    two_repos.repos.push(RepoStatus {
        name: "acme/other".into(),
        ..Default::default()
    });
    rig.event(Event::Status(two_repos));
    assert_eq!(listed(rig.keys("fG\n")), [7]);
}

#[test]
fn no_notice_outlasts_the_state_of_the_connection_that_it_was_true_in() {
    let mut rig = Rig::new();
    rig.event(Event::Notice(Notice::Info("Polled.".into())));
    rig.event(Event::Disconnected("gone".into()))
        .lacks("Polled");

    rig.event(Event::Notice(Notice::Error("no daemon".into())));
    rig.shows("no daemon");
    rig.event(Event::Connected(Vec::new())).lacks("no daemon");
}

fn with_waiting_jobs(count: u64) -> Rig {
    let awaiting = |id| detail_of(job(id, State::AwaitingApproval, &[]));
    Rig::with_jobs((1..=count).rev().map(awaiting).collect())
}

#[test]
fn an_inbox_of_a_thousand_jobs_says_that_there_may_be_more() {
    with_waiting_jobs(999).shows("Needs you (999)");
    with_waiting_jobs(1000).shows("Needs you (1000 or more)");
}

#[test]
fn the_inbox_never_holds_more_than_1200_jobs_and_the_jobs_screen_has_the_rest() {
    let oldest = Vec::from_iter(1..=1200);
    assert_eq!(listed(&with_waiting_jobs(1200)), oldest);

    let mut rig = with_waiting_jobs(1201);
    assert_eq!(listed(&rig), oldest);
    assert_eq!(rig.keys("2").current_job(), 1201);
}
