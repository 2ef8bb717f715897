//! Text that came from outside, in a type that cannot be formatted by accident.

use serde::{Deserialize, Serialize};

use super::{printable::visible_only, secrets::scanner::Scanner, words::without_markup};

/// Text from an issue or a worker. It has no `Display`, so it cannot slip into a prompt or a post.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Untrusted(String);

impl Untrusted {
    /// Masks the secrets in the text. Returns the kind of the first secret, if there was one.
    ///
    /// A secret counts too if a reader would see it whole, although invisible characters, entities
    /// or markup break it up. The text then loses those.
    pub fn mask(&mut self, scanner: &Scanner) -> Option<&'static str> {
        let mut visible = visible_only(&self.0);
        let in_the_source = scanner.mask(&mut visible);
        let mut words = visible_only(&without_markup(&visible));
        let in_the_words = scanner.mask(&mut words);

        if in_the_words.is_some() {
            self.0 = words;
        } else if in_the_source.is_some() {
            self.0 = visible;
        }
        in_the_source.or(in_the_words)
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
