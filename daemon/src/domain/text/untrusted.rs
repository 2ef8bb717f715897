//! Text that came from outside, in a type that cannot be formatted by accident.

use serde::{Deserialize, Serialize};

use super::{printable::printable, secrets::scanner::Scanner};

/// Text from an issue or a worker. It has no `Display`, so it cannot slip into a prompt or a post.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Untrusted(String);

impl Untrusted {
    /// Masks the secrets in the text. Returns the kind of the first secret, if there was one.
    ///
    /// Posting drops invisible characters, so a secret that they break up counts too.
    pub fn mask(&mut self, scanner: &Scanner) -> Option<&'static str> {
        let mut posted = printable(&self.0);
        let what = scanner.mask(&mut posted)?;
        self.0 = posted;
        Some(what)
    }

    /// Returns the text as it came. The caller must fence or escape it.
    pub fn raw(&self) -> &str {
        &self.0
    }
}

impl From<String> for Untrusted {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for Untrusted {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}
