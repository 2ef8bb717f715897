//! Reads the parts of a JSON reply that may be null or absent.

use serde_json::Value;

/// Returns the items of a list. Any other value has none.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Returns the text of a string. Any other value is empty.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
