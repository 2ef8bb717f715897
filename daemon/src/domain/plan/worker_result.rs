//! Reads the worker's result file. A model writes the file, so its form is read leniently.

use std::str::FromStr;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::domain::{
    job::kind::Kind,
    review::{
        finding::{Finding, Verdict},
        reproduction::Reproduction,
        suggestion::Suggestion,
    },
    text::{secrets::scanner::Scanner, shorten::shorten, untrusted::Untrusted},
};

const MAX_SUMMARY: usize = 64 << 10;
const MAX_PATH: usize = 4096;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// What the worker says about its run. Nothing here is evidence.
#[derive(Debug, Default)]
pub struct WorkerResult {
    pub status: Status,
    pub summary: Untrusted,
    pub commit_message: Untrusted,
    pub pull_request_title: Untrusted,
    /// The repository's template, filled in.
    pub pull_request_body: Untrusted,
    /// The verdict of a review that succeeded.
    pub verdict: Option<Verdict>,
    pub findings: Vec<Finding>,
    /// What a reviser says in the review threads that it was shown.
    pub replies: Vec<ThreadReply>,
    /// The change that a worker proposes if it cannot write to its workspace.
    pub patch: Option<String>,
    /// The kind of secret that was in the result's text, and is now masked.
    pub secret: Option<&'static str>,
}

/// A worker's reply in one review thread.
#[derive(Debug)]
pub struct ThreadReply {
    /// The thread's number in the prompt, counted from 1. The conversation has the number 0.
    pub thread: usize,
    pub body: Untrusted,
}

/// How the worker says that its run ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Status {
    Success,
    #[default]
    Failure,
    /// The worker needs an answer from a person. The summary has the question.
    Question,
}

/// Unknown fields are read and dropped. The parser is lenient only in what it reads, and not in
/// what it skips.
type UnknownFields = serde_json::Map<String, Value>;

/// The fields of every result. A `Value` field that has the wrong type is ignored.
#[derive(Deserialize)]
struct Fields {
    status: String,
    summary: Option<String>,
    commit_message: Option<String>,
    pull_request_title: Option<String>,
    #[serde(default)]
    pull_request_body: Value,
    #[serde(default)]
    patch: Value,
    #[serde(default)]
    replies: Value,
    #[serde(flatten)]
    _unknown: UnknownFields,
}

/// The fields that are read only from a review that succeeded.
#[derive(Deserialize)]
struct ReviewFields {
    verdict: Option<String>,
    findings: Option<Vec<FindingFields>>,
    #[serde(flatten)]
    _unknown: UnknownFields,
}

#[derive(Deserialize)]
struct FindingFields {
    severity: String,
    title: Option<String>,
    body: Option<String>,
    path: Option<String>,
    #[serde(default)]
    line: Value,
    #[serde(default)]
    reproduce: Value,
    #[serde(default)]
    replacement: Value,
    #[serde(default)]
    start_line: Value,
    #[serde(flatten)]
    _unknown: UnknownFields,
}

impl WorkerResult {
    /// Parses the result of a job of this `kind`. An error completes "the result file …".
    pub fn parse(bytes: &[u8], kind: Kind) -> Result<Self, String> {
        let json = json_object(bytes)?;
        let fields: Fields = deserialize(json)?;
        let has_a_summary = !fields.summary.as_deref().is_none_or(is_blank);

        let mut result = Self::from_fields(fields)?;
        if result.status != Status::Success {
            return Ok(result);
        }

        match kind {
            Kind::Review => result.add_review(deserialize(json)?)?,
            Kind::Investigate if !has_a_summary => {
                return Err("has no analysis in its summary".into());
            }
            Kind::Investigate | Kind::Fix | Kind::Revise => {}
        }
        Ok(result)
    }

    /// Masks the secrets in the result's texts, and notes the kind of one in `secret`.
    ///
    /// So no secret is stored or posted, whatever the operator then decides.
    pub fn masked(mut self, scanner: &Scanner) -> Self {
        let mut texts = vec![
            &mut self.summary,
            &mut self.commit_message,
            &mut self.pull_request_title,
            &mut self.pull_request_body,
        ];
        texts.extend(self.replies.iter_mut().map(|reply| &mut reply.body));
        for finding in &mut self.findings {
            // A masked replacement is not the code that the reviewer meant.
            let suggested = finding.suggestion.as_mut();
            if let Some(secret) = suggested.and_then(|it| it.code.mask(scanner)) {
                self.secret = Some(secret);
                finding.suggestion = None;
            }
            texts.push(&mut finding.title);
            texts.push(&mut finding.body);
            texts.extend(&mut finding.path);
            if let Some(reproduction) = &mut finding.reproduction {
                self.secret = reproduction.mask(scanner).or(self.secret);
            }
        }

        for text in texts {
            if let Some(secret) = text.mask(scanner) {
                self.secret = Some(secret);
            }
        }
        self
    }

    fn from_fields(fields: Fields) -> Result<Self, String> {
        let summary = fields.summary.unwrap_or_default();
        let body = fields.pull_request_body.as_str().unwrap_or_default();
        let patch = fields.patch.as_str().filter(|patch| !is_blank(patch));

        Ok(Self {
            status: parse_word(&fields.status, "status", "success, failure or question")?,
            summary: shorten(&summary, MAX_SUMMARY).into(),
            commit_message: fields.commit_message.unwrap_or_default().into(),
            pull_request_title: fields.pull_request_title.unwrap_or_default().into(),
            pull_request_body: shorten(body, MAX_SUMMARY).into(),
            verdict: None,
            findings: Vec::new(),
            replies: parse_replies(&fields.replies),
            patch: patch.map(Into::into),
            secret: None,
        })
    }

    fn add_review(&mut self, review: ReviewFields) -> Result<(), String> {
        let verdict = review.verdict.ok_or("has no verdict")?;
        self.verdict = Some(parse_word(&verdict, "verdict", "pass or fail")?);

        for fields in review.findings.unwrap_or_default() {
            self.findings.push(parse_finding(fields)?);
        }
        Ok(())
    }
}

/// A reply that cannot be read is left out, since it must not cost the run.
fn parse_replies(replies: &Value) -> Vec<ThreadReply> {
    let parse = |reply: &Value| {
        Some(ThreadReply {
            thread: whole_number(&reply["thread"])? as usize,
            body: shorten(reply["body"].as_str()?, MAX_SUMMARY).into(),
        })
    };
    let replies = replies.as_array().into_iter().flatten();
    replies.filter_map(parse).collect()
}

fn parse_finding(fields: FindingFields) -> Result<Finding, String> {
    let body = fields.body.unwrap_or_default();
    let title = match fields.title.as_deref() {
        Some(title) if !is_blank(title) => Some(title),
        _ => body.trim().lines().next(),
    };
    let title = title.ok_or("has a finding with no title or body")?;

    let choices = "blocking, warning or suggestion";
    let severity = parse_word(&fields.severity, "severity", choices)?;

    let path = fields.path.as_deref().and_then(relative_path);
    let line = match path {
        Some(_) => number_from_one(&fields.line),
        None => None,
    };

    let command = fields.reproduce.as_str().filter(|text| !is_blank(text));
    let start_line = number_from_one(&fields.start_line);
    let replacement = fields.replacement.as_str().zip(line);

    Ok(Finding {
        suggestion: replacement.and_then(|(code, line)| Suggestion::new(code, start_line, line)),
        remains: false,
        severity,
        title: title.into(),
        body: body.into(),
        path: path.map(Into::into),
        line,
        code: None,
        in_diff: false,
        reproduction: command.map(Reproduction::of),
    })
}

/// Returns `path` relative to the workspace, or `None` if no file could have that path.
fn relative_path(path: &str) -> Option<&str> {
    let path = path
        .trim_start_matches("/workspace/")
        .trim_start_matches("./");
    let is_possible = !path.is_empty() && path.len() <= MAX_PATH && !path.contains('\0');
    is_possible.then_some(path)
}

/// Reads the number of a line or a thread, which models also write as a string.
fn number_from_one(value: &Value) -> Option<u32> {
    whole_number(value).filter(|line| *line > 0)
}

fn whole_number(value: &Value) -> Option<u32> {
    let number = match value {
        Value::String(text) => text.trim().parse().ok()?,
        other => other.as_u64()?,
    };
    u32::try_from(number).ok()
}

/// Returns the JSON text of the file, without what a model may have put around it.
fn json_object(bytes: &[u8]) -> Result<&str, String> {
    let text = str::from_utf8(bytes).map_err(|error| format!("is not UTF-8: {error}"))?;
    let json = strip_code_fence(text.trim_start_matches(BYTE_ORDER_MARK).trim());

    if json.is_empty() {
        return Err("is empty".into());
    }
    // A comment may come before the object.
    if !json.starts_with(['{', '/']) {
        return Err("is not a JSON object".into());
    }
    Ok(json)
}

fn strip_code_fence(text: &str) -> &str {
    let Some(mark @ ('`' | '~')) = text.chars().next() else {
        return text;
    };
    let is_in_language_name = |c: char| c.is_ascii_alphanumeric() || c == ' ';
    text.trim_matches(mark)
        .trim_start_matches(is_in_language_name)
        .trim()
}

/// Accepts comments, trailing commas, and raw tabs and line feeds in strings.
fn deserialize<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json_lenient::from_str_lenient(json)
        .map_err(|error| format!("is malformed: {}", shorten(&error.to_string(), 300)))
}

fn parse_word<T: FromStr>(text: &str, field: &str, choices: &str) -> Result<T, String> {
    text.trim().trim_end_matches('.').parse().map_err(|_| {
        let word = shorten(text, 40);
        format!("has the {field} {word:?}, which is not {choices}")
    })
}

fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_that_models_write_are_read() {
        for text in [
            r#"{"status":"success","summary":"ok"}"#,
            r#"{"status":"Success.","summary":"ok"}"#,
            "\u{feff}{\"status\":\"SUCCESS\",\"summary\":\"ok\",\
             \"extra\":[1],\"commit_message\":null}\r\n",
            "```json\r\n{\"status\":\" Success\",\"summary\":\"ok\"}\r\n```\n",
            "~~~\n{\"status\":\"success\",\"summary\":\"ok\"}\n~~~",
        ] {
            let result = WorkerResult::parse(text.as_bytes(), Kind::Fix).unwrap();
            assert_eq!(result.status, Status::Success, "{text}");
            assert_eq!(result.summary.raw(), "ok", "{text}");
        }
    }

    #[test]
    fn slips_in_the_json_do_not_cost_the_run() {
        let text = "// My result.\n{\n\"status\": \"success\", /* done */\n\
                    \"summary\": \"a\tb\nsee http://x.test/* and ,}\",\n\
                    \"extra\": [1, \"\t\",],\n}";
        let result = WorkerResult::parse(text.as_bytes(), Kind::Fix).unwrap();
        assert_eq!(result.summary.raw(), "a\tb\nsee http://x.test/* and ,}");
    }

    #[test]
    fn a_bad_result_says_what_is_wrong() {
        for (bytes, cause) in [
            (&b" "[..], "is empty"),
            (b"\xff", "not UTF-8"),
            (b"[\"success\"]", "not a JSON object"),
            (b"{}", "missing field `status`"),
            (b"{\"status\":\"done\"}", "\"done\""),
            (b"{\"status\":\"success\" and more}", "line 1"),
            (br#"{"status":"success"}"#, "has no verdict"),
            (
                br#"{"status":"success","verdict":"lgtm"}"#,
                "not pass or fail",
            ),
            (
                br#"{"status":"success","verdict":"pass",
                    "findings":[{"severity":"critical","title":"a"}]}"#,
                "\"critical\"",
            ),
        ] {
            let error = WorkerResult::parse(bytes, Kind::Review).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
