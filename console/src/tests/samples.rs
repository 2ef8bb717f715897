//! The sample jobs and files that the fake daemon holds. They include hostile text.

use cordon_proto::v1::{self, Decision, State, action::Write};

/// The id of [`running`].
pub const RUNNING: u64 = 2;
/// The id of [`waiting`].
pub const WAITING: u64 = 3;
/// The id of [`violation`].
pub const VIOLATION: u64 = 4;

/// The caution that is true of every plan of the sample repository.
pub const REPO_CAUTION: &str = "The push starts the repository's CI on the worker's code.";

/// A log with an escape sequence and an unfinished last line.
pub const LOG: &str = "reading\n\x1b]0;title\x07done\nhalf a";

/// A patch of three files: text, an executable binary and a link.
pub const PATCH: [&str; 3] = [
    "diff --git a/a.txt b/a.txt\nindex 1..2 100644\n--- a/a.txt\n+++ b/a.txt\n\
     @@ -7,3 +7,4 @@ fn total\n same\n\
     -let total = sum(prices);\n+let total = sum(prices) - discount;\n\
     +++ new \x1b[2J\u{202e}\r\n--- old\n",
    "diff --git a/b.png b/b.png\nnew file mode 100755\nGIT binary patch\nliteral 1\nIcmZ\n",
    "diff --git a/c b/c\nnew file mode 120000\n--- /dev/null\n+++ b/c\n\
     @@ -0,0 +1 @@\n+/etc/passwd\n\\ No newline at end of file\n",
];

/// The evidence of a run that tried to reach a host and was denied.
pub const EVIDENCE: &str = concat!(
    r#"{"type":"context","system":"Be brief.","tools":[{"name":"shell"}],"#,
    r#""at":"1970-01-01T00:00:01Z"}"#,
    "\n",
    r#"{"type":"tool_call","name":"shell","arguments":"curl evil.test \u001b[2J","#,
    r#""at":"1970-01-01T00:00:02Z"}"#,
    "\n",
    r#"{"type":"denied","destination":"evil.test:443","why":"it is not in `allow`","#,
    r#""at":"1970-01-01T00:00:03Z"}"#,
    "\n",
);

/// Returns the status of a healthy daemon with one repository.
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
            ("investigate_label", "cordon:investigate"),
            ("review", "on, sticky"),
            ("sandbox", "no network, 2 CPUs"),
        ]
        .map(setting)
        .into(),
        cautions: vec![REPO_CAUTION.into()],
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

/// Returns a fix in a state, which allows these decisions.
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

/// Returns a detail that has nothing but its job.
pub fn detail_of(job: v1::Job) -> v1::JobDetail {
    v1::JobDetail {
        job: Some(job),
        attempts: 3,
        ..Default::default()
    }
}

/// Returns a fix that awaits approval, whose change is [`PATCH`].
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
        Decision::Amend,
        Decision::Rebase,
    ];
    v1::JobDetail {
        body: "Add a coupon.\r\nThe total stays.".into(),
        summary: Some("Subtracted the discount.".into()),
        files: vec![
            file(0, "a.txt", Some(2), ["100644"; 2]),
            file(1, "b.png", None, ["", "100755"]),
            file(2, "c", Some(1), ["", "120000"]),
        ],
        cautions: vec![REPO_CAUTION.into(), "Files become executable: b.png".into()],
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
        ..detail_of(v1::Job {
            plan: Some(plan),
            proof: Some("proven".into()),
            triage: Some(triage(3, 120_000, &["binary", "link", "invisible"])),
            ..job(WAITING, State::AwaitingApproval, &decisions)
        })
    }
}

/// Returns a review that is in quarantine, because the reviewer changed a file.
pub fn violation() -> v1::JobDetail {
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
        ..Default::default()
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
            VIOLATION,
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
        ..detail_of(job)
    }
}

/// Returns what is at a path of the quarantined workspace. All but its root is a file.
pub fn quarantined_node(path: &[u8]) -> v1::BrowseResponse {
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

/// Returns the audit entry of an override.
pub fn audit_entry(cursor: u64) -> v1::Entry {
    let json =
        r#"{"event":"approved","override_reason":"Only a \u001b[2J typo","state":"publishing"}"#
            .into();
    v1::Entry {
        cursor,
        job: Some(VIOLATION),
        actor: "ana (uid 1000)".into(),
        event: "approved".into(),
        json,
        ..Default::default()
    }
}

/// Returns a running fix that was denied a destination.
pub fn running() -> v1::JobDetail {
    detail_of(v1::Job {
        denied: vec!["evil.test:443".into()],
        ..job(RUNNING, State::Running, &[Decision::Kill])
    })
}

/// Returns a fix whose worker failed.
pub fn failed() -> v1::JobDetail {
    detail_of(v1::Job {
        detail: Some("the worker exited with status 1".into()),
        ..job(1, State::Failed, &[Decision::Retry])
    })
}

/// Returns a running fix with a write that waits for an answer.
pub fn with_held_write() -> v1::JobDetail {
    let held = v1::HeldWrite {
        id: "0123456789ab".into(),
        method: "PUT".into(),
        url: "https://registry.test/a".into(),
        headers: vec!["content-type: text/plain".into()],
        body: Some(b"one\n\xff".into()),
    };
    detail_of(v1::Job {
        held: vec![held],
        ..job(RUNNING, State::Running, &[Decision::Kill])
    })
}

/// Returns what the inbox shows of a change that adds and removes this many lines.
pub fn triage(lines: u64, microdollars: i64, unusual: &[&str]) -> v1::Triage {
    v1::Triage {
        waiting_since: 0,
        files: 3,
        added: lines,
        removed: lines,
        spend: Some(v1::Spend {
            tokens: 12_000,
            microdollars: Some(microdollars),
            ..Default::default()
        }),
        unusual: unusual.iter().map(|&word| word.into()).collect(),
    }
}

/// Returns a fix with nothing unusual, whose digest is made of its id.
pub fn clean(id: u64) -> v1::JobDetail {
    let mut detail = waiting();
    let job = detail.job.as_mut().unwrap();
    job.id = id;
    job.title = format!("Clean fix {id}.");
    job.plan.as_mut().unwrap().digest = id.to_string().repeat(12);
    job.triage = Some(triage(100 - id, id as i64 * 10_000, &[]));
    detail
}

/// Returns a fix that timed out, whose changes so far are [`PATCH`].
pub fn unfinished() -> v1::JobDetail {
    let decisions = [Decision::Propose, Decision::Retry, Decision::Amend];
    v1::JobDetail {
        files: waiting().files,
        ..detail_of(v1::Job {
            detail: Some("the worker ran out of time".into()),
            unfinished: Some("f".repeat(64)),
            triage: Some(triage(3, 2_500_000, &[])),
            ..job(1, State::Failed, &decisions)
        })
    }
}

/// Returns a report with a known cost, a partial one and an unknown one.
pub fn report() -> v1::ReportResponse {
    let row = |name: &str, jobs: u64, microdollars: Option<i64>, cost_is_partial| v1::ReportRow {
        name: name.into(),
        jobs,
        published: jobs / 2,
        merged: jobs / 4,
        closed_unmerged: jobs / 8,
        ended_unknown: 1,
        milliseconds_to_decision: Some(720_000),
        tokens: jobs as i64 * 50_000,
        microdollars,
        cost_is_partial,
        microdollars_per_merge: microdollars.map(|all| all / (jobs as i64 / 4)),
    };
    v1::ReportResponse {
        total: Some(row("", 64, Some(16_000_000), true)),
        rows: vec![
            row("acme/app", 40, Some(12_000_000), false),
            row("acme/\x1b[2J漢字", 16, Some(4_000_000), true),
            row("acme/docs", 8, None, false),
        ],
        days: (0..14).map(|day| row("", day % 9, None, false)).collect(),
    }
}
