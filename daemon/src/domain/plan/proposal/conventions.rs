//! What a repository's config says about the form of a pull request.

/// How a repository wants its branches and pull requests.
#[derive(Clone, Debug)]
pub struct Conventions {
    /// The start of the name of each branch that Cordon makes.
    pub branch_prefix: String,
    pub close_issue: CloseIssue,
    /// Pull requests are opened as drafts.
    pub draft: bool,
    /// The labels that each pull request gets.
    pub labels: Vec<String>,
    /// The people who are asked to review each pull request.
    pub reviewers: Vec<String>,
}

/// When the issue that asked for a fix is closed.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum CloseIssue {
    /// Cordon closes the issue once it has opened the pull request.
    OnPublish,
    /// The pull request says "Closes", so the forge closes the issue at the merge.
    OnMerge,
}
