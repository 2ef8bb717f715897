//! A reference to an image that cannot change.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::domain::ids::Digest;

/// An image that is named by its content: `name@sha256:…`, or `sha256:…` for a local image.
///
/// A tag can be moved to other content, so it is not accepted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct PinnedImage(String);

/// The error for an image reference that has no whole digest.
#[derive(Debug, thiserror::Error)]
#[error("the image is not pinned to a digest")]
pub struct Unpinned;

impl PinnedImage {
    /// Returns what comes before the digest, such as `postgres:17`. A local image has no name.
    pub fn name(&self) -> Option<&str> {
        self.0.split_once('@').map(|(name, _)| name)
    }

    /// Returns the reference with only the first 12 digits of its digest, for people to read.
    pub fn abbreviated(&self) -> &str {
        const DIGITS_LEFT_OUT: usize = 64 - 12;
        &self.0[..self.0.len() - DIGITS_LEFT_OUT]
    }
}

impl TryFrom<String> for PinnedImage {
    type Error = Unpinned;

    fn try_from(image: String) -> Result<Self, Unpinned> {
        let (name, digest) = image.rsplit_once("sha256:").ok_or(Unpinned)?;
        // The reference goes into the path of a request to the engine.
        let is_name = |name: &str| {
            name.split('/').all(|part| {
                part.starts_with(|c: char| c.is_ascii_alphanumeric())
                    && part
                        .chars()
                        .all(|c| c.is_ascii_alphanumeric() || "._-:".contains(c))
            })
        };
        let digest = Digest::try_from(digest.to_owned()).map_err(|_| Unpinned)?;
        if name.is_empty() || name.strip_suffix('@').is_some_and(is_name) {
            return Ok(Self(format!("{name}sha256:{digest}")));
        }
        Err(Unpinned)
    }
}

impl fmt::Display for PinnedImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_digest_pins_an_image() {
        let pinned =
            |form: &str| PinnedImage::try_from(form.replace("HEX", &"a".repeat(64))).is_ok();
        for form in [
            "sha256:HEX",
            "debian@sha256:HEX",
            "registry.test:5000/a/b:1.0@sha256:HEX",
        ] {
            assert!(pinned(form), "{form}");
        }
        for form in [
            "debian",
            "debian:12",
            "sha256:abc",
            "a:sha256:HEX",
            "@sha256:HEX",
            "../a@sha256:HEX",
            "HEX",
        ] {
            assert!(!pinned(form), "{form}");
        }
    }
}
