//! The people who can write to a repository.

use std::collections::HashSet;

use crate::domain::facts::Person;

/// The logins that are known to have write access. Everyone else is a stranger.
#[derive(Default)]
pub struct Writers(pub HashSet<String>);

impl Writers {
    /// Returns true if `person` has write access. A deleted account has none.
    pub fn include(&self, person: &Person) -> bool {
        person.as_ref().is_some_and(|login| self.0.contains(login))
    }
}
