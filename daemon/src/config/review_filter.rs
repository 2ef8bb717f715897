//! Reads the keys that choose which pull requests are reviewed.

use std::convert::Infallible;

use toml::de::DeValue;

use super::{error::Fault, rules::bad_pattern, values};
use crate::domain::{
    policy::paths::Patterns,
    review::filter::{Choice, branch_patterns},
};

/// Parses `review_authors` or `review_labels`.
pub fn names(value: &DeValue<'_>) -> Result<Choice<Vec<String>>, Fault> {
    let written = entries(value, r#"["NAME", "!OTHER"]"#)?;
    let Ok(choice) = Choice::new(written, Ok::<_, Infallible>);
    Ok(choice)
}

/// Parses `review_branches`.
pub fn branches(value: &DeValue<'_>) -> Result<Choice<globset::GlobSet>, Fault> {
    let written = entries(value, r#"["main", "release/*"]"#)?;
    Choice::new(written, branch_patterns).map_err(|error| {
        Fault::new(
            format!("has a bad pattern: {}", error.kind()),
            r#"Write each entry like "main" or "release/*"."#,
        )
    })
}

/// Parses `review_paths`.
pub fn paths(value: &DeValue<'_>) -> Result<Choice<Patterns>, Fault> {
    let written = entries(value, r#"["src/**", "!*.md"]"#)?;
    Choice::new(written, Patterns::allowed).map_err(bad_pattern)
}

fn entries(value: &DeValue<'_>, example: &str) -> Result<Vec<String>, Fault> {
    let entries = values::list(value, example, values::text)?;
    let entries: Vec<String> = entries.iter().map(|entry| entry.trim().into()).collect();

    if entries.is_empty() {
        return Err(Fault::new(
            "is an empty list, which could mean all or none",
            "Remove this key to review all, or set review = false.",
        ));
    }
    if entries.iter().any(|entry| entry == "!") {
        let remedy = format!("Write the list like {example}.");
        return Err(Fault::new("has a `!` with nothing after it", remedy));
    }
    Ok(entries)
}
