//! What the stand-in holds.

use cordon_proto::v1::{self, Decision, State, action::Write};
use jiff::Timestamp;

use super::{Event, Rig};
use crate::list::IN_THE_INBOX;

pub const RUNNING: u64 = 2;
pub const WAITING: u64 = 3;
const PATCH: [&str; 3] = [
    "diff --git a/a.txt b/a.txt\nindex 1..2 100644\n--- a/a.txt\n+++ b/a.txt\n@@ -7,3 +7,4 @@ fn total\n same\n\
     -let total = sum(prices);\n+let total = sum(prices) - discount;\n+++ new \x1b[2J\u{202e}\r\n--- old\n",
    "diff --git a/b.png b/b.png\nnew file mode 100755\nGIT binary patch\nliteral 1\nIcmZ\n",
    "diff --git a/c b/c\nnew file mode 120000\n--- /dev/null\n+++ b/c\n@@ -0,0 +1 @@\n+/etc/passwd\n\\ No newline at end of file\n",
];
const EVIDENCE: &str = r#"{"type":"context","system":"Be brief.","tools":[{"name":"shell"}],"at":"1970-01-01T00:00:01Z"}
{"type":"tool_call","name":"shell","arguments":"curl evil.test \u001b[2J","at":"1970-01-01T00:00:02Z"}
{"type":"denied","destination":"evil.test:443","why":"it is not in `allow`","at":"1970-01-01T00:00:03Z"}
"#;

/// The inbox has a violation, a fix that waits and one that runs, in that order.
pub fn rig() -> Rig {
    let running = v1::Job {
        denied: vec!["evil.test:443".into()],
        ..job(RUNNING, State::Running, &[Decision::Kill])
    };
    let failed = v1::Job {
        detail: Some("the worker exited with status 1".into()),
        ..job(1, State::Failed, &[Decision::Retry])
    };
    let mut rig = rig_with(vec![violation(), waiting(), bare(running), bare(failed)]);
    (rig.patch, rig.evidence) = (PATCH.concat().into(), EVIDENCE.into());
    rig.log = "reading\n\x1b]0;title\x07done\nhalf a".into();
    rig
}

pub fn rig_with(jobs: Vec<v1::JobDetail>) -> Rig {
    let inbox: Vec<_> = jobs
        .iter()
        .filter_map(|detail| detail.job.clone())
        .filter(|job| IN_THE_INBOX.contains(&job.state()))
        .collect();
    let status = v1::DaemonStatus {
        need_person: inbox.iter().filter(|job| job.needs_a_person()).count() as u32,
        ..status()
    };
    let mut rig = Rig {
        jobs,
        ..Rig::default()
    };
    rig.event(Event::Resized(80, 24))
        .event(Event::Tick(Timestamp::from_second(200).unwrap()));
    rig.event(Event::Status(status))
        .event(Event::Connected(inbox));
    rig
}

pub fn status() -> v1::DaemonStatus {
    let setting = |(key, value): (&str, &str)| v1::Setting {
        key: key.into(),
        value: value.into(),
    };
    let repo = v1::RepoStatus {
        name: "acme/app".into(),
        polled_at: Some(190_000),
        rate_limit_remaining: Some(4980),
        policy: [
            ("fix_label", "cordon:fix"),
            ("review", "on, sticky"),
            ("sandbox", "no network, 2 CPUs"),
        ]
        .map(setting)
        .into(),
        skipped: vec![v1::Skipped {
            number: 9,
            why: "it is a draft".into(),
        }],
        ..Default::default()
    };
    let spend = v1::Spend {
        tokens: 1_234_567,
        microdollars: Some(3_400_000),
        ..Default::default()
    };
    v1::DaemonStatus {
        workers: 2,
        running: 1,
        repos: vec![repo],
        spend_today: Some(spend),
        max_tokens_per_day: Some(50_000_000),
        ..Default::default()
    }
}

pub fn job(id: u64, state: State, decisions: &[Decision]) -> v1::Job {
    v1::Job {
        id,
        repo: "acme/app".into(),
        kind: "fix".into(),
        number: Some(id + 10),
        title: "The total ignores \x1b[31mdiscounts when the basket has 漢字 in it".into(),
        sha: "a".repeat(40),
        branch: "main".into(),
        state: state.into(),
        run: 2,
        requested_by: "maintainer".into(),
        decisions: decisions.iter().map(|&decision| decision.into()).collect(),
        ..Default::default()
    }
}

pub fn bare(job: v1::Job) -> v1::JobDetail {
    v1::JobDetail {
        job: Some(job),
        attempts: 3,
        ..Default::default()
    }
}

pub fn waiting() -> v1::JobDetail {
    let writes = [
        Write::Push(v1::Push {
            onto: None,
            branch: "cordon/issue-13-bbbbbbbbbb".into(),
            commit: "b".repeat(40),
            message: "Apply discounts".into(),
        }),
        Write::OpenPullRequest(v1::OpenPullRequest {
            base: "main".into(),
            title: "Apply discounts".into(),
            body: "For #13.".into(),
            ..Default::default()
        }),
        Write::CloseIssue(v1::CloseIssue { number: 13 }),
    ];
    let plan = v1::Plan {
        digest: "c".repeat(64),
        actions: writes.map(|write| v1::Action { write: Some(write) }).into(),
    };
    let file = |index: usize, path: &str, lines, [old_mode, new_mode]: [&str; 2]| v1::ChangedFile {
        path: path.into(),
        change: if old_mode.is_empty() {
            "added"
        } else {
            "modified"
        }
        .into(),
        added: lines,
        removed: lines,
        old_path: None,
        old_mode: old_mode.into(),
        new_mode: new_mode.into(),
        invisible: index == 0,
        offset: PATCH[..index].concat().len() as u64,
    };
    let decisions = [
        Decision::Approve,
        Decision::Retry,
        Decision::Discard,
        Decision::Edit,
    ];
    v1::JobDetail {
        body: "Add a coupon.\r\nThe total stays.".into(),
        summary: Some("Subtracted the discount.".into()),
        files: vec![
            file(0, "a.txt", Some(2), ["100644"; 2]),
            file(1, "b.png", None, ["", "100755"]),
            file(2, "c", Some(1), ["", "120000"]),
        ],
        cautions: vec!["The push starts the repository's CI on the worker's code.".into()],
        timeline: vec![v1::Entry {
            event: "created".into(),
            actor: "daemon".into(),
            ..Default::default()
        }],
        runs: vec![v1::Run {
            number: 2,
            sandbox: "no network, 2 CPUs".into(),
            ..Default::default()
        }],
        ..bare(v1::Job {
            plan: Some(plan),
            ..job(WAITING, State::AwaitingApproval, &decisions)
        })
    }
}

fn violation() -> v1::JobDetail {
    let finding = v1::Finding {
        severity: "blocking".into(),
        title: "The discount is applied twice".into(),
        body: "`total` has it already.".into(),
        path: Some("src/till.rs".into()),
        line: Some(10),
        code: ["let total = sum();", "total - discount", "}"]
            .map(Into::into)
            .into(),
        code_starts_at: 9,
    };
    let file = v1::Mutation {
        path: "a.txt".into(),
        how: "content".into(),
        expected: Some("e".repeat(64)),
        found: Some("f".repeat(64)),
    };
    let job = v1::Job {
        kind: "review".into(),
        verdict: Some("fail".into()),
        reason: Some("mutation_violation".into()),
        detail: Some("the reviewer changed a.txt".into()),
        plan: Some(v1::Plan {
            digest: "d".repeat(64),
            actions: Vec::new(),
        }),
        quarantined: true,
        ..job(
            4,
            State::NeedsAttention,
            &[Decision::Approve, Decision::Retry, Decision::Discard],
        )
    };
    v1::JobDetail {
        findings: vec![finding],
        mutations: Some(v1::Mutations {
            files: vec![file],
            count: 1,
            diff: PATCH[0].into(),
        }),
        quarantine: Some("/var/lib/cordon/work/4-2/workspace".into()),
        ..bare(job)
    }
}

pub fn kept(path: &[u8]) -> v1::BrowseResponse {
    let node = |name: &[u8], kind: &str| v1::Node {
        name: name.into(),
        kind: kind.into(),
        size: 9,
        target: "/etc".into(),
    };
    match path {
        b"" => {
            let entries = vec![
                node(b"src", "directory"),
                node(b"a\x1b[2J\xff", "file"),
                node(b"out", "link"),
            ];
            v1::BrowseResponse {
                node: Some(node(b".", "directory")),
                entries,
                ..Default::default()
            }
        }
        _ => v1::BrowseResponse {
            node: Some(node(b"a", "file")),
            content: "one\n\n\x1b[2J\n".into(),
            ..Default::default()
        },
    }
}

pub fn entry(cursor: u64) -> v1::Entry {
    let json =
        r#"{"event":"approved","override_reason":"Only a \u001b[2J typo","state":"publishing"}"#
            .into();
    v1::Entry {
        cursor,
        job: Some(4),
        actor: "ana (uid 1000)".into(),
        event: "approved".into(),
        json,
        ..Default::default()
    }
}

pub fn holding() -> Rig {
    let held = v1::HeldWrite {
        id: "0123456789ab".into(),
        method: "PUT".into(),
        url: "https://registry.test/a".into(),
        headers: vec!["content-type: text/plain".into()],
        body: Some(b"one\n\xff".into()),
    };
    rig_with(vec![
        waiting(),
        bare(v1::Job {
            held: vec![held],
            ..job(RUNNING, State::Running, &[Decision::Kill])
        }),
    ])
}
