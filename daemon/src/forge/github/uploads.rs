//! The files that people upload to GitHub.
//!
//! A public repository's file needs no credential. Its address on the website redirects to a
//! storage host. For a private repository's image, the API's renderer of Markdown gives a signed
//! address that lasts a few minutes. No API says which repository a file belongs to.

use std::sync::LazyLock;

use async_trait::async_trait;
use bytes::Bytes;
use http::Method;
use regex::Regex;
use serde_json::json;
use url::Url;

use super::GitHub;
use crate::{
    domain::attachments::{LeftOut, Ownership, links_in},
    forge::{
        repository::Repository,
        rest::{
            account::Request,
            uploads::{download, failed},
        },
        uploads::Uploads,
    },
};

/// The hosts that store the uploads of github.com, each with the start of their paths.
const STORAGE: [(&str, &str); 6] = [
    ("user-images.githubusercontent.com", "/"),
    ("private-user-images.githubusercontent.com", "/"),
    ("cloud.githubusercontent.com", "/assets/"),
    (
        "objects.githubusercontent.com",
        "/github-production-repository-file-",
    ),
    ("github-production-user-asset-6210df.s3.amazonaws.com", "/"),
    (
        "github-production-repository-file-5c1aeb.s3.amazonaws.com",
        "/",
    ),
];

/// The path of an image or a video on the website, in today's form or an older one.
static ASSET_PATH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^/(?:user-attachments/assets|[\w.-]+/[\w.-]+/assets/\d+)/([0-9A-Za-z-]+)$")
});
/// The path of any other file on the website. Its number can be guessed, so it gets no credential.
static FILE_PATH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^/(?:user-attachments|[\w.-]+/[\w.-]+)/files/\d+/[^/]+$"));
/// The path at which Enterprise Server stores a file. On its `media.` host there is no `/storage`.
static ENTERPRISE_PATH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:/storage)?/user/\d+/files/[0-9A-Za-z-]+$"));

#[async_trait]
impl Uploads for GitHub {
    fn ownership_of_uploads(&self) -> Ownership {
        match self.main.installation {
            Some(_) => Ownership::CheckedByTheCredential,
            None => Ownership::Unknown,
        }
    }

    fn locate_upload(&self, _repo: &Repository, link: &str) -> Option<Url> {
        let site = self.site();
        let mut url = site.0.join(link).ok()?;
        url.set_fragment(None);
        site.has_upload(&url).then_some(url)
    }

    async fn download_upload(
        &self,
        repo: &Repository,
        url: &Url,
        may_sign_in: bool,
    ) -> Result<Bytes, LeftOut> {
        let site = self.site();
        let is_an_upload = |next: &Url| site.has_upload(next);

        let refusal = match download(url, None, is_an_upload).await {
            Err(refusal) if may_sign_in && refusal.is_a_refusal() => refusal,
            downloaded => return downloaded,
        };
        let Some(id) = site.asset_id(url) else {
            return Err(refusal);
        };

        // The query is outside text, and must reach neither the renderer nor a signed-in request.
        let mut asset = url.clone();
        asset.set_query(None);
        if let Some(signed) = self.signed_address(repo, &asset, id).await? {
            return download(&signed, None, is_an_upload).await;
        }

        // Where nothing is signed, the website takes some kinds of token for such an address.
        let token = self.main.client.token().await.map_err(failed)?;
        download(&asset, Some(token), is_an_upload).await
    }
}

impl GitHub {
    fn site(&self) -> Site {
        Site::of(&self.main.client.account.base)
    }

    /// Has the API render `asset` as an image, and returns the signed address that it gives.
    async fn signed_address(
        &self,
        repo: &Repository,
        asset: &Url,
        id: &str,
    ) -> Result<Option<Url>, LeftOut> {
        let client = &self.main.client;
        let fields =
            json!({ "text": format!("![]({asset})"), "mode": "gfm", "context": repo.name });
        let request = Request::json(&Method::POST, &fields);
        let sending = client.send_following_redirects(client.account.url("markdown"), request);
        let reply = sending.await.map_err(failed)?;
        if !reply.status.is_success() {
            return Ok(None);
        }

        let site = self.site();
        let html = String::from_utf8_lossy(&reply.body).into_owned();
        let is_signed = |url: &Url| url.query().is_some() && url.path().contains(id);
        Ok(links_in(&html.into())
            .into_iter()
            .filter_map(|link| link.address.parse().ok())
            .find(|url| site.has_upload(url) && is_signed(url)))
    }
}

/// The address of a GitHub's website.
struct Site(Url);

impl Site {
    /// Returns the website of the GitHub whose API starts at `api`.
    fn of(api: &Url) -> Self {
        let mut site = api.clone();
        site.set_path("/");

        // Enterprise Server has its API below a path. GitHub's own services have a host for it.
        let web_host = api.host_str().and_then(|host| host.strip_prefix("api."));
        if api.path() == "/" && web_host.is_some() {
            site.set_host(web_host).ok();
        }
        Self(site)
    }

    /// Returns true if `url` is an upload's address, on the website or on a host that stores them.
    fn has_upload(&self, url: &Url) -> bool {
        let Self(site) = self;
        let has_a_user = !url.username().is_empty() || url.password().is_some();
        if has_a_user || url.scheme() != site.scheme() || url.port() != site.port() {
            return false;
        }

        let path = url.path();
        let host = url.host_str().unwrap_or_default();
        let site_host = site.host_str().unwrap_or_default();
        if host == site_host && (ASSET_PATH.is_match(path) || FILE_PATH.is_match(path)) {
            return true;
        }

        if site_host == "github.com" {
            let mut storage = STORAGE.iter();
            storage.any(|(name, start)| host == *name && path.starts_with(start))
        } else {
            host.strip_prefix("media.").unwrap_or(host) == site_host
                && ENTERPRISE_PATH.is_match(path)
        }
    }

    /// Returns the id of an image or a video, if `url` is its address on the website itself.
    fn asset_id<'a>(&self, url: &'a Url) -> Option<&'a str> {
        if url.origin() != self.0.origin() {
            return None;
        }
        Some(ASSET_PATH.captures(url.path())?.get(1)?.as_str())
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(api: &str) -> Site {
        Site::of(&api.parse().unwrap())
    }

    fn has_upload(site: &Site, url: &str) -> bool {
        site.has_upload(&url.parse().unwrap())
    }

    #[test]
    fn only_the_uploads_on_githubs_own_hosts_are_fetched() {
        let github = site("https://api.github.com");
        for url in [
            "https://github.com/user-attachments/assets/0a1b-2c",
            "https://github.com/user-attachments/files/12/build.log",
            "https://github.com/acme/app/assets/7/0a1b-2c",
            "https://github.com/acme/app/files/12/a.zip",
            "https://user-images.githubusercontent.com/7/8-0a1b.png",
            "https://private-user-images.githubusercontent.com/7/8-0a1b.png?jwt=a",
            "https://github-production-user-asset-6210df.s3.amazonaws.com/7/8-0a1b.png?a=b",
            "https://objects.githubusercontent.com/github-production-repository-file-5c1aeb/1/2",
        ] {
            assert!(has_upload(&github, url), "{url}");
        }
        for url in [
            "http://github.com/user-attachments/assets/0a1b",
            "https://github.com:8443/user-attachments/assets/0a1b",
            "https://a@github.com/user-attachments/assets/0a1b",
            "https://github.com.evil.test/user-attachments/assets/0a1b",
            "https://github.com/user-attachments/assets/../../acme/secret",
            "https://github.com/user-attachments/assets/..%2F..%2Facme",
            "https://github.com/acme/secret/raw/main/assets/7/0a1b",
            "https://github.com/login",
            "https://api.github.com/user-attachments/assets/0a1b",
            "https://raw.githubusercontent.com/acme/secret/main/a.png",
            "https://camo.githubusercontent.com/0a1b",
            "https://github-production-user-asset-evil.s3.amazonaws.com/a.png",
        ] {
            assert!(!has_upload(&github, url), "{url}");
        }
    }

    #[test]
    fn enterprise_has_only_its_own_hosts() {
        let server = site("https://git.test/api/v3");
        assert!(has_upload(
            &server,
            "https://git.test/user-attachments/assets/0a1b"
        ));
        assert!(has_upload(
            &server,
            "https://git.test/storage/user/5/files/0a1b"
        ));
        assert!(has_upload(
            &server,
            "https://media.git.test/user/5/files/0a1b"
        ));
        assert!(!has_upload(
            &server,
            "https://pages.git.test/user/5/files/0a1b"
        ));
        assert!(!has_upload(
            &server,
            "https://github.com/user-attachments/assets/0a1b"
        ));
        assert!(!has_upload(
            &server,
            "https://user-images.githubusercontent.com/7/8.png"
        ));

        let cloud = site("https://api.acme.ghe.com");
        assert!(has_upload(
            &cloud,
            "https://acme.ghe.com/user-attachments/assets/0a1b"
        ));
    }

    #[test]
    fn the_credential_is_for_the_websites_own_images_only() {
        let github = site("https://api.github.com");
        let is_an_asset = |url: &str| github.asset_id(&url.parse().unwrap()).is_some();

        assert!(is_an_asset(
            "https://github.com/user-attachments/assets/0a1b"
        ));
        assert!(!is_an_asset(
            "https://github.com/user-attachments/files/12/a.log"
        ));
        assert!(!is_an_asset(
            "https://user-images.githubusercontent.com/a/b/assets/7/0a1b"
        ));
    }
}
