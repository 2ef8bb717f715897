//! The worker's result file. A model writes it, so its form is read leniently.

use std::str::FromStr;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::domain::{
    job::Kind,
    review::{Finding, Verdict},
    text::{secrets::Scanner, shorten::shorten, untrusted::Untrusted},
};

const MAX_SUMMARY: usize = 64 << 10;
const MAX_PATH: usize = 4096;

/// What the worker says about its run. Nothing here is evidence.
#[derive(Debug)]
pub struct WorkerResult {
    pub status: Status,
    pub summary: Untrusted,
    pub commit_message: Untrusted,
    pub pull_request_title: Untrusted,
    /// The repository's template, filled in.
    pub pull_request_body: Untrusted,
    /// A review that succeeded has one.
    pub verdict: Option<Verdict>,
    pub findings: Vec<Finding>,
    /// What a worker that cannot write proposes.
    pub patch: Option<String>,
    /// The kind of secret that was in its text, and is now masked.
    pub secret: Option<&'static str>,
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
    #[serde(default)]
    pull_request_body: Value,
    #[serde(default)]
    patch: Value,
}

#[derive(Default, Deserialize)]
struct ReviewFields {
    verdict: Option<String>,
    findings: Option<Vec<FindingFields>>,
}

#[derive(Deserialize)]
struct FindingFields {
    severity: String,
    title: Option<String>,
    body: Option<String>,
    path: Option<String>,
    #[serde(default)]
    line: Value,
}

impl WorkerResult {
    /// So no secret in its text is stored or posted, whatever the operator then decides.
    pub fn masked(mut self, scanner: &Scanner) -> Self {
        let findings = self.findings.iter_mut().flat_map(|finding| {
            [&mut finding.title, &mut finding.body]
                .into_iter()
                .chain(&mut finding.path)
        });
        for text in [
            &mut self.summary,
            &mut self.commit_message,
            &mut self.pull_request_title,
            &mut self.pull_request_body,
        ]
        .into_iter()
        .chain(findings)
        {
            self.secret = text.mask(scanner).or(self.secret);
        }
        self
    }

    /// The error completes the sentence "the result file …".
    pub fn parse(bytes: &[u8], kind: Kind) -> Result<Self, String> {
        let text = str::from_utf8(bytes).map_err(|error| format!("is not UTF-8: {error}"))?;
        let json = unfence(text.trim_start_matches('\u{feff}').trim());
        if !json.starts_with('{') {
            return Err(if json.is_empty() {
                "is empty"
            } else {
                "is not a JSON object"
            }
            .into());
        }
        let fields: Fields = read(json)?;
        let status = word(&fields.status, "status", "success, failure or question")?;
        let is_a_review = kind == Kind::Review && status == Status::Success;
        let review: ReviewFields = if is_a_review {
            read(json)?
        } else {
            ReviewFields::default()
        };
        if is_a_review && review.verdict.is_none() {
            return Err("has no verdict".into());
        }
        if kind == Kind::Investigate
            && status == Status::Success
            && fields
                .summary
                .as_deref()
                .is_none_or(|summary| summary.trim().is_empty())
        {
            return Err("has no analysis in its summary".into());
        }
        Ok(Self {
            status,
            secret: None,
            patch: fields
                .patch
                .as_str()
                .filter(|patch| !patch.trim().is_empty())
                .map(Into::into),
            summary: shorten(&fields.summary.unwrap_or_default(), MAX_SUMMARY).into(),
            commit_message: fields.commit_message.unwrap_or_default().into(),
            pull_request_title: fields.pull_request_title.unwrap_or_default().into(),
            pull_request_body: shorten(
                fields.pull_request_body.as_str().unwrap_or_default(),
                MAX_SUMMARY,
            )
            .into(),
            verdict: review
                .verdict
                .map(|verdict| word(&verdict, "verdict", "pass or fail"))
                .transpose()?,
            findings: review
                .findings
                .into_iter()
                .flatten()
                .map(finding)
                .collect::<Result<_, _>>()?,
        })
    }
}

fn finding(fields: FindingFields) -> Result<Finding, String> {
    let body = fields.body.unwrap_or_default();
    let title = fields.title.filter(|title| !title.trim().is_empty());
    let title = title
        .or_else(|| body.trim().lines().next().map(Into::into))
        .ok_or("has a finding with no title or body")?;
    let path = fields.path.as_deref().map(|path| {
        path.trim_start_matches("/workspace/")
            .trim_start_matches("./")
    });
    let path =
        path.filter(|path| !path.is_empty() && path.len() <= MAX_PATH && !path.contains('\0'));
    let line = fields
        .line
        .as_u64()
        .or_else(|| fields.line.as_str()?.trim().parse().ok());
    Ok(Finding {
        severity: word(
            &fields.severity,
            "severity",
            "blocking, warning or suggestion",
        )?,
        title: title.into(),
        body: body.into(),
        path: path.map(Into::into),
        line: line
            .and_then(|line| line.try_into().ok())
            .filter(|line| *line > 0 && path.is_some()),
        code: None,
        in_diff: false,
    })
}

fn read<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json)
        .map_err(|error| format!("is malformed: {}", shorten(&error.to_string(), 300)))
}

fn word<T: FromStr>(text: &str, field: &str, choices: &str) -> Result<T, String> {
    text.trim().parse().map_err(|_| {
        format!(
            "has the {field} {:?}, which is not {choices}",
            shorten(text, 40)
        )
    })
}

fn unfence(text: &str) -> &str {
    let Some(mark) = ['`', '~'].into_iter().find(|&mark| text.starts_with(mark)) else {
        return text;
    };
    text.trim_matches(mark)
        .trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == ' ')
        .trim()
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
            let claim = WorkerResult::parse(text.as_bytes(), Kind::Fix).unwrap();
            assert_eq!(
                (claim.status, claim.summary.raw()),
                (Status::Success, "ok"),
                "{text}"
            );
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
            (br#"{"status":"success"}"#, "has no verdict"),
            (br#"{"status":"success","verdict":"lgtm"}"#, "not pass or fail"),
            (
                br#"{"status":"success","verdict":"pass","findings":[{"severity":"critical","title":"a"}]}"#,
                "\"critical\"",
            ),
        ] {
            let error = WorkerResult::parse(bytes, Kind::Review).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
