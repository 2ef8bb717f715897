//! Reads `env`, the plain variables of a step or a service.

use toml::de::DeValue;

use super::error::Fault;
use crate::domain::sandbox::variables::Variables;

const MAX_VARIABLES: usize = 200;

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
