//! Reads the keys of a `[[repo]]` table that bear on the proof of a change.

use super::{reader::Table, rules::bad_pattern, values};
use crate::domain::proof::TestPaths;

/// The values of `test_paths` and `require_proof`.
pub struct ProofKeys {
    pub test_paths: Vec<String>,
    pub is_required: bool,
}

impl ProofKeys {
    /// Reads the keys. Unless the repository `may_verify`, they would have no effect.
    pub fn read(repo: &mut Table<'_>, may_verify: bool) -> Self {
        let test_paths = repo.value("test_paths", |value| {
            let paths = values::list(value, r#"["qa/**"]"#, values::text)?;
            TestPaths::new(&paths, &[]).map_err(bad_pattern)?;
            if !may_verify && !paths.is_empty() {
                return Err(values::no_effect_without("verify"));
            }
            Ok(paths)
        });
        let is_required = repo.value("require_proof", values::flag);

        Self {
            test_paths: test_paths.unwrap_or_default(),
            is_required: is_required.unwrap_or(false),
        }
    }
}
