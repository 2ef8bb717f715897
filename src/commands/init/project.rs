//! Finds the repository to set up, and the forge that hosts it.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use cordon_daemon::{
    admin,
    config::{self, Dialect, ghe_com_api, is_protected_url},
};
use url::Url;

use super::{
    ask::{Asker, Question},
    language::{self, Language},
    remote::{self, GITHUB, Hosted, RepoName},
};
use crate::output;

const GITHUB_API: &str = "api.github.com";

const REPO: Question = Question {
    text: "Repository",
    flag: "--repo",
};
const API_URL: Question = Question {
    text: "The forge's API (Gitea's ends in /api/v1)",
    flag: "--api-url",
};

/// The flags that name the repository and its forge.
#[derive(clap::Args)]
#[group(id = "project")]
pub struct Args {
    /// The repository, as OWNER/NAME or a URL. Give a path such as . to work on disk, with no forge
    /// [default: the origin of the checkout that you are in]
    #[arg(long, value_name = "REPO")]
    repo: Option<String>,
    /// The address of the API, for GitHub Enterprise, Gitea or Forgejo [default: found from the
    /// repository's URL]
    #[arg(long, value_name = "URL")]
    api_url: Option<String>,
}

/// The repository that Cordon is being set up for.
pub struct Project {
    /// The repository's `name` in the config.
    pub name: String,
    pub home: Home,
    /// The main language comes first. The list is empty unless `init` can see a checkout.
    pub languages: Vec<Language>,
    /// The top directory of the repository's files, if `init` can see them.
    pub checkout: Option<PathBuf>,
}

impl Project {
    /// Returns the entries for `allow` that the project's languages need, each once.
    pub fn registries(&self) -> Vec<&'static str> {
        let mut registries = Vec::new();
        for entry in self.languages.iter().flat_map(|language| &language.allow) {
            if !registries.contains(entry) {
                registries.push(*entry);
            }
        }
        registries
    }
}

/// The place where a repository lives.
pub enum Home {
    Forge(Forge),
    /// A directory on this machine, which is used with no forge.
    Disk(PathBuf),
}

/// A repository on GitHub, Gitea or Forgejo.
pub struct Forge {
    /// The repository, as `OWNER/NAME`.
    pub name: String,
    /// This is `None` for github.com.
    pub api_url: Option<Url>,
}

impl Forge {
    /// Returns the address of the forge's API, even if that is github.com's.
    pub fn api(&self) -> Url {
        let default = || config::GITHUB_API_URL.parse().expect("a valid URL");
        self.api_url.clone().unwrap_or_else(default)
    }

    /// Returns which API the forge speaks, judging by the API's address.
    pub fn dialect(&self) -> Dialect {
        self.api_url.as_ref().map_or(Dialect::GitHub, Dialect::of)
    }

    /// Returns whether the forge is github.com, GHE.com or a GitHub Enterprise Server.
    pub fn is_github(&self) -> bool {
        self.dialect() == Dialect::GitHub
    }

    /// Returns the address of the forge's website, with no slash at its end.
    pub fn website(&self) -> String {
        website_of(&self.api())
    }
}

fn website_of(api: &Url) -> String {
    let api = api.as_str().trim_end_matches('/');
    let below_the_website = api.strip_suffix("/api/v1").or(api.strip_suffix("/api/v3"));
    match below_the_website {
        Some(website) => website.into(),
        None => api.replacen("//api.", "//", 1),
    }
}

/// Settles the repository, and suggests the one that the current directory is a checkout of.
///
/// `known_apis` are those that the config already uses.
pub async fn find(args: Args, known_apis: &[Url], ask: &Asker) -> Result<Project> {
    let checkout = Checkout::current();
    let suggestion = checkout.as_ref().map(Checkout::suggestion);

    let mut repo = match ask.parsed(REPO, args.repo, suggestion, RepoName::parse)? {
        RepoName::Hosted(repo) => repo,
        RepoName::Path(path) => {
            ensure!(
                args.api_url.is_none(),
                "a repository on disk has no API\nLeave out --api-url."
            );
            return on_disk(path);
        }
    };

    // A checkout of the same repository shows its languages, and which forge it is on.
    let mut top = None;
    if let Some(checkout) = checkout
        && let Some(origin) = checkout.origin
        && repo.may_be(&origin)
    {
        top = Some(checkout.top);
        repo.website = origin.website;
    }

    let api_url = match known_api(known_apis, repo.website.as_ref()) {
        Some(api) if args.api_url.is_none() => Some(api.clone()),
        _ => find_api(args.api_url, repo.website, ask).await?,
    };
    let forge = Forge {
        name: repo.name.trim_end_matches(".git").into(),
        api_url: api_url.filter(|api| api.host_str() != Some(GITHUB_API)),
    };
    output::line(format!(
        "{} is on {}, at {}.",
        forge.name,
        forge.dialect(),
        forge.website()
    ))?;

    Ok(Project {
        name: forge.name.clone(),
        home: Home::Forge(forge),
        languages: top.as_deref().map(language::detect).unwrap_or_default(),
        checkout: top,
    })
}

fn on_disk(path: PathBuf) -> Result<Project> {
    output::line(format!(
        "{} is used as it is, with no forge: results become its branches.",
        path.display()
    ))?;
    Ok(Project {
        name: name_for(&path),
        languages: language::detect(&path),
        checkout: Some(path.clone()),
        home: Home::Disk(path),
    })
}

/// Returns a directory's name, with a hyphen for each character that a repository's may not have.
fn name_for(directory: &Path) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let name = directory.file_name().unwrap_or_default().to_string_lossy();
    name.trim_end_matches(".git")
        .replace(|c| !is_allowed(c), "-")
}

/// Returns the known API of a website. A repository that names no website is on the first forge.
fn known_api<'a>(known: &'a [Url], website: Option<&Url>) -> Option<&'a Url> {
    let Some(website) = website else {
        return known.first();
    };
    let website = website.as_str().trim_end_matches('/');
    known.iter().find(|api| website_of(api) == website)
}

/// Returns the address of the forge's API, or `None` if nothing points away from github.com.
async fn find_api(given: Option<String>, website: Option<Url>, ask: &Asker) -> Result<Option<Url>> {
    let website = website.filter(|website| website.host_str() != Some(GITHUB));

    let mut guess = None;
    if given.is_none() {
        let Some(website) = website else {
            return Ok(None);
        };
        if let Some(api) = ghe_com_api(&website) {
            return Ok(Some(api));
        }
        if admin::is_gitea(&website).await {
            return Ok(Some(parse_api_url(&format!("{website}api/v1"))?));
        }
        // It may be any server, and a token would go there, so only a person may take this guess.
        if ask.is_interactive() {
            guess = Some(format!("{website}api/v3"));
        }
    }
    let url = ask.parsed(API_URL, given, guess, parse_api_url)?;

    // People often give a website in place of its API.
    if let Some(api) = ghe_com_api(&url) {
        return Ok(Some(api));
    }
    let may_be_a_website = url.path() == "/" && url.host_str() != Some(GITHUB_API);
    if may_be_a_website && admin::is_gitea(&url).await {
        return Ok(Some(url.join("api/v1")?));
    }
    Ok(Some(url))
}

fn parse_api_url(text: &str) -> Result<Url> {
    match text.parse() {
        Ok(url) if is_protected_url(&url) => Ok(url),
        _ => bail!(
            "the forge's API must be https, or http on loopback, since a token is sent there\n\
             Pass such an address as --api-url."
        ),
    }
}

/// The git checkout in which `init` was run.
struct Checkout {
    /// The checkout's top directory.
    top: PathBuf,
    /// The remote `origin`, if there is one and it is on a forge.
    origin: Option<Hosted>,
}

impl Checkout {
    fn current() -> Option<Self> {
        let top = remote::top_of_checkout(Path::new("."))?;
        Some(Self {
            origin: remote::origin(&top),
            top,
        })
    }

    /// Returns the origin's address, or else the checkout's path.
    fn suggestion(&self) -> String {
        // The address is built anew, because the remote's own text may have a password in it.
        if let Some(origin) = &self.origin
            && let Some(website) = &origin.website
        {
            return format!("{website}{}", origin.name);
        }
        self.top.to_string_lossy().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_api_of_a_site_on_ghe_com_is_known_without_asking() {
        let ask = Asker::new(true).unwrap();
        let website = "https://acme.ghe.com/";

        let from_origin = find_api(None, website.parse().ok(), &ask).await.unwrap();
        let from_flag = find_api(Some(website.into()), None, &ask).await.unwrap();
        for api in [from_origin.unwrap(), from_flag.unwrap()] {
            assert_eq!(api.as_str(), "https://api.acme.ghe.com/");
            assert_eq!(website_of(&api), "https://acme.ghe.com");
        }
    }
}
