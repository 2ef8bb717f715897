//! Parses a repository's name, and its address as a browser or git shows it.

use url::Url;

use super::error::Fault;

const MAX_NAME_BYTES: usize = 200;

/// The address of a repository on a forge.
pub struct Address {
    /// The whole address. Any user and password are still in it, so do not show it.
    pub url: Url,
    /// The forge's host in lower case, without `www.`. GitHub's SSH host becomes `github.com`.
    pub host: String,
    /// The path without slashes around it, such as `acme/app.git`.
    pub path: String,
}

impl Address {
    /// Parses a URL, git's short form `git@HOST:PATH`, or `github.com/PATH`. Returns `None` for
    /// anything else, such as a plain `OWNER/NAME`.
    pub fn parse(text: &str) -> Option<Self> {
        let url = match text.split_once(':') {
            Some((_, rest)) if rest.starts_with("//") => text.to_owned(),
            Some((host, path)) => format!("ssh://{host}/{path}"),
            None if text.starts_with("github.com/") => format!("https://{text}"),
            None => return None,
        };
        let url = Url::parse(&url).ok()?;

        let host = url
            .host_str()
            .unwrap_or_default()
            .to_lowercase()
            .trim_start_matches("www.")
            .replace("ssh.github.com", "github.com");
        let path = url.path().trim_matches('/').into();
        Some(Self { url, host, path })
    }

    /// Returns true if the address has a password, or a user that may be a token. The user of an
    /// SSH address is only an account's name, such as `git`.
    pub(super) fn has_a_credential(&self) -> bool {
        let may_be_a_token = self.url.scheme() != "ssh" && !self.url.username().is_empty();
        may_be_a_token || self.url.password().is_some()
    }
}

/// Parses `NAME` or `OWNER/NAME`, and drops `.git` from its end.
///
/// Few characters are allowed, since the name goes into URLs and into the path of the mirror.
pub(super) fn repo_name(text: &str) -> Result<String, Fault> {
    let name = text.trim().trim_end_matches(".git");
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let is_usable = |part: &str| !matches!(part, "" | "." | "..") && part.chars().all(is_allowed);

    if name.len() <= MAX_NAME_BYTES && name.splitn(2, '/').all(is_usable) {
        return Ok(name.into());
    }
    Err(Fault::new(
        "is not the name of a repository",
        r#"Write "OWNER/NAME", using only letters, digits, ".", "_" and "-"."#,
    ))
}
