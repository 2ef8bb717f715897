//! Refuses a request that would have the provider act on the worker's behalf.

use serde_json::{Map, Value};

use crate::domain::text::shorten::shorten;

/// Parsed JSON takes many times the room of its text when it is all punctuation.
const MAX_VALUES: usize = 500_000;

/// These choose another model, turn on a hosted tool, read what the account has stored, or run
/// uncounted. A `type` at the top would make the request pass for one of its parts.
const REFUSED_FIELDS: [&str; 17] = [
    "type",
    "background",
    "container",
    "conversation",
    "enable_search",
    "fallbacks",
    "mcp_servers",
    "models",
    "plugins",
    "preset",
    "previous_response_id",
    "prompt",
    "route",
    "search_parameters",
    "skills",
    "tool_resources",
    "web_search_options",
];

/// The other fields that this filter reads, apart from those that end in `_url`.
const INSPECTED_FIELDS: [&str; 7] = [
    "model",
    "stream",
    "tools",
    "source",
    "url",
    "file_data",
    "file_id",
];

/// These hold a schema or a tool's arguments, where any name may occur and means nothing to the
/// provider.
const OPAQUE_FIELDS: [&str; 7] = [
    "input_schema",
    "input_examples",
    "parameters",
    "schema",
    "json_schema",
    "metadata",
    "arguments",
];

/// The kinds of tool that the worker runs itself.
const WORKER_TOOLS: [&str; 5] = [
    "function",
    "custom",
    "namespace",
    "local_shell",
    "apply_patch",
];
/// More such kinds, each of which is followed by a version number.
const VERSIONED_WORKER_TOOLS: [&str; 4] = ["bash_", "text_editor_", "computer_", "memory_"];

type Object = Map<String, Value>;

/// The body of a request that the filter has let through.
pub struct CheckedRequest {
    /// The configured model that the request names.
    pub model: String,
    /// The whole body, parsed.
    pub fields: Object,
}

/// Parses and checks a request's body, which must name one of `models`. The error tells the worker
/// why the request is refused.
pub fn check(body: &[u8], models: &[String]) -> Result<CheckedRequest, String> {
    let fields = parse(body)?;
    let model = find_model(&fields, models)?;

    check_top_level(&fields)?;
    check_object(&fields)?;

    Ok(CheckedRequest { model, fields })
}

fn parse(body: &[u8]) -> Result<Object, String> {
    if body.len() > MAX_VALUES && count_values(body) > MAX_VALUES {
        return Err(format!(
            "the request has more than {MAX_VALUES} JSON values"
        ));
    }

    serde_json::from_slice(body).map_err(|_| "the request is not a JSON object".into())
}

/// Counts the marks that begin a value. Those inside a string are only text.
fn count_values(json: &[u8]) -> usize {
    let mut values = 0;
    let mut is_in_a_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_a_string = !is_in_a_string,
            b'\\' if is_in_a_string => _ = bytes.next(),
            b',' | b'[' | b'{' if !is_in_a_string => values += 1,
            _ => {}
        }
    }
    values
}

fn find_model(request: &Object, models: &[String]) -> Result<String, String> {
    let is_allowed = |model: &String| {
        let mut known = models.iter().map(|name| as_the_provider_knows_it(name));
        models.contains(model) || known.any(|name| name == model)
    };
    match request.get("model") {
        Some(Value::String(model)) if is_allowed(model) => Ok(model.clone()),
        _ => Err(format!("the model must be {}", models.join(" or "))),
    }
}

/// Returns a configured name without `[1m]`. Claude Code turns that ending into a header.
pub fn as_the_provider_knows_it(name: &str) -> &str {
    name.trim_end_matches("[1m]")
}

fn check_top_level(request: &Object) -> Result<(), String> {
    for field in REFUSED_FIELDS {
        if request.get(field).is_some_and(is_turned_on) {
            return Err(format!(
                "`{field}` would have the provider act outside the sandbox"
            ));
        }
    }

    if let Some(Value::Array(items)) = request.get("input")
        && items.iter().any(is_stored_item)
    {
        return Err("an item of `input` refers to something that the provider has stored".into());
    }

    // A server that took "true" for true would stream with no usage.
    match request.get("stream") {
        None | Some(Value::Null | Value::Bool(_)) => Ok(()),
        Some(_) => Err("`stream` must be true or false".into()),
    }
}

fn is_turned_on(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}

fn is_stored_item(item: &Value) -> bool {
    item.get("id").is_some() && item["type"].is_null() && item["role"].is_null()
}

/// Checks an object at any depth of the request, and all that is in it.
fn check_object(object: &Object) -> Result<(), String> {
    let kind = object
        .get("type")
        .and_then(Value::as_str)
        .unwrap_or_default();

    for (name, value) in object {
        check_letter_case(name)?;

        if is_remote_content(kind, name, value) {
            return Err(format!(
                "`{}` would have the provider fetch something. Send the content itself",
                shorten(name, 40)
            ));
        }

        if name == "tools"
            && let Value::Array(tools) = value
        {
            tools.iter().try_for_each(check_tool)?;
        }

        let is_tool_input = kind == "tool_use" && name == "input";
        let is_opaque = is_tool_input || OPAQUE_FIELDS.contains(&name.as_str());
        if !is_opaque {
            check_value(value)?;
        }
    }
    Ok(())
}

fn check_value(value: &Value) -> Result<(), String> {
    match value {
        Value::Object(object) => check_object(object),
        Value::Array(items) => items.iter().try_for_each(check_value),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => Ok(()),
    }
}

/// Refuses another spelling of a field that the filter reads. Some servers match names in any
/// letter case, and would see a field that was not checked.
fn check_letter_case(name: &str) -> Result<(), String> {
    let is_lower_ascii = name
        .bytes()
        .all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    if is_lower_ascii {
        return Ok(());
    }

    let folded = name.to_uppercase().to_lowercase();
    let is_checked_field = folded.ends_with("_url")
        || REFUSED_FIELDS.contains(&folded.as_str())
        || INSPECTED_FIELDS.contains(&folded.as_str());
    if is_checked_field {
        return Err(format!("`{}` must be in lower case", shorten(name, 40)));
    }
    Ok(())
}

/// Returns whether a field points to content that the provider would have to fetch. `kind` is the
/// `type` of the object that has the field.
fn is_remote_content(kind: &str, name: &str, value: &Value) -> bool {
    if value.is_null() {
        return false;
    }

    match name {
        "source" => {
            let is_inline = matches!(value["type"].as_str(), Some("base64" | "text" | "content"));
            value.is_object() && !is_inline
        }
        "image_url" | "file_url" | "video_url" | "audio_url" | "document_url" => {
            let url = value.as_str().or(value["url"].as_str());
            !url.is_some_and(|url| url.starts_with("data:"))
        }
        "file_data" => value.as_str().is_some_and(|data| data.contains("://")),
        "file_id" => true,
        _ => kind == "item_reference",
    }
}

fn check_tool(tool: &Value) -> Result<(), String> {
    let kind = tool["type"].as_str().unwrap_or("custom");

    let runs_in_worker = match kind {
        "tool_search" => tool["execution"] == "client",
        "shell" => tool["environment"]["type"] == "local",
        _ => WORKER_TOOLS.contains(&kind) || is_versioned_worker_tool(kind),
    };
    if !runs_in_worker {
        return Err(format!(
            "the tool {:?} runs at the provider, outside the sandbox",
            shorten(kind, 60)
        ));
    }
    Ok(())
}

fn is_versioned_worker_tool(kind: &str) -> bool {
    VERSIONED_WORKER_TOOLS
        .into_iter()
        .filter_map(|prefix| kind.strip_prefix(prefix))
        .any(|version| version.parse::<u32>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(fields: &str) -> Result<(), String> {
        let body = format!(r#"{{"model":"m",{fields}}}"#);
        check(body.as_bytes(), &["m".into()])?;
        Ok(())
    }

    #[test]
    fn what_would_reach_the_internet_or_another_model_is_refused() {
        for fields in [
            r#""model":"other""#,
            r#""model":"m:online""#,
            r#""Model":"other""#,
            r#""models":["other"]"#,
            r#""Plugins":[{"id":"web"}]"#,
            r#""web_search_options":{}"#,
            r#""mcp_servers":[{"url":"https://x.test"}]"#,
            r#""background":true"#,
            r#""stream":"true""#,
            r#""input":[{"id":"msg_1"}]"#,
            r#""type":"tool_use","input":[{"image_url":"https://x.test"}]"#,
            r#""tools":[{"type":"web_fetch_20250910"}]"#,
            r#""tools":[{"type":"bash_code_execution"}]"#,
            r#""tools":[{"type":"shell","environment":{"type":"container_auto"}}]"#,
            r#""tools":[{"type":"namespace","tools":[{"type":"mcp"}]}]"#,
            r#""input":[{"type":"additional_tools","tools":[{"type":"web_search"}]}]"#,
            r#""input":[{"type":"item_reference","id":"a"}]"#,
            r#""input":[{"content":[{"type":"input_file","file_url":"https://x.test"}]}]"#,
            r#""messages":[{"content":[{"image_url":{"url":"https://x.test"}}]}]"#,
            r#""messages":[{"content":[{"file":{"file_data":"https://x.test"}}]}]"#,
            r#""messages":[{"content":[{"type":"tool_result",
                "content":[{"source":{"type":"url"}}]}]}]"#,
        ] {
            assert!(verdict(fields).is_err(), "{fields}");
        }
    }

    #[test]
    fn what_agents_really_send_passes() {
        for fields in [
            r#""tools":[{"name":"Read",
                "input_schema":{"properties":{"file_id":{},"source":{"type":"string"}}}}]"#,
            r#""tools":[{"type":"function","function":{"parameters":{"image_url":{}}}},
                {"type":"bash_20250124"}]"#,
            r#""messages":[{"content":[{"type":"tool_use",
                "input":{"file_url":"https://x.test"}}]}]"#,
            r#""messages":[{"content":[{"source":{"type":"base64"}},
                {"image_url":"data:image/png;base64,AA"}]}]"#,
            r#""background":false,"mcp_servers":[],"previous_response_id":null"#,
        ] {
            assert_eq!(verdict(fields), Ok(()), "{fields}");
        }
    }

    #[test]
    fn commas_count_against_the_limit_only_outside_strings() {
        let numbers = "1,".repeat(MAX_VALUES);
        assert!(parse(format!(r#"{{"a":"\"{numbers}"}}"#).as_bytes()).is_ok());

        let refusal = parse(format!(r#"{{"\\":[{numbers}1]}}"#).as_bytes()).unwrap_err();
        assert!(refusal.contains("more than 500000"), "{refusal}");
    }
}
