//! The files that people upload to an issue or a pull request.

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use url::Url;

use super::{error::Result, repository::Repository};
use crate::domain::{
    attachments::{LeftOut, Ownership},
    facts::Comment,
};

/// The uploaded files of a forge. The defaults describe a forge that has none.
#[async_trait]
pub trait Uploads: Sync {
    /// Returns how this forge shows that a file belongs to the repository.
    fn ownership_of_uploads(&self) -> Ownership {
        Ownership::Unknown
    }

    /// Returns where to download the file that `link` names, or `None` if it names no upload.
    ///
    /// `link` is outside text. The answer is always on one of the forge's own hosts.
    fn locate_upload(&self, _repo: &Repository, _link: &str) -> Option<Url> {
        None
    }

    /// Lists the files of an issue or a pull request and of its comments, if the forge lists any.
    async fn listed_uploads(&self, _repo: &Repository, _number: u64) -> Result<Vec<ListedUpload>> {
        Ok(Vec::new())
    }

    /// Downloads a file from an address that one of the other methods gave.
    ///
    /// The forge's credential is used only if `may_sign_in` is true.
    async fn download_upload(
        &self,
        _repo: &Repository,
        _url: &Url,
        _may_sign_in: bool,
    ) -> std::result::Result<Bytes, LeftOut> {
        Err(LeftOut::NotAnUpload)
    }
}

/// A file that the forge lists under an issue, a pull request or a comment.
pub struct ListedUpload {
    /// The same address that [`Uploads::locate_upload`] gives for a link to the file.
    pub url: Url,
    /// The uploader's name for the file.
    pub name: String,
    pub uploaded_at: Timestamp,
    /// The comment that the file is attached to, unless it is attached to the opening text.
    pub comment: Option<Comment>,
}
