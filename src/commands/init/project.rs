//! The repository, and where it lives.

use std::{
    env,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use cordon_daemon::{
    admin,
    config::{Address, Dialect, is_protected_url},
};
use nix::unistd::geteuid;
use url::Url;

use super::{ask::Asker, files, language::Language};
use crate::output;

const GITHUB: &str = "github.com";
const GITHUB_API: &str = "api.github.com";
/// What follows a repository's name in the address of one of its pages.
const PAGES: [&str; 8] = [
    "issues", "pull", "pulls", "src", "tree", "blob", "commit", "commits",
];

#[derive(clap::Args)]
#[group(id = "project")]
pub struct Args {
    /// OWNER/NAME, its URL, or a path such as . to work with no forge [default: this directory's origin]
    #[arg(long, value_name = "REPO")]
    repo: Option<String>,
    /// The API of GitHub Enterprise Server, Gitea or Forgejo [default: found from the repository's URL]
    #[arg(long, value_name = "URL")]
    api_url: Option<String>,
}

pub struct Project {
    pub home: Home,
    /// Known only where it is checked out.
    pub languages: Vec<&'static Language>,
}

pub enum Home {
    Forge(Forge),
    Disk(PathBuf),
}

pub struct Forge {
    pub name: String,
    /// `None` for github.com.
    pub api_url: Option<Url>,
}

/// What the operator wrote.
#[derive(PartialEq)]
enum Named {
    /// With the forge's website, if they gave an address.
    Hosted(String, Option<Url>),
    Path(PathBuf),
}

impl Forge {
    pub fn dialect(&self) -> Dialect {
        self.api_url.as_ref().map_or(Dialect::GitHub, Dialect::of)
    }

    /// It ends with no slash.
    pub fn website(&self) -> String {
        match &self.api_url {
            Some(api) => api
                .as_str()
                .trim_end_matches('/')
                .trim_end_matches("/api/v1")
                .trim_end_matches("/api/v3")
                .replacen("//api.", "//", 1),
            None => format!("https://{GITHUB}"),
        }
    }
}

pub async fn find(args: Args, ask: &Asker) -> Result<Project> {
    let top = git(Path::new("."), &["rev-parse", "--show-toplevel"]).map(PathBuf::from);
    let origin = top
        .as_ref()
        .and_then(|top| hosted(&address(&git(top, &["remote", "get-url", "origin"])?)?).ok());
    // The remote's own text may have a password in it.
    let suggestion = match &origin {
        Some(Named::Hosted(name, Some(site))) => Some(format!("{site}{name}")),
        _ => top.as_ref().map(|top| top.to_string_lossy().into()),
    };
    let (name, site) = match ask.text(("Repository", "--repo"), args.repo, suggestion, read)? {
        Named::Path(path) => {
            ensure!(
                args.api_url.is_none(),
                "a repository on disk has no API\nLeave out --api-url."
            );
            output::line(format!(
                "{} is used as it is, with no forge: results become its branches.",
                path.display()
            ))?;
            return Ok(Project {
                languages: Language::of(&path),
                home: Home::Disk(path),
            });
        }
        Named::Hosted(name, site) => (name, site),
    };
    let here = match origin {
        Some(Named::Hosted(ours, at))
            if ours.eq_ignore_ascii_case(&name) && (site.is_none() || site == at) =>
        {
            at
        }
        _ => None,
    };
    let languages = top
        .filter(|_| here.is_some())
        .map(|top| Language::of(&top))
        .unwrap_or_default();
    let api_url = match (
        args.api_url,
        site.or(here).filter(|site| site.host_str() != Some(GITHUB)),
    ) {
        (None, None) => None,
        (None, Some(site)) if admin::is_gitea(&site).await => Some(api(&format!("{site}api/v1"))?),
        (given, site) => {
            // It may be any server, and a token would go there, so only a person may take this guess.
            let guess = site
                .filter(|_| ask.is_interactive())
                .map(|site| format!("{site}api/v3"));
            let question = "The forge's API (Gitea's ends in /api/v1)";
            let url = ask.text((question, "--api-url"), given, guess, api)?;
            let is_a_website = url.path() == "/"
                && url.host_str() != Some(GITHUB_API)
                && admin::is_gitea(&url).await;
            Some(if is_a_website {
                url.join("api/v1")?
            } else {
                url
            })
        }
    };
    let forge = Forge {
        name,
        api_url: api_url.filter(|api| api.host_str() != Some(GITHUB_API)),
    };
    output::line(format!(
        "{} is on {}, at {}.",
        forge.name,
        forge.dialect(),
        forge.website()
    ))?;
    Ok(Project {
        home: Home::Forge(forge),
        languages,
    })
}

fn read(text: &str) -> Result<Named> {
    if text.starts_with(['.', '/', '~']) {
        let path = files::path(text)?;
        let top = git(&path, &["rev-parse", "--show-toplevel"])
            .or_else(|| git(&path, &["rev-parse", "--absolute-git-dir"]));
        return Ok(Named::Path(
            top.with_context(|| format!("{} is no git repository of yours", path.display()))?
                .into(),
        ));
    }
    match address(text) {
        Some(address) => hosted(&address),
        None if text.split('/').filter(|part| !part.is_empty()).count() == 2 => {
            Ok(Named::Hosted(text.trim_matches('/').into(), None))
        }
        None => anyhow::bail!(
            "that names no repository\nWrite OWNER/NAME, its URL, or a path that starts with . or /."
        ),
    }
}

/// A forge may live below a path, so the name is the last two parts.
fn hosted(Address { url, host, path }: &Address) -> Result<Named> {
    let parts: Vec<_> = path.trim_end_matches(".git").split('/').collect();
    let (below, name) = parts
        .split_last_chunk::<2>()
        .filter(|(below, _)| !host.is_empty() && (host != GITHUB || below.is_empty()))
        .filter(|_| !parts.iter().skip(2).any(|part| PAGES.contains(part)))
        .context("that is not the address of a repository\nIt must end in OWNER/NAME.")?;
    let origin = match url.scheme() {
        "http" | "https" if host != GITHUB => url.origin().ascii_serialization(),
        _ => format!("https://{host}"),
    };
    let below: String = below.iter().map(|part| format!("{part}/")).collect();
    Ok(Named::Hosted(
        name.join("/"),
        Some(format!("{origin}/{below}").parse()?),
    ))
}

/// People with two accounts on github.com give it an alias in their SSH config. Another forge's website
/// may be on a different host from its SSH server, so no other alias is followed.
fn address(text: &str) -> Option<Address> {
    let mut address = Address::parse(text)?;
    if address.url.scheme() == "ssh"
        && ssh_server(&address.url)
            .is_some_and(|server| [GITHUB, "ssh.github.com"].contains(&&*server))
    {
        address.host = GITHUB.into();
    }
    Some(address)
}

fn ssh_server(url: &Url) -> Option<String> {
    let mut ssh = Command::new("ssh");
    ssh.arg("-G");
    if !url.username().is_empty() {
        ssh.args(["-l", url.username()]);
    }
    // Under sudo, the config that counts is that of whoever ran it.
    let id = |name| {
        env::var(name)
            .ok()?
            .parse()
            .ok()
            .filter(|_| geteuid().is_root())
    };
    if let Some((user, group)) = id("SUDO_UID").zip(id("SUDO_GID")) {
        ssh.uid(user).gid(group);
    }
    let settings = printed(ssh.args(["--", url.host_str()?]))?;
    settings
        .lines()
        .find_map(|line| line.strip_prefix("hostname "))
        .map(Into::into)
}

fn api(text: &str) -> Result<Url> {
    text.parse().ok().filter(is_protected_url).context(
        "the forge's API must be https, or http on loopback, since a token is sent there\nPass such an --api-url.",
    )
}

/// Only ever asks about the operator's own checkout.
fn git(directory: &Path, arguments: &[&str]) -> Option<String> {
    printed(Command::new("git").arg("-C").arg(directory).args(arguments))
}

fn printed(command: &mut Command) -> Option<String> {
    let output = command.output().ok()?;
    output.status.success().then(|| {
        String::from_utf8_lossy(&output.stdout)
            .trim_end_matches('\n')
            .into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gives_the_name_and_the_website_and_never_its_password() {
        for (text, site) in [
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
            assert!(
                hosted(&Address::parse(text).unwrap()).unwrap()
                    == Named::Hosted("acme/app".into(), site.parse().ok()),
                "{text}"
            );
        }
        for text in [
            "app",
            "https://github.com/acme",
            "https://github.com/acme/app/issues/1",
            "http://forge.test/acme/app/issues/1",
            "file:///srv/app",
        ] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
