//! Reads the keys of a `[[repo]]` table that say which changes need attention.

use bytesize::ByteSize;
use toml::de::DeValue;

use super::{error::Fault, reader::Table, values};
use crate::domain::{plan::inspection::Rules, policy::paths::Patterns};

/// Reads `protected_paths`, `allowed_paths` and `max_change_size`, and applies their defaults.
pub fn read(repo: &mut Table<'_>) -> Option<Rules> {
    let protected = repo.value("protected_paths", |value| {
        Patterns::protected(patterns(value)?).map_err(bad_pattern)
    });
    let allowed = repo.value("allowed_paths", |value| {
        Patterns::allowed(patterns(value)?).map_err(bad_pattern)
    });
    let max_bytes = repo.value("max_change_size", |value| {
        values::size(value, ByteSize::kib(1))
    });

    let only_built_in = || Patterns::protected(Vec::new()).ok();
    Some(Rules {
        protected: protected.or_else(only_built_in)?,
        allowed,
        max_bytes: max_bytes.unwrap_or(ByteSize::mib(10).as_u64()),
    })
}

fn patterns(value: &DeValue<'_>) -> Result<Vec<String>, Fault> {
    let patterns = values::list(value, r#"["src/**"]"#, values::text)?;
    if patterns.iter().any(|pattern| pattern.starts_with('!')) {
        return Err(Fault::new(
            "has a pattern that starts with `!`",
            "This list takes no exceptions. Remove that pattern, and list only the paths that \
             you mean.",
        ));
    }
    Ok(patterns)
}

/// Describes a path pattern that cannot be read.
pub fn bad_pattern(error: globset::Error) -> Fault {
    Fault::new(
        format!("has a bad pattern: {}", error.kind()),
        r#"Write each pattern like "src/**"."#,
    )
}
