//! Whose name is on a repository's commits.

use secrecy::ExposeSecret;
use ssh_key::{Algorithm, HashAlg, LineEnding, PrivateKey};
use toml::de::DeValue;

use super::{
    Secret,
    reader::{Fault, Table, fault},
    values,
};

const CORDON: &str = "Cordon <cordon@noreply.invalid>";

/// Each name is as git writes it: `Name <address>`.
#[derive(Clone, Debug)]
pub struct Commits {
    pub author: String,
    pub committer: String,
    pub signing_key: Option<Secret>,
}

impl Commits {
    pub(super) fn read(table: &mut Table<'_>) -> Self {
        let (author, committer) = (table.value("author", name), table.value("committer", name));
        let signing_key = Secret::named(table, "signing_key");
        if signing_key.is_some() && committer.is_none() {
            table.missing("repo.committer", r#"A forge checks `signing_key` against it. Name the key's owner: committer = "Name <address>"."#);
        }
        let author = author.or(committer.clone()).unwrap_or(CORDON.into());
        Self {
            committer: committer.unwrap_or(author.clone()),
            author,
            signing_key,
        }
    }

    /// The same for the same text, so a commit that is made again has the same id.
    pub(crate) async fn signature(&self, text: &str) -> anyhow::Result<Option<String>> {
        let Some(secret) = &self.signing_key else {
            return Ok(None);
        };
        let key = secret
            .get()
            .await
            .and_then(|text| signing_key(text.expose_secret()));
        let key = key.map_err(|fault| anyhow::anyhow!("signing_key: {fault}"))?;
        Ok(Some(
            key.sign("git", HashAlg::Sha512, text.as_bytes())?
                .to_pem(LineEnding::LF)?,
        ))
    }
}

pub(super) fn signing_key(text: &str) -> Result<PrivateKey, Fault> {
    let key = PrivateKey::from_openssh(text)
        .ok()
        .filter(|key| key.algorithm() == Algorithm::Ed25519 && !key.is_encrypted());
    key.ok_or_else(|| {
        fault(
            "is not a private Ed25519 key without a passphrase",
            "Make one with: ssh-keygen -t ed25519 -N '' -f FILE",
        )
    })
}

fn name(value: &DeValue<'_>) -> Result<String, Fault> {
    let text = values::text(value)?;
    let is_plain = |part: &str| {
        !part.trim().is_empty() && !part.contains(|c: char| c.is_control() || "<>".contains(c))
    };
    match text
        .trim()
        .strip_suffix('>')
        .and_then(|text| text.split_once('<'))
    {
        Some((name, address)) if is_plain(name) && is_plain(address) => {
            Ok(format!("{} <{}>", name.trim(), address.trim()))
        }
        _ => Err(fault(
            "is not a name with an address",
            r#"Write it like "Cordon <bot@example.com>"."#,
        )),
    }
}
