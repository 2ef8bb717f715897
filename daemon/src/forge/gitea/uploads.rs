//! The files that people upload to Gitea.
//!
//! `/attachments/UUID` serves a file to any account that may read the file's own repository,
//! whichever repository links to it. The API lists each file among the `assets` of its issue or its
//! comment. A file that was dropped below a text is listed there, and has no link in the text.

use std::sync::LazyLock;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use regex::Regex;
use serde::Deserialize;
use url::Url;

use super::Gitea;
use crate::{
    domain::{
        attachments::{LeftOut, Ownership},
        facts::Comment,
    },
    forge::{
        error::Result,
        repository::Repository,
        rest::{
            issues::FoundComment,
            paging::list,
            uploads::{download, failed},
        },
        uploads::{ListedUpload, Uploads},
    },
};

/// The end of an upload's path. A repository's name may come before it.
static UPLOAD_PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("/attachments/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$")
        .expect("the pattern is valid")
});

/// An issue or a comment in a reply, with its files.
#[derive(Deserialize)]
struct Post {
    #[serde(flatten)]
    text: FoundComment,
    assets: Option<Vec<Asset>>,
}

#[derive(Deserialize)]
struct Asset {
    uuid: String,
    name: String,
    created_at: Timestamp,
}

#[async_trait]
impl Uploads for Gitea {
    fn ownership_of_uploads(&self) -> Ownership {
        Ownership::Listed
    }

    fn locate_upload(&self, _repo: &Repository, link: &str) -> Option<Url> {
        locate(&self.client.account.base, link)
    }

    async fn listed_uploads(&self, repo: &Repository, number: u64) -> Result<Vec<ListedUpload>> {
        let client = &self.client;
        let issue_url = client.repo_url(repo, &format!("issues/{number}"));
        let comments_url = client.repo_url(repo, &format!("issues/{number}/comments"));
        let issue: Post = client.get(issue_url).await?.json()?;
        let comments: Vec<Post> = list(client, comments_url).await?;

        let api = &client.account.base;
        let mut listed = describe(api, issue.assets, None);
        for comment in comments {
            listed.extend(describe(api, comment.assets, Some(comment.text.into())));
        }
        Ok(listed)
    }

    async fn download_upload(
        &self,
        _repo: &Repository,
        url: &Url,
        may_sign_in: bool,
    ) -> std::result::Result<Bytes, LeftOut> {
        let mut token = None;
        if may_sign_in {
            token = Some(self.client.token().await.map_err(failed)?);
        }

        let api = &self.client.account.base;
        let is_an_upload = |next: &Url| locate(api, next.as_str()).as_ref() == Some(next);
        download(url, token, is_an_upload).await
    }
}

fn describe(api: &Url, assets: Option<Vec<Asset>>, comment: Option<Comment>) -> Vec<ListedUpload> {
    let listed = assets.into_iter().flatten().filter_map(|asset| {
        Some(ListedUpload {
            url: locate(api, &format!("attachments/{}", asset.uuid))?,
            name: asset.name,
            uploaded_at: asset.created_at,
            comment: comment.clone(),
        })
    });
    listed.collect()
}

/// Returns the address of the upload that `link` names, on the server whose API starts at `api`.
///
/// Only the UUID is taken from the link, so no link leads to any other page.
fn locate(api: &Url, link: &str) -> Option<Url> {
    let written = api.join(link).ok()?;
    if written.host() != api.host() {
        return None;
    }
    let uuid = &UPLOAD_PATH.captures(written.path())?[1];

    let root = api.path().trim_end_matches('/').trim_end_matches("/api/v1");
    let mut url = api.clone();
    url.set_path(&format!("{root}/attachments/{uuid}"));
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "0a1b2c3d-0000-4000-8000-0123456789ab";

    #[test]
    fn only_the_uuid_is_taken_from_a_link() {
        let api = "https://forge.test/git/api/v1".parse().unwrap();
        let located = |link: &str| locate(&api, &link.replace("UUID", UUID)).map(String::from);

        for link in [
            "/attachments/UUID",
            "attachments/UUID",
            "/acme/app/attachments/UUID?a=b",
            "https://forge.test/git/attachments/UUID",
            "https://forge.test/git/acme/secret/raw/attachments/UUID",
        ] {
            let expected = format!("https://forge.test/git/attachments/{UUID}");
            assert_eq!(located(link), Some(expected), "{link}");
        }
        for link in [
            "https://other.test/attachments/UUID",
            "//other.test/attachments/UUID",
            "/attachments/UUID/../../api/v1/user",
            "/attachments/..%2Fapi%2Fv1%2Fuser",
            "/acme/secret/raw/branch/main/key.png",
        ] {
            assert_eq!(located(link), None, "{link}");
        }
    }
}
