//! Reads whose name is on a repository's commits, and signs those commits.

use secrecy::ExposeSecret;
use ssh_key::{HashAlg, LineEnding};
use toml::de::DeValue;

use super::{
    error::Fault,
    reader::Table,
    secret::{Format, Secret, parse_signing_key},
    values,
};
use crate::domain::plan::Message;

const DEFAULT_AUTHOR: &str = "Cordon <cordon@noreply.invalid>";

/// The names on the commits that Cordon makes, and the key that signs them.
#[derive(Clone, Debug)]
pub struct Commits {
    /// The author, as git writes it: `Name <address>`.
    pub author: String,
    /// The committer, in the same form. A forge checks the signature against this address.
    pub committer: String,
    /// A private Ed25519 SSH key. Without a key, commits are not signed.
    pub signing_key: Option<Secret>,
    /// Each commit's message ends in a `Signed-off-by` line for the author.
    pub sign_off: bool,
}

impl Commits {
    /// Reads the keys. Each of `author` and `committer` is the default for the other.
    pub(super) fn read(repo: &mut Table<'_>) -> Self {
        let author = repo.value("author", name_and_address);
        let committer = repo.value("committer", name_and_address);
        let signing_key = Secret::read(repo, "signing_key", Format::SigningKey);
        let sign_off = repo.value("sign_off", values::flag);
        if signing_key.is_some() && committer.is_none() {
            repo.report_missing(
                "repo.committer",
                "A forge checks `signing_key` against the committer. \
                 Name the key's owner: committer = \"Name <address>\".",
            );
        }

        let author = author
            .or(committer.clone())
            .unwrap_or(DEFAULT_AUTHOR.into());
        let committer = committer.unwrap_or(author.clone());
        Self {
            author,
            committer,
            signing_key,
            sign_off: sign_off.unwrap_or(false),
        }
    }

    /// Returns the message for a commit. `earlier_sign_off` is that of the plan it replaces.
    pub(crate) fn message(&self, written: &str, earlier_sign_off: Option<&str>) -> Message {
        let signer = self.sign_off.then_some(&*self.author);
        Message::new(written, earlier_sign_off, signer)
    }

    /// Signs the text of a commit. Returns `None` if the repository has no signing key.
    ///
    /// The same text always gets the same signature, so a commit that is made again keeps its id.
    pub(crate) async fn signature(&self, text: &str) -> anyhow::Result<Option<String>> {
        let Some(secret) = &self.signing_key else {
            return Ok(None);
        };

        let unusable = |fault: Fault| anyhow::anyhow!("signing_key: {fault}");
        let key = secret.get().await.map_err(unusable)?;
        let key = parse_signing_key(key.expose_secret()).map_err(unusable)?;

        let signature = key.sign("git", HashAlg::Sha512, text.as_bytes())?;
        Ok(Some(signature.to_pem(LineEnding::LF)?))
    }
}

/// Parses `Name <address>`, and removes stray spaces from both parts.
fn name_and_address(value: &DeValue<'_>) -> Result<String, Fault> {
    let text = values::text(value)?;
    let is_forbidden = |c: char| c.is_control() || "<>".contains(c);
    let is_plain = |part: &str| !part.trim().is_empty() && !part.contains(is_forbidden);

    if let Some(unclosed) = text.trim().strip_suffix('>')
        && let Some((name, address)) = unclosed.split_once('<')
        && is_plain(name)
        && is_plain(address)
    {
        return Ok(format!("{} <{}>", name.trim(), address.trim()));
    }
    Err(Fault::new(
        "is not a name with an address",
        r#"Write it like "Cordon <bot@example.com>"."#,
    ))
}
