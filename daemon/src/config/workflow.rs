//! Reads the keys of a `[[repo]]` table that say how work is asked for, fetched and published.

use bytesize::ByteSize;
use toml::de::DeValue;

use super::{
    address::repo_name, error::Fault, reader::Table, review_filter, source::not_for_local, values,
};
use crate::domain::{
    facts::same_label,
    job::Kind,
    plan::proposal::{CloseIssue, Conventions},
    policy::command::RevisePolicy,
    review::{
        admission::{CommentStyle, Forks, ReviewPolicy},
        filter::ReviewFilter,
    },
};

/// How people ask for work on a repository, what a checkout holds, and how work is published.
#[derive(Clone, Debug)]
pub struct Workflow {
    /// The issue label that asks for a fix.
    pub fix_label: String,
    /// The issue label that asks for an analysis. It always differs from `fix_label`.
    pub investigate_label: String,
    /// The branch from which work starts. `None` means the repository's default branch.
    pub base_branch: Option<String>,
    /// The form of Cordon's branches and pull requests.
    pub conventions: Conventions,
    /// Which pull requests Cordon reviews, and how it posts its reviews.
    pub review: ReviewPolicy,
    /// Which pull requests get a review that nobody asked for.
    pub review_filter: ReviewFilter,
    /// When and how often Cordon revises its own pull requests.
    pub revise: RevisePolicy,
    /// Whether the operator asks for comments that say how jobs are going. The tier may still
    /// forbid them.
    pub status_comments: bool,
    /// The repositories that may be fetched as submodules, each as `OWNER/NAME`.
    pub submodules: Vec<String>,
    /// The most that one checkout downloads from Git LFS. With `None`, it keeps the pointer files.
    pub lfs_bytes: Option<u64>,
}

impl Workflow {
    /// Returns each kind of job that an issue label asks for, with that label.
    pub fn labels(&self) -> [(Kind, &str); 2] {
        [
            (Kind::Fix, &self.fix_label),
            (Kind::Investigate, &self.investigate_label),
        ]
    }

    /// Reads the keys and applies their defaults. `reviews` is the value of the key `review`.
    pub(super) fn read(table: &mut Table<'_>, is_local: bool, reviews: bool) -> Self {
        let mut repo = RepoTable { table, is_local };

        let fix_label = repo
            .forge_value("fix_label", label)
            .unwrap_or("cordon:fix".into());
        let investigate_label = repo
            .forge_value("investigate_label", label)
            .unwrap_or("cordon:investigate".into());
        if same_label(&fix_label, &investigate_label) {
            let fault = Fault::new(
                "`fix_label` and `investigate_label` are the same",
                "Change one of the two labels. Letter case does not tell them apart.",
            );
            repo.table.report(fault.at(&repo.table.place));
        }

        let conventions = repo.read_conventions();
        let review = repo.read_review_policy(reviews);
        let review_filter = repo.read_review_filter();
        let revise = repo.read_revise_policy();
        let lfs_bytes = repo.read_lfs_bytes();
        let base_branch = repo.table.value("base_branch", branch_name);
        let status_comments = repo.forge_value("status_comments", values::flag);
        let submodules = repo.forge_value("submodules", |value| {
            values::list(value, r#"["OWNER/NAME"]"#, submodule)
        });

        Self {
            fix_label,
            investigate_label,
            base_branch,
            conventions,
            review,
            review_filter,
            revise,
            status_comments: status_comments.unwrap_or(false),
            submodules: submodules.unwrap_or_default(),
            lfs_bytes,
        }
    }
}

/// A `[[repo]]` table that knows whether its repository is on a forge.
struct RepoTable<'t, 'a> {
    table: &'t mut Table<'a>,
    is_local: bool,
}

impl RepoTable<'_, '_> {
    /// Reads a key that only makes sense on a forge, and refuses it for a local repository.
    fn forge_value<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&DeValue<'_>) -> Result<T, Fault>,
    ) -> Option<T> {
        self.table.value(key, |value| {
            if self.is_local {
                return Err(not_for_local());
            }
            parse(value)
        })
    }

    fn read_conventions(&mut self) -> Conventions {
        let branch_prefix = self.table.value("branch_prefix", branch_prefix);
        let close_issue = self.forge_value("close_issue", values::choice);
        let draft = self.forge_value("draft", values::flag);
        let labels = self.forge_value("labels", |value| {
            values::list(value, r#"["bot"]"#, values::text)
        });
        let reviewers = self.forge_value("reviewers", |value| {
            values::list(value, r#"["LOGIN", "ORG/TEAM"]"#, reviewer)
        });
        let closing_keywords = self.forge_value("closing_keywords", |value| {
            values::list(value, r#"["implements"]"#, keyword)
        });

        Conventions {
            closing_keywords: closing_keywords.unwrap_or_default(),
            branch_prefix: branch_prefix.unwrap_or("cordon/".into()),
            close_issue: close_issue.unwrap_or(CloseIssue::OnPublish),
            draft: draft.unwrap_or(false),
            labels: labels.unwrap_or_default(),
            reviewers: reviewers.unwrap_or_default(),
        }
    }

    fn read_review_policy(&mut self, enabled: bool) -> ReviewPolicy {
        let forks = self.forge_value("review_forks", forks);
        let comment = self.forge_value("review_comment", values::choice);
        let max_fork_bytes = self.forge_value("max_fork_size", |value| {
            values::size(value, ByteSize::mib(1))
        });

        ReviewPolicy {
            enabled,
            forks: forks.unwrap_or(Forks::Off),
            comment: comment.unwrap_or(CommentStyle::Sticky),
            max_fork_bytes: max_fork_bytes.unwrap_or(ByteSize::mib(100).as_u64()),
        }
    }

    fn read_review_filter(&mut self) -> ReviewFilter {
        ReviewFilter {
            authors: self.forge_value("review_authors", review_filter::names),
            labels: self.forge_value("review_labels", review_filter::names),
            base_branches: self.forge_value("review_branches", review_filter::branches),
            paths: self.forge_value("review_paths", review_filter::paths),
        }
    }

    fn read_revise_policy(&mut self) -> RevisePolicy {
        let rounds = self.forge_value("revise_rounds", |value| values::number(value, 0..=100));
        let on_failed_check = self.forge_value("revise_on_failed_check", values::flag);

        RevisePolicy {
            rounds: rounds.unwrap_or(5),
            on_failed_check: on_failed_check.unwrap_or(false),
        }
    }

    fn read_lfs_bytes(&mut self) -> Option<u64> {
        let is_on = self.table.value("lfs", values::flag).unwrap_or(true);
        let max_bytes = self.table.value("max_lfs_size", |value| {
            if !is_on {
                return Err(Fault::new(
                    "has no effect while `lfs` is false",
                    "Remove this key, or set lfs = true.",
                ));
            }
            values::size(value, ByteSize::kib(1))
        });

        is_on.then_some(max_bytes.unwrap_or(ByteSize::gib(2).as_u64()))
    }
}

fn label(value: &DeValue<'_>) -> Result<String, Fault> {
    let label = values::text(value)?;
    if label.contains(',') {
        return Err(Fault::new(
            "GitHub cannot search for a label with a comma",
            "Choose a label without a comma.",
        ));
    }
    Ok(label.trim().into())
}

fn forks(value: &DeValue<'_>) -> Result<Forks, Fault> {
    match value.as_bool() {
        Some(true) => Ok(Forks::On),
        Some(false) => Ok(Forks::Off),
        None if value.as_str() == Some("on-request") => Ok(Forks::OnRequest),
        None => Err(values::not_a_choice(r#"Use true, false or "on-request"."#)),
    }
}

fn reviewer(value: &DeValue<'_>) -> Result<String, Fault> {
    let text = values::text(value)?;

    // `LOGIN` and `ORG/TEAM` have the same form as a repository's name.
    repo_name(text.trim().trim_start_matches('@')).map_err(|_| {
        Fault::new(
            "has an entry that is not a person or a team",
            r#"Write each entry as "LOGIN" or "ORG/TEAM"."#,
        )
    })
}

fn keyword(value: &DeValue<'_>) -> Result<String, Fault> {
    let word = values::text(value)?.trim().to_owned();
    if word.is_empty() || !word.chars().all(char::is_alphabetic) {
        let remedy = "Write each keyword as an entry of its own, with only letters in it.";
        return Err(Fault::new("has an entry that is not one word", remedy));
    }
    Ok(word)
}

fn submodule(value: &DeValue<'_>) -> Result<String, Fault> {
    let name = repo_name(&values::text(value)?)?;
    if !name.contains('/') {
        let remedy = r#"Write each entry as "OWNER/NAME"."#;
        return Err(Fault::new("has no owner in one of its entries", remedy));
    }
    Ok(name)
}

fn branch_name(value: &DeValue<'_>) -> Result<String, Fault> {
    let name = values::text(value)?;
    check_branch(&name, "Write the name as `git branch` lists it.")?;
    Ok(name)
}

/// Parses the start of a branch's name, which may end in a way that a whole name may not.
fn branch_prefix(value: &DeValue<'_>) -> Result<String, Fault> {
    let prefix = values::text(value)?;
    let remedy = r#"Write text that git allows at the start of a branch, such as "cordon/"."#;
    check_branch(&format!("{prefix}issue"), remedy)?;
    Ok(prefix)
}

/// Refuses a name that git does not allow for a branch, or could take for an option or a full ref.
fn check_branch(name: &str, remedy: &str) -> Result<(), Fault> {
    let has_bad_part = name
        .split('/')
        .any(|part| part.is_empty() || part.starts_with('.') || part.ends_with(".lock"));
    let has_bad_character = name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c));
    let has_bad_pair = name.contains("..") || name.contains("@{");
    let has_bad_start = name.starts_with('-') || name.starts_with("refs/");
    let has_bad_end = name.ends_with('.');

    if has_bad_part || has_bad_character || has_bad_pair || has_bad_start || has_bad_end {
        return Err(Fault::new("does not make the name of a branch", remedy));
    }
    Ok(())
}
