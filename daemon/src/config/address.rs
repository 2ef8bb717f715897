//! How people write a repository: by its name, or as a browser or git shows its address.

use url::Url;

use super::reader::{Fault, fault};

pub struct Address {
    /// Its user and password are still in it.
    pub url: Url,
    pub host: String,
    pub path: String,
}

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        let url = match text.split_once(':') {
            Some((_, rest)) if rest.starts_with("//") => Url::parse(text),
            Some((host, path)) => Url::parse(&format!("ssh://{host}/{path}")),
            None if text.starts_with("github.com/") => Url::parse(&format!("https://{text}")),
            None => return None,
        };
        let url = url.ok()?;
        let host = url
            .host_str()
            .unwrap_or_default()
            .to_lowercase()
            .trim_start_matches("www.")
            .replace("ssh.github.com", "github.com");
        Some(Self {
            host,
            path: url.path().trim_matches('/').into(),
            url,
        })
    }

    pub(super) fn has_a_credential(&self) -> bool {
        self.url.password().is_some()
            || self.url.scheme() != "ssh" && !self.url.username().is_empty()
    }
}

/// The name goes into URLs and the path of the mirror.
pub(super) fn name(text: &str) -> Result<String, Fault> {
    let name = text.trim().trim_end_matches(".git");
    let usable = |part: &str| {
        !matches!(part, "" | "." | "..")
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    if name.len() <= 200 && name.splitn(2, '/').all(usable) {
        return Ok(name.into());
    }
    Err(fault(
        "is not the name of a repository",
        r#"Write "OWNER/NAME", in letters, digits, ".", "_" and "-"."#,
    ))
}
