//! How work reaches a repository on a forge, and what form it leaves in.

use bytesize::ByteSize;
use toml::de::DeValue;

use super::{
    address::name,
    reader::{Fault, Table, fault},
    values,
};
use crate::domain::{
    facts::same_label,
    job::Kind,
    plan::proposal::{CloseIssue, Conventions},
    policy::command::RevisePolicy,
    review::admission::{CommentStyle, Forks, ReviewPolicy},
};

#[derive(Clone, Debug)]
pub struct Workflow {
    pub fix_label: String,
    pub investigate_label: String,
    /// Absent: the repository's default branch.
    pub base_branch: Option<String>,
    pub conventions: Conventions,
    pub review: ReviewPolicy,
    pub revise: RevisePolicy,
    pub status_comments: bool,
    /// The repositories that may be fetched as such.
    pub submodules: Vec<String>,
    /// The most that one checkout takes from Git LFS. Absent: it keeps the pointers.
    pub lfs_bytes: Option<u64>,
}

pub fn not_local() -> Fault {
    fault(
        "does not apply to a local repository",
        "Remove it, or remove `path`.",
    )
}

impl Workflow {
    pub fn labels(&self) -> [(Kind, &str); 2] {
        [
            (Kind::Fix, &self.fix_label),
            (Kind::Investigate, &self.investigate_label),
        ]
    }

    pub(super) fn read(table: &mut Table<'_>, is_local: bool, reviews: bool) -> Self {
        let hosted = || if is_local { Err(not_local()) } else { Ok(()) };
        let flag = |value: &DeValue<'_>| hosted().and(values::flag(value));
        let fix_label = table
            .value("fix_label", |value| hosted().and(label(value)))
            .unwrap_or("cordon:fix".into());
        let investigate_label = table
            .value("investigate_label", |value| hosted().and(label(value)))
            .unwrap_or("cordon:investigate".into());
        if same_label(&fix_label, &investigate_label) {
            table.report(
                fault(
                    "`fix_label` and `investigate_label` are the same",
                    "Change one of them.",
                )
                .at(&table.place),
            );
        }
        let conventions = Conventions {
            branch_prefix: table
                .value("branch_prefix", |value| branch(value, "issue"))
                .unwrap_or("cordon/".into()),
            close_issue: table
                .value("close_issue", |value| hosted().and(values::choice(value)))
                .unwrap_or(CloseIssue::OnPublish),
            draft: table.value("draft", flag).unwrap_or(false),
            labels: table
                .value("labels", |value| {
                    hosted().and(values::list(value, r#"["bot"]"#, values::text))
                })
                .unwrap_or_default(),
            reviewers: table
                .value("reviewers", |value| {
                    hosted().and(values::list(value, r#"["LOGIN", "ORG/TEAM"]"#, reviewer))
                })
                .unwrap_or_default(),
        };
        let review = ReviewPolicy {
            enabled: reviews,
            forks: table
                .value("review_forks", |value| hosted().and(forks(value)))
                .unwrap_or(Forks::Off),
            comment: table
                .value("review_comment", |value| {
                    hosted().and(values::choice(value))
                })
                .unwrap_or(CommentStyle::Sticky),
            max_fork_bytes: table
                .value("max_fork_size", |value| {
                    hosted().and(values::size(value, ByteSize::mib(1)))
                })
                .unwrap_or(ByteSize::mib(100).as_u64()),
        };
        let revise = RevisePolicy {
            rounds: table
                .value("revise_rounds", |value| {
                    hosted().and(values::number(value, 0..=100))
                })
                .unwrap_or(5),
            on_failed_check: table.value("revise_on_failed_check", flag).unwrap_or(false),
        };
        let lfs = table.value("lfs", values::flag).unwrap_or(true);
        let max_lfs = table.value("max_lfs_size", |value| match lfs {
            true => values::size(value, ByteSize::kib(1)),
            false => Err(fault("has no effect", "Remove it, or turn `lfs` on.")),
        });
        Self {
            fix_label,
            investigate_label,
            base_branch: table.value("base_branch", |value| branch(value, "")),
            conventions,
            review,
            revise,
            status_comments: table.value("status_comments", flag).unwrap_or(false),
            submodules: table
                .value("submodules", |value| {
                    hosted().and(values::list(value, r#"["OWNER/NAME"]"#, neighbour))
                })
                .unwrap_or_default(),
            lfs_bytes: lfs.then(|| max_lfs.unwrap_or(ByteSize::gib(2).as_u64())),
        }
    }
}

fn label(value: &DeValue<'_>) -> Result<String, Fault> {
    let label = values::text(value)?;
    if label.contains(',') {
        return Err(fault(
            "GitHub cannot search for a label with a comma",
            "Choose a label without one.",
        ));
    }
    Ok(label.trim().into())
}

fn forks(value: &DeValue<'_>) -> Result<Forks, Fault> {
    match (value.as_bool(), value.as_str()) {
        (Some(on), _) => Ok(if on { Forks::On } else { Forks::Off }),
        (_, Some("on-request")) => Ok(Forks::OnRequest),
        _ => Err(fault(
            "is none of the choices",
            r#"Write true, false or "on-request"."#,
        )),
    }
}

fn reviewer(value: &DeValue<'_>) -> Result<String, Fault> {
    name(values::text(value)?.trim().trim_start_matches('@')).map_err(|_| {
        fault(
            "is not a person or a team",
            r#"Write "LOGIN" or "ORG/TEAM"."#,
        )
    })
}

fn neighbour(value: &DeValue<'_>) -> Result<String, Fault> {
    let name = name(&values::text(value)?)?;
    if name.contains('/') {
        Ok(name)
    } else {
        Err(fault("has no owner", r#"Write "OWNER/NAME"."#))
    }
}

/// The text must make a branch's name when `rest` follows it.
fn branch(value: &DeValue<'_>, rest: &str) -> Result<String, Fault> {
    let text = values::text(value)?;
    let whole = format!("{text}{rest}");
    let is_sound =
        |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    let is_usable = whole.split('/').all(is_sound)
        && !whole.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        && !["..", "@{"].iter().any(|bad| whole.contains(bad))
        && !["-", "refs/"].iter().any(|bad| whole.starts_with(bad))
        && !whole.ends_with('.');
    if is_usable {
        Ok(text)
    } else {
        Err(fault(
            "does not make the name of a branch",
            "Write it as `git branch` would list it.",
        ))
    }
}
