//! When the daemon may use its credential to download an uploaded file.
//!
//! Anyone can paste the address of a file that belongs to another, private repository. Cordon's
//! account may be able to read that file, although whoever pasted the address cannot.

/// How a forge shows that an uploaded file belongs to a repository.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ownership {
    /// The forge lists the files of each issue and of each comment.
    Listed,
    /// The credential opens no other repository, so the forge refuses any other private file.
    CheckedByTheCredential,
    /// Nothing shows it.
    Unknown,
}

impl Ownership {
    /// Returns true if the credential may be used for a file.
    ///
    /// `is_listed` says that the forge lists the file under the job's own issue or pull request.
    /// `is_public` is about the job's repository.
    pub fn allows_the_credential(
        self,
        is_listed: bool,
        is_public: bool,
        involves_strangers: bool,
    ) -> bool {
        match self {
            Self::Listed => is_listed,
            Self::CheckedByTheCredential => true,
            // A public repository's own files need no credential.
            Self::Unknown => !is_public && !involves_strangers,
        }
    }
}
