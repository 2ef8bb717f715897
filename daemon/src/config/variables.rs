//! Reads `env`, the plain variables of a step or a service.

use toml::de::DeValue;

use super::error::Fault;
use crate::domain::sandbox::variables::Variables;

const MAX_VARIABLES: usize = 200;
/// Linux starts no program whose arguments and variables have more than 2 MiB together.
const MAX_BYTES: usize = 1 << 20;

/// Parses a table of variables. `problem_of` says why a name or a value is refused.
pub fn read(
    value: &DeValue<'_>,
    problem_of: fn(&str, &str) -> Option<String>,
) -> Result<Variables, Fault> {
    let Some(table) = value.as_table() else {
        let remedy = r#"Write it like { CI = "1" }."#;
        return Err(Fault::new("must be a table of variables", remedy));
    };
    if table.len() > MAX_VARIABLES {
        let cause = format!("has more than {MAX_VARIABLES} variables");
        return Err(Fault::new(cause, "Put some of them into the image."));
    }

    let mut variables = Variables::new();
    for (name, value) in table {
        let name: &str = name.get_ref();
        let value = text_of(name, value.get_ref())?;
        if let Some(problem) = problem_of(name, &value) {
            return Err(Fault::new(problem, REMEDY));
        }
        variables.insert(name.into(), value);
    }

    let bytes: usize = variables
        .iter()
        .map(|(name, value)| name.len() + value.len())
        .sum();
    if bytes > MAX_BYTES {
        let cause = format!("has {bytes} bytes, and the limit is {MAX_BYTES}");
        return Err(Fault::new(
            cause,
            "Put the long values into files in the image.",
        ));
    }
    Ok(variables)
}

/// What to do about a variable that is refused.
pub const REMEDY: &str = "Remove that variable. A worker can read all of `env`, so use a made-up \
                          value in place of a credential, or give the worker a [[route]].";

/// A port or a switch is often written without quotes.
fn text_of(name: &str, value: &DeValue<'_>) -> Result<String, Fault> {
    match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Integer(number) => Ok(number.to_string()),
        DeValue::Boolean(flag) => Ok(flag.to_string()),
        _ => Err(Fault::new(
            format!(
                "the value of {name} must be plain text, not {}",
                value.type_str()
            ),
            "Put the value in double quotes, and also a name that has a dot. \
             `env` cannot refer to a secret.",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_that_no_program_could_start_with_are_refused() {
        let is_taken = |count: usize| {
            let value = "a".repeat(32_000);
            let pairs: Vec<_> = (0..count).map(|it| format!("A{it} = '{value}'")).collect();
            let text = format!("{{ {} }}", pairs.join(", "));
            read(DeValue::parse(&text).unwrap().get_ref(), |_, _| None).is_ok()
        };
        assert!(is_taken(32));
        assert!(!is_taken(33));
    }
}
