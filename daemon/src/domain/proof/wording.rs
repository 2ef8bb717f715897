//! A proof in words, for the gate and for the forge.

use super::record::{Names, Proof, ProofVerdict};
use crate::domain::text::posted::{self, Closing};

/// How many names of one list a post has.
const POSTED_NAMES: usize = 10;
const MAX_POSTED_NAME: usize = 200;

/// One of a proof's lists of names.
pub struct List<'a> {
    /// The list's name in JSON.
    pub key: &'static str,
    /// What the names have in common.
    pub label: &'static str,
    pub names: &'a Names,
}

impl Proof {
    /// Returns one sentence that says what the verdict means.
    pub fn meaning(&self) -> &'static str {
        match self.verdict {
            ProofVerdict::Proven => {
                "The tests pass with the change and fail without its code. The base's own tests \
                 pass on the new code."
            }
            ProofVerdict::Unproven => {
                "The tests pass, but nothing shows that they need this change."
            }
            ProofVerdict::Weakened => {
                "The tests pass only as changed. That is right if the behaviour was meant to \
                 change, so read the changes to the tests."
            }
            ProofVerdict::Untested => "Cordon ran no tests on this change.",
        }
    }

    /// Returns each list that has a name in it. The most pressing list is first.
    pub fn lists(&self) -> Vec<List<'_>> {
        let all = [
            (
                "broken",
                "Tests of the base that fail on the new code",
                &self.broken,
            ),
            ("removed", "Tests that are gone", &self.removed),
            ("skipped", "Tests that are skipped now", &self.skipped),
            ("files_to_read", "Files to read", &self.files_to_read),
            ("fixed", "From failing to passing", &self.fixed),
            (
                "could_not_load",
                "From an error or not loading to passing",
                &self.could_not_load,
            ),
            ("added", "New tests", &self.added),
        ];
        let lists = all.map(|(key, label, names)| List { key, label, names });
        lists
            .into_iter()
            .filter(|list| !list.names.is_empty())
            .collect()
    }

    /// Returns the proof as Markdown, for a post on the forge.
    pub fn paragraphs(&self) -> String {
        let mut text = format!("**Proof: {}.** {}", self.verdict, self.meaning());
        for note in &self.notes {
            text += &format!(" {note}");
        }

        let lists = self.lists().into_iter();
        let items: Vec<_> = lists
            .map(|list| format!("- {}: {}", list.label, as_code(list.names)))
            .collect();
        if !items.is_empty() {
            text += &format!("\n\n{}", items.join("\n"));
        }
        text
    }
}

fn as_code(names: &Names) -> String {
    let posted: Vec<_> = names
        .first
        .iter()
        .take(POSTED_NAMES)
        .map(|name| {
            // A squash merge can put the name into a commit message, where code is not special.
            let name = posted::plain(&name.as_str().into(), MAX_POSTED_NAME, &Closing::default());
            posted::code(&name.into(), 2 * MAX_POSTED_NAME)
        })
        .collect();
    match names.count - posted.len() {
        0 => posted.join(", "),
        more => format!("{} and {more} more", posted.join(", ")),
    }
}
