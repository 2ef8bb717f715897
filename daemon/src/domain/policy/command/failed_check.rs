//! What a reviser is told about a check of the forge's CI that failed.

use std::sync::LazyLock;

use regex::Regex;

use crate::domain::{
    facts::{CheckDetails, FailedCheck},
    job::request::RequestComment,
    text::{
        printable::printable, secrets::scanner::Scanner, shorten::shorten, untrusted::Untrusted,
    },
};

const MAX_REPORT: usize = 16 << 10;
const MAX_ANNOTATIONS: usize = 4 << 10;
const MAX_LOG: usize = 12 << 10;
/// With this, the runners of Actions mark the line on which a step has failed.
const ERROR_MARK: &str = "##[error]";

/// The time at the start of each line of a log, and the codes for colours.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^\u{feff}?\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[\d;]*[A-Za-z]")
        .expect("the pattern is valid")
});

/// Returns the check's report, its annotations and the end of its log, with secrets masked.
pub fn describe_check(
    check: &FailedCheck,
    details: &CheckDetails,
    scanner: &Scanner,
) -> RequestComment {
    // Masking comes before any cut, which could leave a part of a secret that no pattern knows.
    let masked = |text: &str| {
        let mut text = printable(&NOISE.replace_all(text, ""));
        scanner.mask(&mut text);
        text
    };

    let report = masked(&format!("{} failed.\n{}", check.name, check.report.raw()));
    let mut text = shorten(report.trim_end(), MAX_REPORT);

    if !details.annotations.is_empty() {
        let lines: Vec<_> = details.annotations.iter().map(Untrusted::raw).collect();
        let annotations = shorten(&masked(&lines.join("\n")), MAX_ANNOTATIONS);
        text += &format!("\n\nIts annotations:\n{annotations}");
    }
    match &details.log {
        Some(Ok(log)) => {
            let log = masked(log.raw());
            text += &format!("\n\nThe end of its log:\n{}", relevant_end(&log));
        }
        Some(Err(why)) => text += &format!("\n\nIts log cannot be read: {}", masked(why)),
        None => {}
    }
    RequestComment::new("a check", text.into())
}

/// Returns the last lines up to the last error. What follows that is the runner's clean-up.
fn relevant_end(log: &str) -> &str {
    let end_of_line = |at: usize| log[at..].find('\n').map(|length| at + length);
    let end = log.rfind(ERROR_MARK).and_then(end_of_line);
    let log = log[..end.unwrap_or(log.len())].trim_end();
    if log.len() <= MAX_LOG {
        return log;
    }

    let tail = &log[log.ceil_char_boundary(log.len() - MAX_LOG)..];
    tail.split_once('\n')
        .map_or(tail, |(_, whole_lines)| whole_lines)
}
