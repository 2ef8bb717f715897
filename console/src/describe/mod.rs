//! Jobs and plans in words, for the console and the command line alike.

mod audit;
mod diff;
mod evidence;
mod kept;
mod line;
mod repos;
mod review;

pub use audit::audit;
pub(crate) use audit::facts;
use cordon_proto::v1::{
    Action, HeldWrite, Job, JobDetail, Spend, State, StopReport, action::Write,
};
pub use diff::diff;
pub(crate) use diff::{DiffReader, callouts, counts, files, overview};
pub use evidence::evidence;
pub(crate) use evidence::evidence_preface;
use jiff::Timestamp;
pub use kept::entry;
pub use line::{Line, Tone};
pub use repos::{answer, repo};
pub use review::{quarantine, review};

use crate::text::{decoded, visible_lines};

/// Audit entries that a timeline is clearer without.
const BOOKKEEPING: [&str; 8] = [
    "step_begun",
    "changes_read",
    "gateway_closed",
    "scheduled",
    "step_stored",
    "log_closed",
    "write_begun",
    "write_absent",
];

/// In one line, why a job is where it is.
pub(crate) fn why(job: &Job) -> String {
    if let Some(held) = job.held.first() {
        return format!("waits to send {} {}", held.method, held.url);
    }
    let denied = job.denied.first().filter(|_| job.is_under_way());
    let stranger = if job.fork {
        ", from a fork"
    } else if job.strangers.is_empty() {
        ""
    } else {
        ", partly from a stranger"
    };
    match (&job.reason, &job.wait, denied) {
        (Some(reason), ..) if reason == "question" => {
            format!(
                "question: {}",
                job.question.as_deref().unwrap_or(job.detail())
            )
        }
        (Some(reason), ..) => format!("{}: {}", reason.replace('_', " "), job.detail()),
        (_, Some(wait), _) => format!("waiting: {}", wait.cause),
        (_, _, Some(destination)) => {
            format!("{}, and was denied {destination}", job.state().name())
        }
        _ if job.step.is_some() => format!(
            "{} is running, run {}",
            job.step().replace('_', " "),
            job.run
        ),
        _ if job.state() == State::AwaitingApproval && job.verdict.is_some() => {
            format!("a {} verdict awaits your approval{stranger}", job.gist())
        }
        _ if job.state() == State::AwaitingApproval => {
            format!("a change awaits your approval{stranger}")
        }
        _ => job
            .detail
            .clone()
            .unwrap_or_else(|| format!("{}, run {}", job.standing(), job.run)),
    }
}

pub fn summary(detail: &JobDetail, job: &Job) -> Vec<Line> {
    let mut lines = vec![field("State", &job.standing())];
    lines.extend(job.detail.iter().map(|detail| field("Why", detail)));
    lines.extend(job.wait.iter().map(|wait| {
        let until = wait
            .until
            .map(|until| format!(" (until {})", time(until)))
            .unwrap_or_default();
        field("Waiting", &format!("{}{until}", wait.cause))
    }));
    lines.push(field(
        "Request",
        &format!("{} {}, from {}", job.kind, job.source(), job.requested_by),
    ));
    lines.extend(job.url.iter().map(|url| field("Link", url)));
    if job.kind == "review" {
        let merge_base = job
            .merge_base
            .as_ref()
            .map(|commit| format!(", from their merge base {commit:.10}"));
        lines.push(field(
            "Commit",
            &format!(
                "{:.10} against {}{}",
                job.sha,
                job.branch,
                merge_base.unwrap_or_default()
            ),
        ));
    } else {
        lines.push(field("Base", &format!("{:.10} on {}", job.sha, job.branch)));
    }
    lines.extend(job.verdict.iter().map(|_| field("Verdict", &job.gist())));
    lines.push(field(
        "Attempts",
        &format!(
            "{} of {} spent. The latest run is number {}",
            job.attempts_spent, detail.attempts, job.run
        ),
    ));
    lines.extend(detail.verification.iter().map(|found| {
        field(
            "Verify",
            &format!(
                "{}: {}",
                found.command,
                found.failure.as_deref().unwrap_or("passed")
            ),
        )
    }));
    lines.extend(detail.runs.last().map(|run| field("Sandbox", &run.sandbox)));
    lines.extend(detail.spend.iter().map(|used| {
        field(
            "Model",
            &format!(
                "{} ({} in, {} cached, {} out)",
                spend(used),
                used.input,
                used.cache_read,
                used.output
            ),
        )
    }));
    lines.extend(job.denied.iter().map(|to| {
        Line::new(
            Tone::Caution,
            format!("Denied    {to} (cordon allow {} {to})", job.id),
        )
    }));
    lines.extend(job.allowed.iter().map(|to| field("Allowed", to)));
    lines.extend(
        detail
            .override_reason
            .iter()
            .map(|reason| field("Override", reason)),
    );

    lines.extend(detail.published.iter().map(|made| field("Published", made)));

    for held in &job.held {
        section(
            &mut lines,
            &format!("Request {} waits for your answer", held.id),
            held_write(held),
        );
    }
    if let Some(summary) = detail
        .summary
        .as_ref()
        .filter(|summary| !summary.is_empty())
    {
        section(
            &mut lines,
            "The worker says (its own claim)",
            quote(summary),
        );
    }
    section(
        &mut lines,
        "The request",
        [quote(&job.title), quote(&detail.body)].concat(),
    );
    for comment in &detail.comments {
        section(
            &mut lines,
            &format!("Comment by {}", comment.author),
            quote(&comment.body),
        );
    }
    section(&mut lines, "Timeline", timeline(detail));
    lines
}

fn timeline(detail: &JobDetail) -> Vec<Line> {
    let told = detail
        .timeline
        .iter()
        .filter(|entry| !BOOKKEEPING.contains(&entry.event.as_str()));
    told.map(|entry| Line::new(Tone::Plain, format!("  {}", audit::happening(entry))))
        .collect()
}

/// Enough to decide whether to open the job.
pub(crate) fn preview(detail: &JobDetail, job: &Job) -> Vec<Line> {
    let mut lines = Vec::new();
    if job.quarantined {
        section(&mut lines, "Quarantine", quarantine(detail, job));
    } else if job.verdict.is_some() {
        section(&mut lines, "Review", review(detail, job));
    } else if job.plan.is_some() {
        section(
            &mut lines,
            "The change",
            [
                cautions(detail),
                files(&detail.files[..detail.files.len().min(20)]),
            ]
            .concat(),
        );
    }
    section(&mut lines, &format!("Job {}", job.id), summary(detail, job));
    lines
}

/// Every write, with its exact text.
pub fn plan(detail: &JobDetail, job: &Job) -> Vec<Line> {
    let Some(plan) = &job.plan else {
        return vec![Line::new(Tone::Plain, "This job has no plan.")];
    };
    let mut lines = vec![Line::new(Tone::Heading, format!("Plan {}", plan.digest))];
    lines.extend(cautions(detail));
    lines.extend(plan.actions.is_empty().then(|| {
        Line::new(
            Tone::Plain,
            "Nothing is published: the result is for you alone.",
        )
    }));
    for (index, action) in plan.actions.iter().enumerate() {
        let text = match &action.write {
            Some(Write::Push(push)) => [quote(&push.message), files(&detail.files)].concat(),
            Some(Write::OpenPullRequest(pull)) => {
                quote(&format!("{}\n\n{}", pull.title, pull.body))
            }
            Some(Write::Comment(comment) | Write::StickyComment(comment)) => quote(&comment.body),
            Some(Write::InlineComments(inline)) => {
                let each = inline.comments.iter().flat_map(|comment| {
                    [
                        vec![Line::new(
                            Tone::Plain,
                            format!("  {}:{}", comment.path, comment.line),
                        )],
                        quote(&comment.body),
                    ]
                    .concat()
                });
                quote(&inline.body).into_iter().chain(each).collect()
            }
            Some(Write::SetStatus(status)) => quote(&status.description),
            Some(Write::CloseIssue(_) | Write::AddLabels(_) | Write::RequestReviews(_)) | None => {
                Vec::new()
            }
        };
        section(
            &mut lines,
            &format!("{}. {}", index + 1, headline(action)),
            text,
        );
    }
    lines
}

/// All of the request that the worker chose.
pub(crate) fn held_write(held: &HeldWrite) -> Vec<Line> {
    let body = held.body();
    let mut lines = vec![Line::new(
        Tone::Caution,
        format!("{} {}", held.method, held.url),
    )];
    lines.extend(
        held.headers
            .iter()
            .map(|header| Line::new(Tone::Quoted, header)),
    );
    lines.push(Line::new(
        Tone::Plain,
        format!(
            "With the route's secret, and a body of {} bytes:",
            body.len()
        ),
    ));
    let pieces = body
        .split_inclusive(|&byte| byte == b'\n')
        .flat_map(|line| line.chunks(4096));
    lines.extend(pieces.map(|piece| {
        Line::new(
            Tone::Quoted,
            decoded(piece.strip_suffix(b"\n").unwrap_or(piece)),
        )
    }));
    lines
}

pub(crate) fn cautions(detail: &JobDetail) -> Vec<Line> {
    let passed = detail
        .verification
        .iter()
        .filter(|found| found.failure.is_none());
    let passed = passed.map(|found| {
        Line::new(
            Tone::Plain,
            format!("Verified in a fresh sandbox: {} passed.", found.command),
        )
    });
    detail
        .cautions
        .iter()
        .map(|caution| Line::new(Tone::Caution, format!("! {caution}")))
        .chain(passed)
        .collect()
}

pub(crate) fn headline(action: &Action) -> String {
    match &action.write {
        Some(Write::Push(push)) => match &push.onto {
            Some(tip) => format!(
                "Push {:.10} to {}, on top of {tip:.10}",
                push.commit, push.branch
            ),
            None => format!("Push {:.10} to the new branch {}", push.commit, push.branch),
        },
        Some(Write::OpenPullRequest(pull)) => {
            format!(
                "Open a {}pull request into {}",
                if pull.draft { "draft " } else { "" },
                pull.base
            )
        }
        Some(Write::AddLabels(labels)) => format!("Label it {}", labels.names.join(", ")),
        Some(Write::RequestReviews(reviewers)) => {
            format!("Ask {} to review it", reviewers.names.join(", "))
        }
        Some(Write::Comment(comment)) => format!("Comment on #{}", comment.number),
        Some(Write::CloseIssue(close)) => format!("Close #{}", close.number),
        Some(Write::StickyComment(comment)) => {
            format!("Post or update the review comment on #{}", comment.number)
        }
        Some(Write::InlineComments(inline)) => {
            format!(
                "Add inline comments to #{} ({})",
                inline.number,
                inline.comments.len()
            )
        }
        Some(Write::SetStatus(status)) => {
            format!(
                "Set cordon/review on {:.10} to {}",
                status.commit,
                if status.passing { "success" } else { "failure" }
            )
        }
        None => "A write that this client is too old to show. Upgrade it before you approve".into(),
    }
}

pub fn stop_report(report: &StopReport) -> Vec<Line> {
    let jobs: Vec<_> = report.jobs.iter().map(ToString::to_string).collect();
    let jobs = if jobs.is_empty() {
        String::new()
    } else {
        format!(" Jobs killed: {}.", jobs.join(", "))
    };
    let mut lines = vec![Line::new(
        Tone::Heading,
        format!("Stopped. Workers dead: {}.{jobs}", report.workers),
    )];
    lines.push(Line::new(
        Tone::Plain,
        "Nothing runs, polls or is published until `cordon resume`.",
    ));
    lines.extend(
        report
            .failures
            .iter()
            .map(|failure| Line::new(Tone::Bad, format!("! {failure}"))),
    );
    let live = report.credentials.iter().flat_map(|live| {
        [
            Line::new(Tone::Caution, format!("- {}", live.what)),
            Line::new(Tone::Plain, format!("  {}", live.to_revoke)),
        ]
    });
    section(
        &mut lines,
        if report.credentials.is_empty() {
            "No credential is live"
        } else {
            "Credentials that are still live"
        },
        live.collect(),
    );
    lines
}

pub fn spend(spend: &Spend) -> String {
    let money = spend
        .microdollars
        .map(|money| format!(", ${:.2}", money as f64 / 1e6));
    format!("{} tokens{}", spend.tokens, money.unwrap_or_default())
}

/// How long ago, in the largest unit that fits.
pub fn age(then: i64, now: Timestamp) -> String {
    match (now.as_millisecond() - then).max(0) / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86400),
    }
}

pub(crate) fn time(milliseconds: i64) -> String {
    Timestamp::from_millisecond(milliseconds)
        .unwrap_or_default()
        .strftime("%F %T UTC")
        .to_string()
}

fn field(name: &str, value: &str) -> Line {
    Line {
        indent: 10,
        ..Line::new(Tone::Plain, format!("{name:<10}{value}"))
    }
}

fn quote(text: &str) -> Vec<Line> {
    visible_lines(text)
        .trim_end()
        .lines()
        .map(|line| Line::new(Tone::Quoted, line))
        .collect()
}

fn section(lines: &mut Vec<Line>, heading: &str, body: Vec<Line>) {
    lines.extend((!lines.is_empty()).then(|| Line::new(Tone::Plain, "")));
    lines.push(Line::new(Tone::Heading, heading));
    lines.extend(body);
}
