//! The worker's result file. A model writes it, so its form is read leniently.

use serde::Deserialize;

use super::request::{Untrusted, shorten};

const MAX_SUMMARY: usize = 64 << 10;

/// What the worker says about its run. Nothing here is evidence.
#[derive(Debug)]
pub struct Claim {
    pub status: Status,
    pub summary: Untrusted,
    pub commit_message: Untrusted,
    pub pull_request_title: Untrusted,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Status {
    Success,
    Failure,
    Question,
}

#[derive(Deserialize)]
struct Fields {
    status: String,
    summary: Option<String>,
    commit_message: Option<String>,
    pull_request_title: Option<String>,
}

impl Claim {
    /// The error completes the sentence "the result file …".
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = str::from_utf8(bytes).map_err(|error| format!("is not UTF-8: {error}"))?;
        let json = unfence(text.trim_start_matches('\u{feff}').trim());
        if !json.starts_with('{') {
            return Err(if json.is_empty() { "is empty" } else { "is not a JSON object" }.into());
        }
        let fields: Fields = serde_json::from_str(json)
            .map_err(|error| format!("is malformed: {}", shorten(&error.to_string(), 300)))?;
        let status = fields.status.trim().parse().map_err(|_| {
            format!(
                "has the status {:?}, which is not success, failure or question",
                shorten(&fields.status, 40)
            )
        })?;
        Ok(Self {
            status,
            summary: shorten(&fields.summary.unwrap_or_default(), MAX_SUMMARY).into(),
            commit_message: fields.commit_message.unwrap_or_default().into(),
            pull_request_title: fields.pull_request_title.unwrap_or_default().into(),
        })
    }
}

fn unfence(text: &str) -> &str {
    let Some(mark) = ['`', '~'].into_iter().find(|&mark| text.starts_with(mark)) else { return text };
    text.trim_matches(mark).trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == ' ').trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_that_models_write_are_read() {
        for text in [
            r#"{"status":"success","summary":"ok"}"#,
            "\u{feff}{\"status\":\"SUCCESS\",\"summary\":\"ok\",\"extra\":[1],\"commit_message\":null}\r\n",
            "```json\r\n{\"status\":\" Success\",\"summary\":\"ok\"}\r\n```\n",
            "~~~\n{\"status\":\"success\",\"summary\":\"ok\"}\n~~~",
        ] {
            let claim = Claim::parse(text.as_bytes()).unwrap();
            assert_eq!((claim.status, claim.summary.raw()), (Status::Success, "ok"), "{text}");
        }
    }

    #[test]
    fn a_bad_result_says_what_is_wrong() {
        for (bytes, cause) in [
            (&b" "[..], "is empty"),
            (b"\xff", "not UTF-8"),
            (b"[\"success\"]", "not a JSON object"),
            (b"{}", "missing field `status`"),
            (b"{\"status\":\"done\"}", "\"done\""),
            (b"{\"status\":\"success\",}", "line 1"),
        ] {
            let error = Claim::parse(bytes).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
