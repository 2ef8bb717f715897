//! Jobs and plans in words, for the console and the command line alike.

mod diff;
mod review;

use cordon_proto::v1::{Action, ChangedFile, Job, JobDetail, Spend, action::Write};
pub use diff::diff;
use jiff::Timestamp;
pub use review::review;

use crate::text::{visible, visible_lines};

/// Audit entries that a timeline is clearer without.
const BOOKKEEPING: [&str; 6] =
    ["gateway_closed", "scheduled", "step_stored", "log_closed", "write_begun", "write_absent"];

/// A line whose text is safe for a terminal.
#[derive(Clone, Debug)]
pub struct Line {
    pub tone: Tone,
    pub(crate) text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Plain,
    Heading,
    Caution,
    /// Somebody else's words. They are set off by a bar, so that they cannot pass for Cordon's.
    Quoted,
    Added,
    Removed,
    Hunk,
}

impl Line {
    pub fn new(tone: Tone, text: impl AsRef<str>) -> Self {
        Self { tone, text: visible(text.as_ref()) }
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

impl Tone {
    /// What each row of such a line starts with.
    pub fn margin(self) -> &'static str {
        if self == Self::Quoted { "  │ " } else { "" }
    }
}

pub fn summary(detail: &JobDetail, job: &Job) -> Vec<Line> {
    let field = |name: &str, value: &str| Line::new(Tone::Plain, format!("{name:<10}{value}"));
    let mut lines = vec![field("State", &job.standing())];
    lines.extend(job.detail.iter().map(|detail| field("Why", detail)));
    lines.extend(job.wait.iter().map(|wait| {
        let until = wait.until.map(|until| format!(" (until {})", time(until))).unwrap_or_default();
        field("Waiting", &format!("{}{until}", wait.cause))
    }));
    lines.push(field("Request", &format!("{} {}, from {}", job.kind, job.source(), job.requested_by)));
    lines.extend(job.url.iter().map(|url| field("Link", url)));
    if job.kind == "review" {
        let merge_base =
            job.merge_base.as_ref().map(|commit| format!(", from their merge base {commit:.10}"));
        lines.push(field(
            "Commit",
            &format!("{:.10} against {}{}", job.sha, job.branch, merge_base.unwrap_or_default()),
        ));
    } else {
        lines.push(field("Base", &format!("{:.10} on {}", job.sha, job.branch)));
    }
    lines.extend(job.verdict.iter().map(|_| field("Verdict", &job.gist())));
    lines.push(field("Runs", &format!("{} (attempts spent: {})", job.run, job.attempts_spent)));
    lines.extend(detail.spend.iter().map(|used| {
        field(
            "Model",
            &format!("{} ({} in, {} cached, {} out)", spend(used), used.input, used.cache_read, used.output),
        )
    }));
    lines.extend(
        job.denied
            .iter()
            .map(|to| Line::new(Tone::Caution, format!("Denied    {to} (cordon allow {} {to})", job.id))),
    );
    lines.extend(job.allowed.iter().map(|to| field("Allowed", to)));
    lines.extend(detail.override_reason.iter().map(|reason| field("Override", reason)));
    lines.extend(detail.quarantine.iter().map(|path| field("Kept in", path)));
    lines.extend(detail.published.iter().map(|made| field("Published", made)));
    lines.extend(detail.mutations.iter().flat_map(review::mutations));
    if let Some(summary) = detail.summary.as_ref().filter(|summary| !summary.is_empty()) {
        section(&mut lines, "The worker says", quote(summary));
    }
    section(&mut lines, "The request", [quote(&job.title), quote(&detail.body)].concat());
    for comment in &detail.comments {
        section(&mut lines, &format!("Comment by {}", comment.author), quote(&comment.body));
    }
    lines
}

pub fn timeline(detail: &JobDetail) -> Vec<Line> {
    let mut lines = Vec::new();
    let told = detail.timeline.iter().filter(|entry| !BOOKKEEPING.contains(&entry.event.as_str()));
    let entries = told.map(|entry| {
        let by = if entry.actor == "daemon" { String::new() } else { format!(" by {}", entry.actor) };
        Line::new(Tone::Plain, format!("  {}  {}{by}", time(entry.at), entry.event.replace('_', " ")))
    });
    section(&mut lines, "Timeline", entries.collect());
    lines
}

/// Every write, with its exact text.
pub fn plan(detail: &JobDetail, job: &Job) -> Vec<Line> {
    let Some(plan) = &job.plan else { return vec![Line::new(Tone::Plain, "This job has no plan.")] };
    let mut lines = vec![Line::new(Tone::Heading, format!("Plan {}", plan.digest))];
    lines.extend(cautions(detail));
    lines.extend(
        plan.actions
            .is_empty()
            .then(|| Line::new(Tone::Plain, "Nothing is published: the result is for you alone.")),
    );
    for (index, action) in plan.actions.iter().enumerate() {
        let text = match &action.write {
            Some(Write::Push(push)) => [quote(&push.message), files(&detail.files)].concat(),
            Some(Write::OpenPullRequest(pull)) => quote(&format!("{}\n\n{}", pull.title, pull.body)),
            Some(Write::Comment(comment) | Write::StickyComment(comment)) => quote(&comment.body),
            Some(Write::InlineComments(inline)) => {
                let each = inline.comments.iter().flat_map(|comment| {
                    [
                        vec![Line::new(Tone::Plain, format!("  {}:{}", comment.path, comment.line))],
                        quote(&comment.body),
                    ]
                    .concat()
                });
                quote(&inline.body).into_iter().chain(each).collect()
            }
            Some(Write::SetStatus(status)) => quote(&status.description),
            Some(Write::CloseIssue(_)) | None => Vec::new(),
        };
        section(&mut lines, &format!("{}. {}", index + 1, headline(action)), text);
    }
    lines
}

pub fn cautions(detail: &JobDetail) -> Vec<Line> {
    detail.cautions.iter().map(|caution| Line::new(Tone::Caution, format!("! {caution}"))).collect()
}

pub fn headline(action: &Action) -> String {
    match &action.write {
        Some(Write::Push(push)) => format!("Push {:.10} to the new branch {}", push.commit, push.branch),
        Some(Write::OpenPullRequest(pull)) => format!("Open a pull request into {}", pull.base),
        Some(Write::Comment(comment)) => format!("Comment on #{}", comment.number),
        Some(Write::CloseIssue(close)) => format!("Close #{}", close.number),
        Some(Write::StickyComment(comment)) => {
            format!("Post or update the review comment on #{}", comment.number)
        }
        Some(Write::InlineComments(inline)) => {
            format!("Add inline comments to #{} ({})", inline.number, inline.comments.len())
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

pub fn files(files: &[ChangedFile]) -> Vec<Line> {
    let line = |file: &ChangedFile| {
        let counts = file
            .added
            .zip(file.removed)
            .map_or("binary".into(), |(added, removed)| format!("+{added} -{removed}"));
        let from = file.old_path.as_ref().map(|old| format!("{old} → ")).unwrap_or_default();
        Line::new(Tone::Plain, format!("  {:<9}{counts:<11} {from}{}", file.change, file.path))
    };
    files.iter().map(line).collect()
}

pub fn spend(spend: &Spend) -> String {
    let money = spend.microdollars.map(|money| format!(", ${:.2}", money as f64 / 1e6));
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

fn time(milliseconds: i64) -> String {
    Timestamp::from_millisecond(milliseconds).unwrap_or_default().strftime("%F %T UTC").to_string()
}

fn quote(text: &str) -> Vec<Line> {
    visible_lines(text).trim_end().lines().map(|line| Line::new(Tone::Quoted, line)).collect()
}

fn section(lines: &mut Vec<Line>, heading: &str, body: Vec<Line>) {
    lines.extend([Line::new(Tone::Plain, ""), Line::new(Tone::Heading, heading)]);
    lines.extend(body);
}
