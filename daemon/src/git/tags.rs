//! Finds a remote's tags, and picks those that a job may see.
//!
//! The mirror keeps no refs for tags. The remote is asked for each run, so a tag that was moved or
//! deleted there is moved or gone in the next run.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::{
    command::Git,
    error::GitError,
    private_dir::PrivateGitDir,
    remote::{Remote, parse_branches},
};
use crate::domain::{ids::Sha, plan::Branches};

/// One tag of a remote.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tag {
    /// The name of the ref, such as `refs/tags/v1.2.0`.
    pub(super) name: String,
    /// What the ref points at. For an annotated tag, that is an object of its own.
    pub(super) object: Sha,
    /// What the tag names in the end, which is nearly always a commit.
    pub(super) target: Sha,
}

impl Tag {
    /// Returns the tag's own object, if the tag is annotated.
    pub(super) fn annotation(&self) -> Option<&Sha> {
        (self.object != self.target).then_some(&self.object)
    }
}

/// A remote's branches and tags at one moment.
pub struct RemoteRefs {
    pub branches: Branches,
    /// A tag whose name is not UTF-8 is left out.
    pub tags: Vec<Tag>,
}

/// A branch or a tag, as a forge's API lists it. Unlike git, an API does not say what an annotated
/// tag names in the end.
pub struct NamedRef {
    /// The whole name, such as `refs/heads/main`.
    pub name: String,
    pub object: Sha,
    pub is_annotated: bool,
}

impl RemoteRefs {
    /// Completes what an API has listed. Returns `None` if an annotated tag is not yet `known`.
    pub fn of(named: Vec<NamedRef>, known: &[Tag]) -> Option<Self> {
        let targets: HashMap<_, _> = known.iter().map(|it| (&it.object, &it.target)).collect();

        let mut branches = Vec::new();
        let mut tags = Vec::new();
        for NamedRef {
            name,
            object,
            is_annotated,
        } in named
        {
            if let Some(branch) = name.strip_prefix("refs/heads/") {
                branches.push((branch.to_owned(), object));
            } else if is_a_tags_name(&name) {
                let target = if is_annotated {
                    *targets.get(&object)?
                } else {
                    &object
                }
                .clone();
                tags.push(Tag {
                    name,
                    object,
                    target,
                });
            }
        }
        Some(Self {
            branches: Branches::from_iter(branches),
            tags,
        })
    }
}

/// A name goes into a line of the shadow's `packed-refs`, so it must not be able to end that line.
fn is_a_tags_name(name: &str) -> bool {
    name.starts_with("refs/tags/") && !name.contains(|it: char| it.is_ascii_control())
}

impl Remote {
    /// Lists the remote's branches and tags with one question.
    pub async fn refs(&self) -> Result<RemoteRefs, GitError> {
        let git = Git::new(Path::new("/dev/null"), "ls-remote").args(["--heads", "--tags"]);
        let listing = self.add_to(git).run().await?;
        Ok(RemoteRefs {
            branches: parse_branches(&listing)?,
            tags: parse_listing(&listing),
        })
    }
}

impl PrivateGitDir {
    /// Returns those `tags` that name one of `tips`, or a commit in their history.
    ///
    /// Any other tag would reveal another branch.
    pub async fn tags_in_history(
        &self,
        mut tags: Vec<Tag>,
        tips: &[&Sha],
    ) -> Result<Vec<Tag>, GitError> {
        if tags.is_empty() {
            return Ok(tags);
        }

        let tips = tips.iter().map(|tip| tip.as_str());
        let history = self.git("rev-list").args(tips).run().await?;
        let history: HashSet<_> = history.split(|&byte| byte == b'\n').collect();
        tags.retain(|tag| history.contains(tag.target.as_str().as_bytes()));
        Ok(tags)
    }

    /// Returns the objects of annotated `tags` that are still to be fetched.
    pub async fn missing_annotations(&self, tags: &[Tag]) -> Result<HashSet<Sha>, GitError> {
        self.missing(tags.iter().filter_map(Tag::annotation)).await
    }

    /// Returns those `objects` that this directory cannot read.
    pub async fn missing(
        &self,
        objects: impl IntoIterator<Item = &Sha>,
    ) -> Result<HashSet<Sha>, GitError> {
        let questions: String = objects.into_iter().map(|id| format!("{id}\n")).collect();
        if questions.is_empty() {
            return Ok(HashSet::new());
        }

        let answers = self
            .git("cat-file")
            .args(["--batch-check=%(objectname)", "--buffer"])
            .input(questions)
            .run()
            .await?;
        let answers = String::from_utf8_lossy(&answers);
        let missing = answers
            .lines()
            .filter_map(|line| line.strip_suffix(" missing")?.to_owned().try_into().ok());
        Ok(missing.collect())
    }
}

/// Reads lines of an id, a tab and a name. An annotated tag has a second line, for its target.
fn parse_listing(listing: &[u8]) -> Vec<Tag> {
    let ids: HashMap<&str, Sha> = listing
        .split(|&byte| byte == b'\n')
        .filter_map(|line| {
            let (id, name) = str::from_utf8(line).ok()?.split_once('\t')?;
            Some((name, id.to_owned().try_into().ok()?))
        })
        .collect();

    ids.iter()
        .filter(|(name, _)| name.starts_with("refs/tags/") && !name.ends_with("^{}"))
        .map(|(name, object)| {
            let target = ids.get(format!("{name}^{{}}").as_str());
            Tag {
                name: (*name).into(),
                object: object.clone(),
                target: target.unwrap_or(object).clone(),
            }
        })
        .collect()
}
