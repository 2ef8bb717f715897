//! Which pull requests the operator has chosen to have reviewed.

use globset::{GlobBuilder, GlobSet};

use crate::domain::{
    facts::{Pull, name_of, same_label},
    policy::paths::patterns::Patterns,
};

/// The config's four lists. A pull request is reviewed only if every list lets it pass.
#[derive(Clone, Debug, Default)]
pub struct ReviewFilter {
    pub authors: Option<Choice<Vec<String>>>,
    pub labels: Option<Choice<Vec<String>>>,
    pub base_branches: Option<Choice<GlobSet>>,
    pub paths: Option<Choice<Patterns>>,
}

/// One list of the config, in which an entry that starts with `!` is an exception.
#[derive(Clone, Debug)]
pub struct Choice<T> {
    /// The entries as the operator wrote them.
    pub written: Vec<String>,
    /// It is `None` if the list has only exceptions. All else is then wanted.
    wanted: Option<T>,
    unwanted: T,
}

impl<T> Choice<T> {
    /// Parts the entries into the wanted ones and the exceptions, and has each part compiled.
    pub fn new<E>(
        written: Vec<String>,
        compile: impl Fn(Vec<String>) -> Result<T, E>,
    ) -> Result<Self, E> {
        let exceptions = written.iter().filter_map(|entry| entry.strip_prefix('!'));
        let unwanted = compile(exceptions.map(|entry| entry.trim().into()).collect())?;

        let mut wanted = written.clone();
        wanted.retain(|entry| !entry.starts_with('!'));
        let wanted = (!wanted.is_empty()).then(|| compile(wanted)).transpose()?;
        Ok(Self {
            written,
            wanted,
            unwanted,
        })
    }

    fn admits(&self, matches: impl Fn(&T) -> bool) -> bool {
        self.wanted.as_ref().is_none_or(&matches) && !matches(&self.unwanted)
    }
}

/// Compiles the names of branches, in which `*` stands for any text.
pub fn branch_patterns(names: Vec<String>) -> Result<GlobSet, globset::Error> {
    let globs: Result<Vec<_>, _> = names
        .iter()
        .map(|it| GlobBuilder::new(it).build())
        .collect();
    GlobSet::new(globs?)
}

impl ReviewFilter {
    /// Returns why `pull` gets no review, if its author, its labels or its base rule that out.
    pub fn objection(&self, pull: &Pull) -> Option<&'static str> {
        let author = name_of(&pull.issue.author);
        let is_the_author = |login: &String| same_label(login.trim_start_matches('@'), author);
        let is_a_label = |label: &String| pull.issue.has_label(label);

        if rules_out(&self.authors, |logins| logins.iter().any(is_the_author)) {
            return Some("`review_authors` leaves its author out");
        }
        if rules_out(&self.labels, |labels| labels.iter().any(is_a_label)) {
            return Some("`review_labels` leaves it out");
        }
        if rules_out(&self.base_branches, |it| it.is_match(&pull.revision.branch)) {
            return Some("`review_branches` leaves its base branch out");
        }
        None
    }

    /// Returns true if any of the `changed` paths calls for a review.
    pub fn wants_any_of(&self, changed: &[String]) -> bool {
        let mut paths = changed.iter();
        paths.any(|path| !rules_out(&self.paths, |patterns| patterns.cover(path)))
    }
}

fn rules_out<T>(choice: &Option<Choice<T>>, matches: impl Fn(&T) -> bool) -> bool {
    choice
        .as_ref()
        .is_some_and(|choice| !choice.admits(matches))
}
