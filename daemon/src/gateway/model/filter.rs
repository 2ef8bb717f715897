//! Refuses a request that would have the provider act on the worker's behalf.

use bytes::Bytes;
use serde_json::{Map, Value, json};

use super::{Wire, meter::text_bytes};
use crate::{domain::text::shorten::shorten, gateway::evidence::Entry};

/// Parsed JSON takes many times the room of its text when it is all punctuation.
const MAX_VALUES: usize = 500_000;
/// These choose another model, turn on a hosted tool, read what the account has stored, or run uncounted.
/// A `type` at the top would make the request pass for one of its parts.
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
/// The kinds of tool that the worker runs itself. A name that ends in `_` is followed by a version.
const OWN_TOOLS: [&str; 9] = [
    "function",
    "custom",
    "namespace",
    "local_shell",
    "apply_patch",
    "bash_",
    "text_editor_",
    "computer_",
    "memory_",
];
/// What is under these is a schema or a tool's arguments, where any name may occur and means nothing to the provider.
const OPAQUE: [&str; 7] = [
    "input_schema",
    "input_examples",
    "parameters",
    "schema",
    "json_schema",
    "metadata",
    "arguments",
];

pub struct Checked {
    /// Written anew from what was checked, so that the provider cannot read it differently.
    pub body: Bytes,
    pub model: String,
    /// For a guess at its tokens.
    pub text_bytes: usize,
    pub context: Entry,
}

pub fn check(wire: Wire, body: &[u8], models: &[String]) -> Result<Checked, String> {
    if body.iter().filter(|byte| b",[{".contains(byte)).count() > MAX_VALUES {
        return Err("the request has too many values".into());
    }
    let mut request: Map<String, Value> =
        serde_json::from_slice(body).map_err(|_| "the request is not a JSON object")?;
    let model = models
        .iter()
        .find(|model| request.get("model").is_some_and(|asked| asked == *model));
    let model = model
        .ok_or_else(|| format!("the model must be {}", models.join(" or ")))?
        .clone();
    let is_set = |field: &&str| {
        request.get(*field).is_some_and(|value| {
            !matches!(value, Value::Null | Value::Bool(false)) && *value != json!([])
        })
    };
    if let Some(field) = REFUSED_FIELDS.into_iter().find(is_set) {
        return Err(format!(
            "`{field}` would have the provider act outside the sandbox"
        ));
    }
    let refers =
        |item: &Value| item.get("id").is_some() && item["type"].is_null() && item["role"].is_null();
    if request
        .get("input")
        .and_then(Value::as_array)
        .is_some_and(|items| items.iter().any(refers))
    {
        return Err("an item of `input` refers to something that the provider has stored".into());
    }
    // A server that took "true" for true would stream with no usage.
    if request
        .get("stream")
        .is_some_and(|stream| !stream.is_boolean() && !stream.is_null())
    {
        return Err("`stream` must be true or false".into());
    }
    check_object(&request)?;
    if wire == Wire::Chat && request.get("stream") == Some(&Value::Bool(true)) {
        request.insert("stream_options".into(), json!({ "include_usage": true }));
    }
    let request = Value::Object(request);
    Ok(Checked {
        body: request.to_string().into(),
        model,
        text_bytes: text_bytes(&request),
        context: context(&request),
    })
}

fn check_object(object: &Map<String, Value>) -> Result<(), String> {
    let kind = object
        .get("type")
        .and_then(Value::as_str)
        .unwrap_or_default();
    for (key, value) in object {
        // Some servers match names in any letter case, and would see a field that was not checked.
        if !key
            .bytes()
            .all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase())
            && is_checked(key)
        {
            return Err(format!("`{}` must be in lower case", shorten(key, 40)));
        }
        let is_inline = |source: &Value| {
            source
                .as_str()
                .or(source["url"].as_str())
                .is_some_and(|url| url.starts_with("data:"))
        };
        let is_remote = match key.as_str() {
            _ if value.is_null() => false,
            "source" => {
                value.is_object()
                    && !matches!(value["type"].as_str(), Some("base64" | "text" | "content"))
            }
            "image_url" | "file_url" | "video_url" | "audio_url" | "document_url" => {
                !is_inline(value)
            }
            "file_data" => value.as_str().is_some_and(|data| data.contains("://")),
            "file_id" => true,
            _ => kind == "item_reference",
        };
        if is_remote {
            return Err(format!(
                "`{}` would have the provider fetch something. Send the content itself",
                shorten(key, 40)
            ));
        }
        if key == "tools" {
            value
                .as_array()
                .into_iter()
                .flatten()
                .try_for_each(check_tool)?;
        }
        if !OPAQUE.contains(&key.as_str()) && (kind, key.as_str()) != ("tool_use", "input") {
            check_value(value)?;
        }
    }
    Ok(())
}

fn is_checked(key: &str) -> bool {
    let folded = key.to_uppercase().to_lowercase();
    let others = [
        "model",
        "stream",
        "tools",
        "source",
        "url",
        "file_data",
        "file_id",
    ];
    folded.ends_with("_url")
        || REFUSED_FIELDS.contains(&folded.as_str())
        || others.contains(&folded.as_str())
}

fn check_value(value: &Value) -> Result<(), String> {
    match value {
        Value::Object(object) => check_object(object),
        Value::Array(items) => items.iter().try_for_each(check_value),
        _ => Ok(()),
    }
}

fn check_tool(tool: &Value) -> Result<(), String> {
    let kind = tool["type"].as_str().unwrap_or("custom");
    let versioned = |own: &str| {
        own.ends_with('_')
            && kind
                .strip_prefix(own)
                .is_some_and(|version| version.parse::<u32>().is_ok())
    };
    let is_own = OWN_TOOLS
        .into_iter()
        .any(|own| kind == own || versioned(own))
        || kind == "tool_search" && tool["execution"] == "client"
        || kind == "shell" && tool["environment"]["type"] == "local";
    if is_own {
        Ok(())
    } else {
        Err(format!(
            "the tool {:?} runs at the provider, outside the sandbox",
            shorten(kind, 60)
        ))
    }
}

fn context(request: &Value) -> Entry {
    let turns = [&request["messages"], &request["input"]]
        .into_iter()
        .filter_map(Value::as_array)
        .flatten();
    let briefings = turns
        .filter(|turn| turn["role"] == "system" || turn["role"] == "developer")
        .map(|turn| &turn["content"]);
    let parts = [&request["system"], &request["instructions"]]
        .into_iter()
        .chain(briefings);
    let parts = parts.flat_map(|part| {
        part.as_array()
            .map_or(std::slice::from_ref(part), Vec::as_slice)
    });
    let texts: Vec<_> = parts
        .filter_map(|part| part.as_str().or(part["text"].as_str()))
        .collect();
    Entry::Context {
        system: texts.join("\n\n"),
        tools: request["tools"].clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(fields: &str) -> Result<(), String> {
        check(
            Wire::Chat,
            format!(r#"{{"model":"m",{fields}}}"#).as_bytes(),
            &["m".into()],
        )
        .map(drop)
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
            r#""messages":[{"content":[{"type":"tool_result","content":[{"source":{"type":"url"}}]}]}]"#,
        ] {
            assert!(verdict(fields).is_err(), "{fields}");
        }
    }

    #[test]
    fn what_agents_really_send_passes() {
        for fields in [
            r#""tools":[{"name":"Read","input_schema":{"properties":{"file_id":{},"source":{"type":"string"}}}}]"#,
            r#""tools":[{"type":"function","function":{"parameters":{"image_url":{}}}},{"type":"bash_20250124"}]"#,
            r#""messages":[{"content":[{"type":"tool_use","input":{"file_url":"https://x.test"}}]}]"#,
            r#""messages":[{"content":[{"source":{"type":"base64"}},{"image_url":"data:image/png;base64,AA"}]}]"#,
            r#""background":false,"mcp_servers":[],"previous_response_id":null"#,
        ] {
            assert_eq!(verdict(fields), Ok(()), "{fields}");
        }
    }
}
