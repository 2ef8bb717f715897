//! Works out which repository a name, a URL, a git remote or a path refers to.

use std::{
    env,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use cordon_daemon::config::Address;
use nix::unistd::geteuid;
use url::Url;

use super::files;

/// The host name of GitHub's public website.
pub const GITHUB: &str = "github.com";
const GITHUB_SSH: &str = "ssh.github.com";
/// The words that follow a repository's name in the address of one of its pages.
const PAGES: [&str; 8] = [
    "issues", "pull", "pulls", "src", "tree", "blob", "commit", "commits",
];

/// A repository, as the operator has named it.
pub enum RepoName {
    Hosted(Hosted),
    /// The top directory of a checkout, or a bare repository.
    Path(PathBuf),
}

/// A repository on a forge.
#[derive(Debug, PartialEq)]
pub struct Hosted {
    /// The repository, as `OWNER/NAME`.
    pub name: String,
    /// The forge's website, if an address was given. It ends in a slash, and has no password.
    pub website: Option<Url>,
}

impl RepoName {
    /// Reads `OWNER/NAME`, a web or SSH address, or a path that starts with `.`, `/` or `~`.
    pub fn parse(text: &str) -> Result<Self> {
        if text.starts_with(['.', '/', '~']) {
            let path = files::absolute_path(text)?;
            return repository_at(&path).map(Self::Path);
        }
        if let Some(address) = parse_address(text) {
            return Hosted::at(&address).map(Self::Hosted);
        }

        let parts = text.split('/').filter(|part| !part.is_empty());
        ensure!(
            parts.count() == 2,
            "that names no repository\n\
             Write OWNER/NAME, its URL, or a path that starts with . or /."
        );
        Ok(Self::Hosted(Hosted {
            name: text.trim_matches('/').into(),
            website: None,
        }))
    }
}

impl Hosted {
    /// Returns whether this could be `other`: it has the same name, and names no other forge.
    pub fn may_be(&self, other: &Self) -> bool {
        let is_on_another_forge = self.website.is_some() && self.website != other.website;
        self.name.eq_ignore_ascii_case(&other.name) && !is_on_another_forge
    }

    fn at(address: &Address) -> Result<Self> {
        const NOT_A_REPOSITORY: &str =
            "that is not the address of a repository\nThe address must end in OWNER/NAME.";
        let Address { url, host, path } = address;

        // A forge may live below a path, so the repository's name is the last two parts.
        let parts: Vec<_> = path.trim_end_matches(".git").split('/').collect();
        let (prefix, name) = parts.split_last_chunk::<2>().context(NOT_A_REPOSITORY)?;

        let is_a_page = parts.iter().skip(2).any(|part| PAGES.contains(part));
        let is_too_deep_for_github = host == GITHUB && !prefix.is_empty();
        if host.is_empty() || is_a_page || is_too_deep_for_github {
            bail!(NOT_A_REPOSITORY);
        }

        let mut website = match url.scheme() {
            "http" | "https" if host != GITHUB => url.origin().ascii_serialization() + "/",
            _ => format!("https://{host}/"),
        };
        for part in prefix {
            website += &format!("{part}/");
        }
        Ok(Self {
            name: name.join("/"),
            website: Some(website.parse()?),
        })
    }
}

/// Returns the top directory of the checkout that contains `directory`, if there is one.
pub fn top_of_checkout(directory: &Path) -> Option<PathBuf> {
    git(directory, &["rev-parse", "--show-toplevel"]).map(PathBuf::from)
}

/// Returns the repository that a checkout's `origin` points to, if that is on a forge.
pub fn origin(checkout: &Path) -> Option<Hosted> {
    let text = git(checkout, &["remote", "get-url", "origin"])?;
    Hosted::at(&parse_address(&text)?).ok()
}

/// Returns the checkout or the bare repository that contains `path`.
fn repository_at(path: &Path) -> Result<PathBuf> {
    if let Some(top) = top_of_checkout(path) {
        return Ok(top);
    }
    let git_dir = git(path, &["rev-parse", "--absolute-git-dir"]).with_context(|| {
        format!(
            "{} is no git repository of yours\nGive the path of a checkout that you own.",
            path.display()
        )
    })?;
    Ok(git_dir.into())
}

/// Parses a web or SSH address, and follows an SSH alias if that leads to github.com.
///
/// People with two accounts on github.com give it an alias in their SSH config. Another forge's
/// website may be on a different host from its SSH server, so no other alias is followed.
fn parse_address(text: &str) -> Option<Address> {
    let mut address = Address::parse(text)?;
    if address.url.scheme() == "ssh"
        && let Some(server) = ssh_server(&address.url)
        && (server == GITHUB || server == GITHUB_SSH)
    {
        address.host = GITHUB.into();
    }
    Some(address)
}

/// Returns the host to which `ssh` would connect for this address. It makes no connection.
fn ssh_server(url: &Url) -> Option<String> {
    let mut ssh = Command::new("ssh");
    ssh.arg("-G");
    if !url.username().is_empty() {
        ssh.args(["-l", url.username()]);
    }
    ssh.args(["--", url.host_str()?]);

    // Under sudo, the SSH config that counts is that of whoever ran sudo.
    if geteuid().is_root()
        && let Some(user) = id_in_variable("SUDO_UID")
        && let Some(group) = id_in_variable("SUDO_GID")
    {
        ssh.uid(user).gid(group);
    }

    stdout_of(&mut ssh)?
        .lines()
        .find_map(|line| line.strip_prefix("hostname "))
        .map(String::from)
}

fn id_in_variable(name: &str) -> Option<u32> {
    env::var(name).ok()?.parse().ok()
}

/// Runs git with the operator's own settings, so it must only ask about their own checkout.
fn git(directory: &Path, arguments: &[&str]) -> Option<String> {
    stdout_of(Command::new("git").arg("-C").arg(directory).args(arguments))
}

/// Returns what a command prints, or `None` if it cannot be run or it fails.
fn stdout_of(command: &mut Command) -> Option<String> {
    let output = command.output().ok()?;
    if !output.status.success() {
        return None;
    }
    let text = String::from_utf8_lossy(&output.stdout);
    Some(text.trim_end_matches('\n').into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gives_the_name_and_the_website_and_never_its_password() {
        for (text, website) in [
            ("git@github.com:acme/app.git", "https://github.com/"),
            (
                "https://me:hunter2@www.github.com/acme/app/",
                "https://github.com/",
            ),
            (
                "ssh://git@ssh.github.com:443/acme/app",
                "https://github.com/",
            ),
            (
                "ssh://git@forge.test:2222/acme/app.git",
                "https://forge.test/",
            ),
            (
                "https://hunter2@forge.test:8443/git/acme/app.git",
                "https://forge.test:8443/git/",
            ),
        ] {
            let found = Hosted::at(&Address::parse(text).unwrap()).unwrap();
            let expected = Hosted {
                name: "acme/app".into(),
                website: website.parse().ok(),
            };
            assert_eq!(found, expected, "{text}");
        }

        for text in [
            "app",
            "https://github.com/acme",
            "https://github.com/acme/app/issues/1",
            "http://forge.test/acme/app/issues/1",
            "file:///srv/app",
        ] {
            assert!(RepoName::parse(text).is_err(), "{text}");
        }
    }
}
