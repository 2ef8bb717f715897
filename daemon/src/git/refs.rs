//! Gives a shadow the names that a clone would have: its branch, `origin` and the tags.

use std::{collections::BTreeMap, fs, io, path::Path};

use serde::{Deserialize, Serialize};

use super::{error::GitError, remote::Remote, tags::Tag, workspace::Workspace};
use crate::domain::{ids::Sha, job::Base};

/// The promises in this line spare git from sorting the refs, and from reading each tag.
const PACKED_REFS_HEADER: &str = "# pack-refs with: peeled fully-peeled sorted \n";
const ORIGIN: &str = "refs/remotes/origin";

/// What a shadow knows about the repository that it stands for. Git calls that `origin`.
#[derive(Default, Serialize, Deserialize)]
pub struct Upstream {
    /// The repository's address, from [`Remote::address`].
    pub address: Option<String>,
    /// The branches that the job may see. The last one is the branch that its work is meant for.
    pub branches: Vec<Base>,
    /// The tags in the history of the job's commit and of those branches.
    pub tags: Vec<Tag>,
}

impl Upstream {
    /// Makes `commit` the tip of `branch`, as it will be once it has been pushed there.
    pub fn assume_pushed(&mut self, branch: &str, commit: &Sha) {
        let pushed = Base {
            branch: branch.into(),
            commit: commit.clone(),
        };
        match self.branches.iter_mut().find(|base| base.branch == branch) {
            Some(known) => *known = pushed,
            None => self.branches.insert(0, pushed),
        }
    }
}

impl Remote {
    /// Returns the remote's URL or path, with no credential.
    pub fn address(&self) -> String {
        match self {
            Self::Local(path) => path.to_string_lossy().into(),
            Self::Http { url, .. } => {
                let origin = url.origin().ascii_serialization();
                format!("{origin}{}", url.path())
            }
        }
    }
}

impl Workspace {
    /// Adds the refs of `upstream` to a fresh checkout of `head`, with the objects that they need.
    ///
    /// `HEAD` becomes `branch`, and stays detached without one. A ref is left out if the mirror
    /// has lost its object.
    pub async fn write_refs(
        &self,
        head: &Sha,
        branch: Option<&str>,
        upstream: &Upstream,
    ) -> Result<(), GitError> {
        let mut refs = refs_of(upstream);
        let objects = refs.values().map(|each| each.object);
        let others: Vec<_> = objects.filter(|object| *object != head).collect();
        let lost = self.private_git.missing(others).await?;
        refs.retain(|_, each| !lost.contains(each.object));

        let shadow = self.shadow();
        let others = refs.values().filter(|each| each.object != head);
        let revisions: String = others.map(|each| format!("{}\n", each.object)).collect();
        if !revisions.is_empty() {
            let revisions = format!("{revisions}^{head}\n");
            self.private_git.pack(&revisions, &shadow).await?;
        }

        for directory in ["refs/heads", "refs/tags", ORIGIN] {
            fs::create_dir_all(shadow.join(directory))?;
        }
        if let Some(branch) = branch {
            let name = format!("refs/heads/{branch}");
            write_symbolic(&shadow.join("HEAD"), &name)?;
            refs.insert(name, Ref::to(head));
        }
        if let Some(base) = upstream.branches.last() {
            let name = format!("{ORIGIN}/{}", base.branch);
            if refs.contains_key(&name) && base.branch != "HEAD" {
                write_symbolic(&shadow.join(ORIGIN).join("HEAD"), &name)?;
            }
        }

        fs::write(shadow.join("packed-refs"), packed(&refs))?;
        Ok(self.extend_shadow_config(&config(branch, upstream))?)
    }
}

/// The value of a ref.
struct Ref<'a> {
    object: &'a Sha,
    /// The commit behind an annotated tag.
    peeled: Option<&'a Sha>,
}

impl<'a> Ref<'a> {
    fn to(commit: &'a Sha) -> Self {
        Self {
            object: commit,
            peeled: None,
        }
    }
}

fn refs_of(upstream: &Upstream) -> BTreeMap<String, Ref<'_>> {
    let mut refs = BTreeMap::new();
    for Base { branch, commit } in &upstream.branches {
        refs.insert(format!("{ORIGIN}/{branch}"), Ref::to(commit));
    }
    for tag in &upstream.tags {
        let value = Ref {
            object: &tag.object,
            peeled: tag.annotation().map(|_| &tag.target),
        };
        refs.insert(tag.name.clone(), value);
    }
    refs
}

/// One file for all refs is quick to write, and no ref's name becomes a path on the host.
fn packed(refs: &BTreeMap<String, Ref<'_>>) -> String {
    let mut text = PACKED_REFS_HEADER.to_owned();
    for (name, Ref { object, peeled }) in refs {
        text += &format!("{object} {name}\n");
        if let Some(commit) = peeled {
            text += &format!("^{commit}\n");
        }
    }
    text
}

fn write_symbolic(file: &Path, target: &str) -> io::Result<()> {
    fs::write(file, format!("ref: {target}\n"))
}

/// Returns the config's sections for `origin`, and for a branch that follows a branch there.
fn config(branch: Option<&str>, upstream: &Upstream) -> String {
    let Some(address) = &upstream.address else {
        return String::new();
    };
    let url = quoted(address);
    let mut config =
        format!("[remote \"origin\"]\nurl = {url}\nfetch = +refs/heads/*:{ORIGIN}/*\n");

    // A worker on the host could otherwise push to a local repository by accident.
    if Path::new(address).is_absolute() {
        config += "pushurl = /dev/null\n";
    }

    if let Some(branch) = branch
        && upstream.branches.iter().any(|base| base.branch == branch)
    {
        let merge = quoted(&format!("refs/heads/{branch}"));
        let branch = quoted(branch);
        config += &format!("[branch {branch}]\nremote = origin\nmerge = {merge}\n");
    }
    config
}

/// Quotes a value or the name of a subsection, as git's config does.
fn quoted(text: &str) -> String {
    let escaped = text
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('\n', "\\n");
    format!("\"{escaped}\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_no_credential() {
        let remote = Remote::Http {
            url: "https://a:b@forge.test:8443/acme/app.git?c"
                .parse()
                .unwrap(),
            token: "d".into(),
        };
        assert_eq!(remote.address(), "https://forge.test:8443/acme/app.git");
    }
}
